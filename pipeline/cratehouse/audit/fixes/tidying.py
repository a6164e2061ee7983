"""Replaces the harmful packages that an update brings in with lower releases. Cargo always picks the highest."""

from collections.abc import Iterator
from itertools import islice

from cratehouse.audit.fixes.holders import Unwanted
from cratehouse.audit.fixes.limits import Limits
from cratehouse.audit.fixes.new_packages import NewPackages
from cratehouse.audit.fixes.trials import UpdateTrial
from cratehouse.resolution import Lockfile, Package, Update

# How many packages are tried for one harmful release, itself and its new parents, and how many releases of each.
_MOST_PACKAGES, _MOST_RELEASES = 3, 4


def tidied(
    before: Lockfile, trial: UpdateTrial, limits: Limits, unwanted: Unwanted | None = None
) -> UpdateTrial | None:
    """Adds `cargo update --precise` commands to a simulated fix, to lower the new packages that have a drawback.

    A package is new if `before` lacks it. A drawback is an advisory, needing a newer Rust, or being too recently
    published. Returns None if one remains that `limits` do not tolerate.
    """
    given_up: set[Package] = set()
    new = trial.new_since(before, limits)
    while package := next((harmful for harmful in new.harms if harmful not in given_up), None):
        # A release that comes back with a later command is not worth another try.
        given_up.add(package)
        if better := next(_without(package, trial, new, unwanted), None):
            trial, new = better, better.new_since(before, limits)
        elif new.harms[package].keys() - limits.accepted:
            break
    return trial if all(map(limits.accept, new.harms.values())) else None


def _without(
    harmful: Package, trial: UpdateTrial, new: NewPackages, unwanted: Unwanted | None
) -> Iterator[UpdateTrial]:
    for package in islice(new.above(harmful), _MOST_PACKAGES):
        options = (lower for lower in new.lower(package, harmful) if not (unwanted and unwanted.rules_out(lower)))
        for release in islice(options, _MOST_RELEASES):
            moved = trial.updated(Update(package, release.version))
            if (
                moved
                and harmful not in moved.lockfile.dependencies
                and not (unwanted and unwanted.comes_in(trial.lockfile, moved.lockfile))
            ):
                yield moved
