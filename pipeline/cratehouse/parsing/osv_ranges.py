"""Turns the versions that an OSV record calls affected into RustSec's `patched` and `unaffected` ranges."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

import msgspec

from cratehouse.parsing.advisory import Unreadable

_VERSION = re.compile(r"v?(\d+)(?:\.(\d+))?(?:\.(\d+))?(-[^+]+)?(?:\+.+)?")
_UPPER_BOUND = re.compile(r"\s*(?:>=?[^,]*,\s*)?<(?P<inclusive>=)?\s*(?P<version>\S+)\s*")


class OsvRange(msgspec.Struct):
    """An entry of `ranges` in an OSV record: the versions at which a vulnerability was introduced and fixed."""

    type: Literal["SEMVER", "ECOSYSTEM", "GIT"]
    events: list[dict[Literal["introduced", "fixed", "last_affected", "limit"], str]]


@dataclass(frozen=True, order=True)
class _Cut:
    """A boundary in the order of versions: just before a version, or just after it."""

    key: str
    is_after: bool = False
    version: str = field(default="", compare=False)
    is_fix: bool = field(default=False, compare=False)


# Version keys lie between these two.
_START, _END = _Cut(""), _Cut("~")
Span = tuple[_Cut, _Cut]
Keys = Mapping[str, str | None]


def plain_version(text: str) -> str:
    """Returns a version with three numbers and no build metadata, which plays no part in matching.

    A missing number is zero, as in RustSec's ranges. A text that is no version is returned as it is.
    """
    found = _VERSION.fullmatch(text.strip())
    return f"{found[1]}.{found[2] or 0}.{found[3] or 0}{found[4] or ''}" if found else text


def versions_in(ranges: list[OsvRange], versions: list[str], last_known: str | None) -> Iterator[str]:
    yield from versions
    yield from (
        text for osv_range in ranges if osv_range.type != "GIT" for event in osv_range.events for text in event.values()
    )
    if bound := _UPPER_BOUND.fullmatch(last_known or ""):
        yield bound["version"]


def spans_of(ranges: list[OsvRange], versions: list[str], last_known: str | None, keys: Keys) -> Iterator[Span]:
    """Yields the start and the end of each stretch of versions that one `affected` entry of an OSV record covers.

    `last_known` is GitHub's upper bound, such as `<= 1.2.3`, for a range that has no fix. `keys` maps each version to a
    text that sorts as the version does, or to None if it is invalid.
    """
    # Beside a range of commits, `versions` holds the repository's tags, of any form.
    has_tags = any(osv_range.type == "GIT" for osv_range in ranges)
    for text in versions:
        if keys[plain_version(text)] or not has_tags:
            yield _cut(text, keys), _cut(text, keys, is_after=True)
    bound = _UPPER_BOUND.fullmatch(last_known or "")
    known_end = _END
    if bound and keys[plain_version(bound["version"])]:
        known_end = _cut(bound["version"], keys, is_after=bool(bound["inclusive"]))
    for osv_range in ranges:
        if osv_range.type != "GIT":
            yield from _spans_of_range(osv_range, known_end, keys)


def safe_ranges(spans: Iterable[Span]) -> tuple[list[str], list[str]]:
    """Returns the `patched` and the `unaffected` ranges that lie between the affected `spans` of versions.

    A range is patched if it begins with a fix.
    """
    patched: list[str] = []
    unaffected: list[str] = []
    reached = _START
    for start, end in [*sorted(span for span in spans if span[0] < span[1]), (_END, _END)]:
        if reached < start:
            lower = [] if reached == _START else [f"{'>' if reached.is_after else '>='} {reached.version}"]
            upper = [] if start == _END else [f"< {start.version}"]
            (patched if reached.is_fix else unaffected).append(", ".join(lower + upper) or "*")
        reached = max(reached, end)
    return patched, unaffected


def _spans_of_range(given: OsvRange, known_end: _Cut, keys: Keys) -> Iterator[Span]:
    events = [(name, text) for event in given.events for name, text in event.items()]
    # Some of GitHub's records have an empty `fixed` where there is no fix.
    events = [(name, text) for name, text in events if text or name not in ("fixed", "last_affected")]
    if all(name != "introduced" for name, _ in events):
        raise Unreadable("a range lacks the event `introduced`")
    limits = [_END if text == "*" else _cut(text, keys) for name, text in events if name == "limit"]
    limit = max(limits, default=_END)
    changes = sorted(
        (_cut_of_event(name, text, keys), name == "introduced") for name, text in events if name != "limit"
    )
    start = None
    for cut, here in groupby(changes, key=lambda change: change[0]):
        # Where one span ends and another begins, or an empty one lies, nothing changes.
        opens = {is_start for _, is_start in here}
        if opens == {True} and not start:
            start = cut
        elif opens == {False} and start:
            yield start, min(cut, limit)
            start = None
    if start:
        yield start, min(known_end if start < known_end else _END, limit)


def _cut_of_event(name: str, text: str, keys: Keys) -> _Cut:
    # RustSec's export writes the lowest version there is.
    if name == "introduced" and text.strip() in ("0", "0.0.0-0"):
        return _START
    return _cut(text, keys, is_after=name == "last_affected", is_fix=name == "fixed")


def _cut(text: str, keys: Keys, is_after: bool = False, is_fix: bool = False) -> _Cut:
    if not (key := keys[version := plain_version(text)]):
        raise Unreadable(f"`{text}` is not a version", near=text)
    return _Cut(key, is_after, version, is_fix)
