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


def parse_ignores(content: bytes, origin: str) -> list[Ignore]:
    """Raises `Invalid`. The tools' other settings are passed over."""
    fields = toml_file.parse(toml_file.decode(content))
    entries = toml_file.convert(fields, _Settings).advisories.ignore
    if "ignore" in fields:
        raise Invalid("`ignore` must stand under [advisories]")
    _refuse_misspelling("advisories", fields)
    _refuse_misspelling("ignore", fields.get("advisories", {}))
    names_crates = origin.endswith("deny.toml")
    return [_ignore(entry, origin, names_crates) for entry in entries]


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
