"""Parses what the settings of cargo-audit (`audit.toml`) and of cargo-deny (`deny.toml`) ignore and deny."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from difflib import get_close_matches
from typing import Any, Literal

import msgspec

from cratehouse.parsing import toml_file
from cratehouse.parsing.toml_file import Invalid

ADVISORY_ID = re.compile(r"[A-Za-z0-9][\w.:-]*", re.ASCII)
# cargo-deny takes a text for an id if it has only capitals before its first dash.
_KNOWN_ID = re.compile(r"(?i:RUSTSEC|CVE|GHSA|TALOS)-|[A-Z]+-")
_PACKAGE_SPEC = re.compile(r"(?P<crate>[\w-]+)(?:@(?P<version>\S+)|:(?P<req>.+))?", re.ASCII)
_DURATION = re.compile(
    r"P(?=.*\d)(?:#Y)?(?:#M)?(?:#W)?(?:#D)?(?:T(?:#H)?(?:#M)?(?:#S)?)?".replace("#", r"([0-9]+(?:\.[0-9]+)?)")
)
# The days in each of those units, as cargo-deny counts them.
_DAYS = (365, 30.43, 7, 1, 1 / 24, 1 / 1440, 1 / 86400)

# Which packages a denial is about: any, the workspace's direct dependencies, or those that another package needs.
Reach = Literal["all", "workspace", "transitive"]
_Level = Literal["deny", "warn", "allow"]


@dataclass(frozen=True)
class PackageSpec:
    crate: str
    req: str | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, [self.crate, self.req]))


@dataclass(frozen=True)
class Ignore:
    """An entry of an ignore list: an advisory's id or alias, or releases that are accepted although yanked."""

    # The file or the option that holds the entry.
    origin: str
    advisory: str | None = None
    yanked: PackageSpec | None = None
    reason: str | None = None
    # The last day on which the entry applies, or how long it applies after the advisory's date.
    expiry: date | timedelta | None = None
    # If there are any, the entry applies only while no other package depends directly on the affected one.
    allowed_dependents: tuple[PackageSpec, ...] = ()

    def __str__(self) -> str:
        return self.advisory or str(self.yanked)


@dataclass(frozen=True)
class Ban:
    """An entry of cargo-deny's `bans.deny`, or its list `bans.allow`, which bans all that it does not name."""

    specs: tuple[PackageSpec, ...]
    is_allow_list: bool = False
    # The crates that may depend on the banned one all the same.
    wrappers: frozenset[str] = frozenset()
    # Whether only a second version of the crate is banned.
    is_of_duplicates: bool = False


@dataclass(frozen=True)
class AuditSettings:
    # The file as messages name it, and as it is named from the project's folder.
    path: str
    origin: str
    ignores: list[Ignore]
    # The kinds of finding that the file itself denies. The defaults of its tool are left out.
    denied: dict[str, Reach]
    denies_unused_ignores: bool
    # The checks of cargo-deny that it sets up, and that we do not make.
    other_checks: list[str]
    # Whether it serves all of a user's projects, as the one in Cargo's home does.
    is_shared: bool
    # What a fix must not bring in.
    bans: list[Ban]


class _Package(msgspec.Struct, forbid_unknown_fields=True):
    crate: str | None = None
    # The older way to name a crate.
    name: str | None = None
    version: str | None = None


class _Entry(_Package, forbid_unknown_fields=True):
    id: str | None = None
    reason: str | None = None
    expiry: Any = None
    allow: list[str | _Package] = []


class _Advisories(msgspec.Struct, rename="kebab"):
    ignore: list[str | _Entry] = []
    # Only cargo-deny has the fields below. Its early releases took a level for each kind of advisory.
    ignore_expiry: Any = None
    unmaintained: Literal[Reach, "none", _Level] | None = None
    unsound: Literal[Reach, "none", _Level] | None = None
    notice: _Level | None = None
    yanked: _Level | None = None
    disable_yank_checking: bool = False
    unused_ignored_advisory: _Level | None = None


class _Banned(_Package, forbid_unknown_fields=False, rename="kebab"):
    wrappers: list[str] = []
    deny_multiple_versions: bool = False


class _Bans(msgspec.Struct):
    deny: list[str | _Banned] = []
    allow: list[str | _Banned] = []


class _Output(msgspec.Struct):
    deny: list[Literal["warnings", "unmaintained", "unsound", "yanked"]] = []


class _Yanked(msgspec.Struct):
    enabled: bool = True


