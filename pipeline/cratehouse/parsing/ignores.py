"""The `ignore` list in the settings of cargo-audit (`audit.toml`) and of cargo-deny (`deny.toml`)."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import msgspec

from cratehouse.parsing import toml_file
from cratehouse.parsing.toml_file import Invalid

ADVISORY_ID = re.compile(r"[A-Za-z0-9][\w.:-]*", re.ASCII)
_KNOWN_ID = re.compile(r"(RUSTSEC|CVE|GHSA|TALOS)-", re.IGNORECASE)
_PACKAGE_SPEC = re.compile(r"(?P<crate>[\w-]+)(?:@(?P<version>\S+)|:(?P<req>.+))?", re.ASCII)


@dataclass(frozen=True)
class Ignore:
    """Either an advisory's id or alias, or a crate whose yanked releases within `req` are accepted."""

    # The file or the option that says so.
    origin: str
    advisory: str | None = None
    crate: str | None = None
    req: str | None = None
    reason: str | None = None

    def __str__(self) -> str:
        return self.advisory or " ".join(filter(None, [self.crate, self.req]))


@dataclass(frozen=True)
class IgnoreFile:
    path: str
    ignores: list[Ignore]
    # The checks of cargo-deny that it sets up, and that we do not make.
    other_checks: list[str]
    # Whether it serves all of a user's projects, as the one in Cargo's home does.
    is_shared: bool


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    id: str | None = None
    crate: str | None = None
    # The older way to name a crate.
    name: str | None = None
    version: str | None = None
    reason: str | None = None


class _Advisories(msgspec.Struct):
    ignore: list[str | _Entry] = []


class _Settings(msgspec.Struct):
    advisories: _Advisories = msgspec.field(default_factory=_Advisories)


def parse_ignore_file(content: bytes, origin: str, path: str, is_shared: bool) -> IgnoreFile:
    """Raises `Invalid`. `origin` names the file from the project's folder."""
    fields = toml_file.parse(toml_file.decode(content))
    entries = toml_file.convert(fields, _Settings).advisories.ignore
    if "ignore" in fields:
        raise Invalid("`ignore` must stand under [advisories]")
    _refuse_misspelling("advisories", fields)
    _refuse_misspelling("ignore", fields.get("advisories", {}))
    names_crates = origin.endswith("deny.toml")
    other_checks: list[str] = [name for name in ("bans", "licenses", "sources") if names_crates and name in fields]
    return IgnoreFile(path, [_ignore(entry, origin, names_crates) for entry in entries], other_checks, is_shared)


def _refuse_misspelling(key: str, table: dict[str, Any]) -> None:
    for other in table.keys() - {key}:
        if get_close_matches(other.lower(), [key], cutoff=0.75):
            raise Invalid(f"`{other}` is not a setting, though `{key}` is")


def _ignore(entry: str | _Entry, origin: str, names_crates: bool) -> Ignore:
    if isinstance(entry, str):
        entry = _Entry(crate=entry) if names_crates and not _KNOWN_ID.match(entry) else _Entry(id=entry)
    spec = entry.crate if entry.name is None else entry.name
    if entry.id is not None and spec is None:
        if not ADVISORY_ID.fullmatch(entry.id):
            raise Invalid(f"`{entry.id}` is not the id of an advisory")
        return Ignore(origin, advisory=entry.id, reason=entry.reason)
    if spec is None or entry.id is not None:
        raise Invalid("an entry of `ignore` needs either `id` or `crate`")
    if not (found := _PACKAGE_SPEC.fullmatch(spec)):
        raise Invalid(f"`{spec}` is neither the id of an advisory nor a crate, as in `name` or `name@1.2.3`")
    req = f"={found['version']}" if found["version"] else found["req"] or entry.version
    return Ignore(origin, crate=found["crate"], req=req, reason=entry.reason)
