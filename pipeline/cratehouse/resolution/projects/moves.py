"""Lists the differences between two lockfiles, as `cargo update` prints them."""

from collections import defaultdict
from collections.abc import Callable, Set

from cratehouse.parsing.lockfile import Package, compatible_range

# A crate with its old and its new package. One that was added has no old one, and one that was removed no new one.
Moved = tuple[str, Package | None, Package | None]


def moves_among(key: Callable[[str], str], before: Set[Package], after: Set[Package]) -> list[Moved]:
    """Pairs the packages that leave with those that come in, crate by crate.

    Where a crate has several versions, those in the same compatible range are paired first. `key` sorts versions.
    """
    changed: dict[str, tuple[list[Package], list[Package]]] = defaultdict(lambda: ([], []))
    for package in before ^ after:
        changed[package.crate][package in after].append(package)
    moves: list[Moved] = []
    for crate, (gone, added) in sorted(changed.items()):
        if len(gone) <= 1 and len(added) <= 1:
            moves.append((crate, gone[0] if gone else None, added[0] if added else None))
            continue
        for packages in (gone, added):
            packages.sort(key=lambda package: (key(package.version), package.source or ""))
        by_range = {compatible_range(package.version): package for package in added}
        paired = {old: by_range.pop(span) for old in gone if (span := compatible_range(old.version)) in by_range}
        rest = [package for package in added if package not in paired.values()]
        # The highest versions most likely stand for each other.
        moves += reversed([(crate, old, paired.get(old) or (rest.pop() if rest else None)) for old in reversed(gone)])
        moves += ((crate, None, new) for new in rest)
    return moves
