"""Compares an audit with the commit that a branch started from, for `audit --base` in a pull request."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from cratehouse.audit.findings import Row
from cratehouse.audit.locked import Use
from cratehouse.audit.model import Finding
from cratehouse.common import credentials
from cratehouse.common.registries import registry_at
from cratehouse.parsing.lockfile import is_same_source


def mark_those_in_base(findings: Sequence[Finding], earlier: Sequence[Finding]) -> None:
    """Sets `in_base` on each of `findings` that the project already had among the `earlier` ones.

    A package that moves to another version and keeps its advisory does not count as new. A second affected copy of the
    crate does.
    """

    def exact(finding: Finding) -> tuple[str | None, ...]:
        return finding.crate, finding.kind, finding.advisory, finding.version

    # A finding that was ignored at the base, or was in no build there, does not excuse the same finding now.
    before = {exact(finding) for finding in earlier if not finding.ignored_by and finding.can_fail}
    left = Counter(key[:3] for key in before - set(map(exact, findings)))
    for finding in findings:
        key = exact(finding)
        has_moved = key not in before and left[key[:3]] > 0 and bool(finding.advisory) and not finding.is_hostile
        if has_moved:
            left[key[:3]] -= 1
        finding.in_base = key in before or has_moved or (finding.scope == "unused" and key in map(exact, earlier))


def source_changes(before: Sequence[Use], now: Sequence[Use]) -> Iterator[tuple[Use, Row]]:
    """Yields a finding for each package of `now` whose crate was locked `before` too, but only from other sources."""
    sources: dict[str, list[str | None]] = defaultdict(list)
    for use in before:
        sources[use.package.crate].append(use.package.source)
    for use in now:
        crate, _, new = use.package
        if (old := sources.get(crate)) and not any(_is_same(old_source, new) for old_source in old):
            source, base_source = (address and credentials.redact(address) for address in (new, old[0]))
            yield use, {"kind": "source_changed", "source": source, "base_source": base_source}


def _is_same(first: str | None, second: str | None) -> bool:
    """Tells whether two `source` values of a lockfile name the same source.

    A new commit of a git source is the same source, but another branch, tag or `rev` is not.
    """
    if not (first and second):
        return first == second
    if first.startswith("git+") or second.startswith("git+"):
        return is_same_source(first, second)
    return registry_at(first) == registry_at(second)
