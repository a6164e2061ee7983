"""Checks and reads the JSON record of one release in an index: what its keys must hold, and their defaults."""

import json
import re
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any

import msgspec

MOST_DEPTH = 64
NEWEST_SCHEMA = 2
SIDECAR_KEYS = frozenset({"crate_file", "crate_url", "index_path"})

Name = Annotated[str, msgspec.Meta(min_length=1)]
FeatureTable = dict[str, list[str]]


class NotARecord(ValueError):
    """Raised for a JSON value that is no release record. The message becomes the reason in `rejects`."""


class Dependency(msgspec.Struct):
    name: Name
    req: str
    features: list[str] | None = None
    optional: bool | None = None
    default_features: bool | None = None
    target: str | None = None
    kind: str | None = None
    registry: str | None = None
    package: Name | None = None

    def __post_init__(self) -> None:
        self.features = self.features or []
        self.optional = bool(self.optional)
        self.default_features = self.default_features is not False
        self.kind = "normal" if self.kind is None else self.kind


class Record(msgspec.Struct):
    name: Name
    vers: str
    deps: list[Dependency] | None = None
    cksum: str | None = None
    features: FeatureTable | None = None
    features2: FeatureTable | None = None
    yanked: bool | None = None
    links: str | None = None
    rust_version: str | None = None
    pubtime: str | None = None
    v: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] | None = None

    def __post_init__(self) -> None:
        self.deps = self.deps or []
        self.features = self.features or {}
        self.features2 = self.features2 or {}
        self.yanked = bool(self.yanked)
        self.pubtime = None if self.pubtime is None else _utc(self.pubtime)
        self.v = 1 if self.v is None else self.v


def check(value: Any, text: str) -> None:
    """Raises `NotARecord` unless `value`, parsed from `text`, is a release record."""
    if not isinstance(value, dict):
        raise NotARecord("not a JSON object")
    if is_damaged(text):
        raise NotARecord("not valid UTF-8")
    try:
        msgspec.convert(value, Record)
    except msgspec.ValidationError as error:
        raise NotARecord(str(error)) from None
    except UnicodeEncodeError:
        raise NotARecord(_LONE_SURROGATE) from None
    for key in sorted(SIDECAR_KEYS & value.keys()):
        if not isinstance(value[key], str | None):
            raise NotARecord(f"Expected `str | null` - at `$.{key}`")
    for depth, holder, known in [
        (1, value, _RECORD_KEYS),
        *((3, dep, _DEPENDENCY_KEYS) for dep in value.get("deps") or ()),
    ]:
        if isinstance(holder, _Repeating):
            raise NotARecord(f"the key `{holder.repeated}` appears twice")
        if not holder.keys() <= known and _depth(list(_unknown(holder, known).values())) + depth - 1 > MOST_DEPTH:
            raise NotARecord(f"nested deeper than {MOST_DEPTH} levels")
    if "\\u" in text:
        try:
            _ENCODER.encode(value)
        except UnicodeEncodeError:
            raise NotARecord(_LONE_SURROGATE) from None


def is_damaged(text: str) -> bool:
    """Whether a text was decoded from invalid bytes, for each of which the scanner leaves a lone surrogate."""
    return not text.isascii() and bool(_SURROGATE.search(text))


def is_sidecar(value: dict[str, Any]) -> bool:
    """Whether a record comes from the `.crate.json` that a mirror keeps beside a release's `.crate` file."""
    return not SIDECAR_KEYS.isdisjoint(value)


def index_line(value: dict[str, Any]) -> str:
    """Returns the record as one line of an index, with its keys in the order in which crates.io writes them."""
    line = _ordered({key: item for key, item in value.items() if key not in SIDECAR_KEYS}, Record)
    if line.get("deps"):
        line["deps"] = [_ordered(dep, Dependency) for dep in line["deps"]]
    return _ENCODER.encode(line).decode()


def sidecar_document(line: str, places: dict[str, str | None]) -> bytes:
    return msgspec.json.format(_SORTING_ENCODER.encode(DECODER.decode(line) | places), indent=2)


