"""Parses an advisory in the OSV format, a JSON schema of the OpenSSF, into a row for each crate that it names."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec

from cratehouse.common.crates_io import canonical_name
from cratehouse.parsing.advisory import Unreadable, database_of, decode
from cratehouse.parsing.osv_ranges import OsvRange, plain_version, safe_ranges, spans_of, versions_in
from cratehouse.parsing.severity import rate

_Id = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.:-]*\Z", max_length=200)]
_Texts = list[str] | None

_CRATE = re.compile(r'"package"\s*:\s*\{[^{}]*?"name"\s*:\s*"([\w-]+)"')
_SEVERITY_WORDS = {"low": "low", "moderate": "medium", "medium": "medium", "high": "high", "critical": "critical"}
# The records of these databases do not state their licence.
_LICENSES = {"rustsec": "CC0-1.0", "github": "CC-BY-4.0", "malicious-packages": "Apache-2.0"}
_PAGES = {"github": "https://github.com/advisories/", "malicious-packages": "https://osv.dev/vulnerability/"}
_EMBEDDED_MALICIOUS_CODE = "CWE-506"


class _Package(msgspec.Struct):
    ecosystem: str
    name: str


class _Severity(msgspec.Struct):
    type: str
    score: str


class _Reference(msgspec.Struct):
    url: str
    type: str = "WEB"


class _Affects(msgspec.Struct):
    os: _Texts = None
    arch: _Texts = None
    functions: _Texts = None


class _OfEcosystem(msgspec.Struct):
    affects: _Affects | None = None
    affected_functions: _Texts = None


class _OfEntry(msgspec.Struct):
    informational: Literal["unsound", "unmaintained", "notice"] | None = None
    categories: _Texts = None
    last_known_affected_version_range: str | None = None


class _Entry(msgspec.Struct):
    package: _Package
    ranges: list[OsvRange] | None = None
    versions: _Texts = None
    severity: list[_Severity] | None = None
    ecosystem_specific: _OfEcosystem | None = None
    database_specific: _OfEntry | None = None


class _AnyEntry(msgspec.Struct):
    """An entry of `affected` for any ecosystem, read only far enough to tell whether it is about a crate."""

    package: _Package | None = None
    ranges: list[dict[str, Any]] | None = None


class _OfRecord(msgspec.Struct):
    license: str | None = None
    severity: Any = None
    cwe_ids: _Texts = None


class _Fields(msgspec.Struct):
    id: _Id
    modified: datetime | None = None
    published: datetime | None = None
    withdrawn: datetime | None = None
    aliases: _Texts = None
    related: _Texts = None
    summary: str | None = None
    details: str | None = None
    severity: list[_Severity] | None = None
    affected: list[msgspec.Raw] | None = None
    references: list[_Reference] | None = None
    database_specific: _OfRecord | None = None


class OsvRecord:
    """One parsed OSV file. Making it raises `Unreadable` if the file is no OSV record."""

    def __init__(self, content: bytes) -> None:
        text = decode(content)
        self.crates: dict[str, list[_Entry]] = {}
        spellings: dict[str, str] = {}
        try:
            self._fields = msgspec.json.decode(text, type=_Fields)
            for raw in filter(_is_about_a_crate, self._fields.affected or ()):
                entry = msgspec.json.decode(raw, type=_Entry)
                name = entry.package.name.strip()
                self.crates.setdefault(spellings.setdefault(canonical_name(name), name), []).append(entry)
        except msgspec.ValidationError as error:
            raise Unreadable(f"it is not an OSV record: {error}") from None
        except (msgspec.DecodeError, RecursionError) as error:
            place = re.search(r"\(byte (\d+)\)", str(error))
            line = text.encode().count(b"\n", 0, int(place[1]) if place else None) + 1
            raise Unreadable(f"its JSON is broken: {error}", line) from None
        self.id = self._fields.id
        if self._fields.affected is None and not self._fields.withdrawn:
            raise Unreadable("it is not an OSV record: it lacks `affected`")

    def versions(self) -> Iterator[str]:
        """Yields every version that the record names, so that sort keys can be made for many records at once."""
        for entry in (entry for entries in self.crates.values() for entry in entries):
            yield from map(plain_version, versions_in(entry.ranges or [], entry.versions or [], _last_known(entry)))

    def row(self, crate: str, keys: Mapping[str, str | None]) -> dict[str, Any]:
        """Returns the record's row of `internal.advisory_records` for one of its crates, or raises `Unreadable`.

        `keys` has the `semver_key` of each version that `versions` yields.
        """
        fields, entries = self._fields, self.crates[crate]
        if not any(
            entry.versions or any(osv_range.type != "GIT" for osv_range in entry.ranges or ()) for entry in entries
        ):
            raise Unreadable(f"it gives neither versions of {crate} nor a range of them")
        patched, unaffected = safe_ranges(
            span
            for entry in entries
            for span in spans_of(entry.ranges or [], entry.versions or [], _last_known(entry), keys)
        )
        database, about = database_of(self.id), fields.database_specific or _OfRecord()
        specifics = [entry.database_specific or _OfEntry() for entry in entries]
        ecosystems = [entry.ecosystem_specific or _OfEcosystem() for entry in entries]
        affects = [ecosystem.affects or _Affects(functions=ecosystem.affected_functions) for ecosystem in ecosystems]
        categories = [name for specific in specifics for name in specific.categories or ()]
        if database == "malicious-packages" or _EMBEDDED_MALICIOUS_CODE in (about.cwe_ids or ()):
            categories.append("malicious")
        vector = _vector([rating for entry in entries for rating in entry.severity or ()] or fields.severity or [])
        score, severity = rate(vector)
        details, reported = (fields.details or "").strip(), fields.published or fields.modified
        return {
            "advisory": self.id,
            "crate": crate,
            "kind": max(specific.informational or "vulnerability" for specific in specifics),
            "title": " ".join((fields.summary or details.partition("\n")[0][:200]).split()) or self.id,
            "withdrawn": fields.withdrawn is not None,
            "reported_on": reported and reported.date(),
            "withdrawn_on": fields.withdrawn and fields.withdrawn.date(),
            "aliases": [alias for text in fields.aliases or () if (alias := text.strip())],
            "related": fields.related or [],
            "cvss": vector,
            "patched": patched,
            "unaffected": unaffected,
            "categories": [*dict.fromkeys(categories)],
            "keywords": [],
            "affected_os": _limited_to([affected.os for affected in affects]),
            "affected_arch": _limited_to([affected.arch for affected in affects]),
            "affected_functions": sorted({name for affected in affects for name in affected.functions or () if name}),
            "url": _PAGES[database] + self.id if database in _PAGES else self._link(),
            "registry": None,
            "license": about.license or _LICENSES.get(database),
            "description": details,
            "score": score,
            "severity": severity or _SEVERITY_WORDS.get(str(about.severity).lower()),
            "database": database,
            "modified_at": fields.modified.timestamp() if fields.modified else 0.0,
        }

    def _link(self) -> str | None:
        """Returns the web page that the advisory's text comes from, as far as the record's references tell.

        The record's own page is the last choice, because a licence that asks for credit means the text's origin.
        """
        links = [reference.url for reference in self._fields.references or () if reference.type != "PACKAGE"]
        links = [url for url in links if re.fullmatch(r"https?://[!-~]+", url)]
        return min(links, key=lambda url: self.id in url, default=None)


def crates_named_in(content: bytes) -> list[str]:
    """Returns the crates that an OSV file which cannot be parsed seems to be about."""
    return [*dict.fromkeys(_CRATE.findall(content.decode(errors="replace")))]


def _is_about_a_crate(raw: msgspec.Raw) -> bool:
    entry = msgspec.json.decode(raw, type=_AnyEntry)
    if not entry.package:
        if not entry.ranges or any(osv_range.get("type") != "GIT" for osv_range in entry.ranges):
            raise Unreadable("an entry of `affected` lacks its `package`")
        return False
    ecosystem = entry.package.ecosystem.strip().lower()
    if ecosystem in ("", "cargo", "crates", "rust"):
        raise Unreadable(f"`{entry.package.ecosystem}` is no ecosystem of OSV. That of a crate is `crates.io`")
    return ecosystem == "crates.io"


def _last_known(entry: _Entry) -> str | None:
    return entry.database_specific.last_known_affected_version_range if entry.database_specific else None


def _vector(severities: list[_Severity]) -> str | None:
    """Returns the CVSS vector of the latest version of CVSS among the valid ones, or None."""
    return max((rating.score.strip() for rating in severities if rate(rating.score.strip())[1]), default=None)


def _limited_to(limits: list[_Texts]) -> list[str]:
    """Joins the operating systems or the architectures that several entries are limited to.

    An empty list means no limit, and one entry without a limit lifts the limits of the others.
    """
    return [*dict.fromkeys(name for limit in limits for name in limit or ())] if all(limits) else []
