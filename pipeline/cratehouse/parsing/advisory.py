"""Parses an advisory in RustSec's format: a fenced TOML block, then Markdown whose first heading is the title."""

import datetime
import re
import tomllib
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Annotated, Any

import msgspec
import webencodings

from cratehouse.common import crates_io
from cratehouse.parsing.severity import rate

# The longest real advisory has 10 kB.
LARGEST = 1 << 20

_FRONT_MATTER = re.compile(r"\s*```toml[ \t]*\n(?P<toml>.*?)^```[ \t]*$", re.DOTALL | re.MULTILINE)
_HEADING = re.compile(r"^#+[^\S\n]+(\S.*)", re.MULTILINE)

_ID = re.compile(r"""(?:^id\s*=|"id"\s*:)\s*["']([A-Za-z0-9][A-Za-z0-9_.:-]{0,199})["']""", re.MULTILINE)
_DATABASES = {"RUSTSEC": "rustsec", "GHSA": "github", "MAL": "malicious-packages"}

_Name = Annotated[str, msgspec.Meta(min_length=1)]


class Unreadable(Exception):
    """Raised for an advisory file that cannot be read. The message is the reason."""

    def __init__(self, reason: str, line: int = 1, near: str | None = None) -> None:
        """Takes the reason, and the number of the faulty line in the advisory's file.

        Where that number is not known, `near` is a value that stands in quotes on the line, by which to find it.
        """
        super().__init__(reason)
        self.line, self.near = line, near

    def line_in(self, content: bytes) -> int:
        if self.near is None:
            return self.line
        return content.count(b"\n", 0, max(0, content.find(f'"{self.near}"'.encode()))) + 1


class _Metadata(msgspec.Struct):
    id: _Name
    package: _Name
    date: datetime.date
    informational: _Name | None = None
    withdrawn: datetime.date | None = None
    aliases: list[str] = []
    related: list[str] = []
    categories: list[str] = []
    keywords: list[str] = []
    cvss: str | None = None
    url: str | None = None
    source: str | None = None
    license: str = "CC0-1.0"


class _Versions(msgspec.Struct):
    patched: list[str]
    unaffected: list[str] = []


class _Affected(msgspec.Struct):
    os: list[str] = []
    arch: list[str] = []
    functions: dict[str, list[str]] = {}


class _FrontMatter(msgspec.Struct):
    advisory: _Metadata
    versions: _Versions
    affected: _Affected = msgspec.field(default_factory=_Affected)


def parse_advisory(content: bytes) -> dict[str, Any]:
    """Parses a RustSec advisory into its row of `internal.advisory_records`. Its ranges are not checked here."""
    text = decode(content)
    block = _FRONT_MATTER.match(text)
    if not block:
        raise Unreadable("it does not start with a fenced TOML block")
    front = _front_matter(text, block)
    heading = _HEADING.search(text, block.end())
    if not heading:
        raise Unreadable("no heading with the title follows the TOML block", text.count("\n", 0, block.end()) + 1)
    about = front.advisory
    score, severity = rate(about.cvss)
    return {
        "advisory": about.id,
        "crate": about.package,
        "kind": about.informational or "vulnerability",
        "title": heading[1].strip(),
        "withdrawn": about.withdrawn is not None,
        "reported_on": about.date,
        "withdrawn_on": about.withdrawn,
        "aliases": about.aliases,
        "related": about.related,
        "cvss": about.cvss,
        "patched": front.versions.patched,
        "unaffected": front.versions.unaffected,
        "categories": about.categories,
        "keywords": about.keywords,
        "affected_os": front.affected.os,
        "affected_arch": front.affected.arch,
        "affected_functions": sorted(front.affected.functions),
        "url": about.url,
        "registry": None if about.source is None or crates_io.is_official(about.source) else about.source,
        "license": about.license,
        "description": text[heading.end() :].strip(),
        "score": score,
        "severity": severity,
        "database": database_of(about.id),
    }


def id_of_unreadable(path: str, text: str) -> str:
    """Returns the id of an advisory whose file cannot be parsed: the id in its text, or else the file's name."""
    found = _ID.search(text)
    return found[1] if found else PurePosixPath(path).stem


def cves_among(ids: Iterable[str]) -> frozenset[str]:
    return frozenset(name for name in map(str.upper, ids) if name.startswith("CVE-"))


def database_of(advisory: str) -> str:
    prefix = advisory.partition("-")[0]
    return _DATABASES.get(prefix, prefix)


def decode(content: bytes) -> str:
    if len(content) > LARGEST:
        raise Unreadable(f"it is longer than {LARGEST >> 20} MiB")
    try:
        return re.sub(r"\r\n?", "\n", webencodings.decode(content, "utf-8", "strict")[0])
    except UnicodeDecodeError as error:
        raise Unreadable(f"it is not UTF-8: {error.reason}", content.count(b"\n", 0, error.start) + 1) from None


def _front_matter(text: str, block: re.Match[str]) -> _FrontMatter:
    # The padding makes the parser count lines as the file does.
    toml = "\n" * text.count("\n", 0, block.start("toml")) + block["toml"]
    try:
        return msgspec.convert(tomllib.loads(toml), _FrontMatter)
    except msgspec.ValidationError as error:
        raise Unreadable(f"it is not an advisory: {error}") from None
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        raise Unreadable(f"its TOML is broken: {error}", int(place[1]) if place else 1) from None