def parse(line: str) -> dict[str, Any]:
    """Parses an index line that has passed `check`.

    It is several times faster than `DECODER`, which also looks for repeated keys.
    """
    return _FAST_DECODER.decode(line)


def meaning(line: str) -> dict[str, Any]:
    return meaning_of(parse(line))


def meaning_of(value: dict[str, Any]) -> dict[str, Any]:
    """Returns a checked record in a standard form: every key with its default, and unknown keys under `extra`."""
    record: dict[str, Any] = msgspec.to_builtins(msgspec.convert(value, Record))
    record["extra"] = _extra(value, _RECORD_KEYS)
    for dep, given in zip(record["deps"], value.get("deps") or (), strict=True):
        dep["extra"] = _extra(given, _DEPENDENCY_KEYS)
    return record


def differ_beyond_yanked(before: str, after: str) -> bool:
    """Whether two index lines of a release differ in meaning.

    A yank does not count, nor does a `pubtime` that `before` lacked.
    """
    old, new = _in_standard_order(meaning(before)), _in_standard_order(meaning(after))
    return old | {"yanked": new["yanked"], "pubtime": old["pubtime"] or new["pubtime"]} != new


def _in_standard_order(record: dict[str, Any]) -> dict[str, Any]:
    """Returns a record in a form that stays the same when crates.io rewrites its lines in bulk.

    Such a rewrite sorts `deps` again, and moves features to `features2`, which also sets `v`.
    """
    first, second = record["features"], record["features2"]
    return record | {
        "deps": sorted(_ENCODER.encode(dep | {"features": sorted(set(dep["features"]))}) for dep in record["deps"]),
        "features": {name: {*first.get(name, ()), *second.get(name, ())} for name in first | second},
        "features2": None,
        "v": max(record["v"], NEWEST_SCHEMA),
    }


class _Repeating(dict[str, Any]):
    """A JSON object that has a key twice. Cargo refuses that in a record, and takes the last in a feature table."""

    repeated: str


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    plain = dict(pairs)
    if len(plain) == len(pairs):
        return plain
    marked = _Repeating(plain)
    marked.repeated = Counter(key for key, _ in pairs).most_common(1)[0][0].encode(errors="replace").decode()
    return marked


def _constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


def _utc(time: str) -> str:
    """Returns a `pubtime` as crates.io writes it, in whole seconds and in UTC."""
    try:
        if not _TIME.fullmatch(time):
            raise ValueError
        # Cargo reads a leap second as the second before it.
        parsed = datetime.fromisoformat(re.sub(r"(?<=^.{17})60", "59", time.upper()))
        parsed = parsed.astimezone(UTC) if parsed.tzinfo else parsed
    except (ValueError, OverflowError):
        raise ValueError(f"`pubtime` is not a time like 2025-01-31T12:00:00Z: {time[:80]!r}") from None
    return parsed.replace(tzinfo=None, microsecond=0).isoformat() + "Z"


def _ordered(value: dict[str, Any], struct: type[msgspec.Struct]) -> dict[str, Any]:
    return {key: value[key] for key in struct.__struct_fields__ if key in value} | value


def _unknown(value: dict[str, Any], known: frozenset[str]) -> dict[str, Any]:
    return {key: item for key, item in value.items() if key not in known}


def _extra(value: dict[str, Any], known: frozenset[str]) -> str | None:
    return None if value.keys() <= known else _SORTING_ENCODER.encode(_unknown(value, known)).decode()


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    return depth


# Decimals keep an unknown key's number exactly as it was written.
DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_constant=_constant, parse_float=Decimal)
_FAST_DECODER = msgspec.json.Decoder(dict[str, Any], float_hook=Decimal)
_ENCODER = msgspec.json.Encoder(decimal_format="number")
_SORTING_ENCODER = msgspec.json.Encoder(decimal_format="number", order="sorted")
_RECORD_KEYS = frozenset(Record.__struct_fields__) | SIDECAR_KEYS
_DEPENDENCY_KEYS = frozenset(Dependency.__struct_fields__)
_SURROGATE = re.compile("[\ud800-\udfff]")
_LONE_SURROGATE = "not valid JSON: a \\u escape is half of a surrogate pair"
_TIME = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[+-]\d\d(:?\d\d)?)?")