class _File(msgspec.Struct):
    advisories: _Advisories = msgspec.field(default_factory=_Advisories)
    bans: _Bans = msgspec.field(default_factory=_Bans)
    # Only cargo-audit has these two tables.
    output: _Output = msgspec.field(default_factory=_Output)
    yanked: _Yanked = msgspec.field(default_factory=_Yanked)


def parse_audit_settings(content: bytes, origin: str, path: str, is_shared: bool) -> AuditSettings:
    """Parses an `audit.toml` or a `deny.toml`. Raises `Invalid` if it cannot be read."""
    fields = toml_file.parse(toml_file.decode(content))
    if "ignore" in fields:
        raise Invalid("`ignore` must stand under [advisories]")
    file = toml_file.convert(fields, _File)
    for shape, table in (
        (_File, fields),
        (_Advisories, fields.get("advisories", {})),
        (_Output, fields.get("output", {})),
    ):
        _refuse_misspellings(shape.__struct_encode_fields__, table)
    is_cargo_denys, advisories = origin.endswith("deny.toml"), file.advisories
    expiry = _expiry(advisories.ignore_expiry)
    return AuditSettings(
        path,
        origin,
        [_ignore(entry, origin, is_cargo_denys, expiry) for entry in advisories.ignore],
        _denied(file),
        advisories.unused_ignored_advisory == "deny",
        [name for name in ("bans", "licenses", "sources") if is_cargo_denys and name in fields],
        is_shared,
        _bans(file.bans) if is_cargo_denys else [],
    )


def _bans(bans: _Bans) -> list[Ban]:
    entries = (_Banned(entry) if isinstance(entry, str) else entry for entry in bans.deny)
    denied = [Ban((_spec(entry),), False, frozenset(entry.wrappers), entry.deny_multiple_versions) for entry in entries]
    return denied + [Ban(tuple(map(_spec, bans.allow)), is_allow_list=True)] * bool(bans.allow)


def _refuse_misspellings(keys: tuple[str, ...], table: dict[str, Any]) -> None:
    for unknown in table.keys() - keys:
        for key in get_close_matches(unknown.lower(), keys, 1, cutoff=0.75):
            raise Invalid(f"`{unknown}` is not a setting, though `{key}` is")


def _denied(file: _File) -> dict[str, Reach]:
    denied: dict[str, Reach] = {}
    for kind in ("unmaintained", "unsound", "notice", "yanked"):
        level = getattr(file.advisories, kind)
        # cargo-audit only warns of a notice, even where it denies `warnings`.
        if level == "deny" or (kind != "notice" and not {kind, "warnings"}.isdisjoint(file.output.deny)):
            denied[kind] = "all"
        elif level in ("all", "workspace", "transitive"):
            denied[kind] = level
    if file.advisories.disable_yank_checking or not file.yanked.enabled:
        denied.pop("yanked", None)
    return denied


def _ignore(entry: str | _Entry, origin: str, names_crates: bool, expiry: date | timedelta | None) -> Ignore:
    if isinstance(entry, str):
        entry = _Entry(crate=entry) if names_crates and not _KNOWN_ID.match(entry) else _Entry(id=entry)
    if (entry.id is None) == (entry.crate is None and entry.name is None):
        raise Invalid("an entry of `ignore` needs either `id` or `crate`")
    if entry.id is None:
        if entry.expiry is not None or entry.allow:
            raise Invalid("`expiry` and `allow` belong to an entry of `ignore` that has an `id`")
        return Ignore(origin, yanked=_spec(entry), reason=entry.reason)
    if not ADVISORY_ID.fullmatch(entry.id):
        raise Invalid(f"`{entry.id}` is not the id of an advisory")
    expiry = expiry if entry.expiry is None else _expiry(entry.expiry)
    return Ignore(origin, entry.id, None, entry.reason, expiry, tuple(map(_spec, entry.allow)))


def _spec(entry: str | _Package) -> PackageSpec:
    entry = _Package(entry) if isinstance(entry, str) else entry
    text = entry.name or entry.crate or ""
    if not (found := _PACKAGE_SPEC.fullmatch(text)):
        raise Invalid(f"`{text}` is neither the id of an advisory nor a crate, as in `name` or `name@1.2.3`")
    return PackageSpec(found["crate"], f"={found['version']}" if found["version"] else found["req"] or entry.version)


def _expiry(value: object) -> date | timedelta | None:
    if value is None:
        return None
    with suppress(ValueError, OverflowError):
        if found := _DURATION.fullmatch(str(value)):
            return timedelta(sum(float(count or 0) * days for count, days in zip(found.groups(), _DAYS, strict=True)))
        return date.fromisoformat(str(value))
    raise Invalid(f'`{value}` is no expiry. Write a date like "2030-01-31", or a duration like "P90D"')
