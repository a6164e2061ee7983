"""Decides which releases a fix must not bring into a lockfile."""

from collections.abc import Collection
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from cratehouse.audit.hazards import Hazards
from cratehouse.parsing.manifest import Workspace
from cratehouse.parsing.rust_version import RustVersion
from cratehouse.resolution import Package, Release, Resolver


class Harm(Enum):
    """A reason not to bring a release into a lockfile."""

    MALWARE = auto()
    NEW_FINDING = auto()
    NEWER_RUST = auto()
    TOO_YOUNG = auto()


@dataclass(frozen=True)
class Limits:
    """Judges the releases that a fix would bring in, and remembers why it refused any."""

    resolver: Resolver
    hazards: Hazards
    workspace: Workspace
    # False if it does not matter which Rust version a release needs.
    minds_rust: bool = True
    # The harms that the search puts up with.
    accepted: frozenset[Harm] = frozenset()
    # The first example of each harm that made a search pass a release over.
    met: dict[Harm, str] = field(default_factory=dict)

    def harms(self, release: Release, replaced: Collection[Package]) -> dict[Harm, str]:
        """Returns the reasons not to lock a release, each with a sentence for the user.

        The reasons are malware, another advisory, needing a newer Rust, and being too recently published. `replaced`
        are the packages of the same crate that leave the lockfile. An advisory that affected them too does not count.
        """
        hazards, crate, title, found = self.hazards, release.crate, f"{release.crate} {release.version}", {}
        own = hazards.advisories_of(crate, release.version)
        before = {package: hazards.advisories_of(crate, package.version) for package in replaced}
        if new := sorted(own.difference(*before.values())):
            is_malware = any((crate, advisory) in hazards.malicious for advisory in new)
            found[Harm.MALWARE if is_malware else Harm.NEW_FINDING] = f"{title} has {' and '.join(new)}."
        if self.minds_rust and release.rust_version and self._rust and release.rust_version > self._rust:
            needed = ".".join(map(str, release.rust_version)).removesuffix(".0")
            declared = self.workspace.rust_version or self.workspace.toolchain
            found[Harm.NEWER_RUST] = f"{title} needs Rust {needed}, and the project declares {declared}."
        if time := hazards.comes_of_age(crate, release.version):
            if names := hazards.suspect_dependencies(crate, release.version):
                found[Harm.TOO_YOUNG] = (
                    f"{title} is suspect until {time:%Y-%m-%d}, as it adds the new crate {names[0]}."
                )
            elif not any(
                self._is_lowest_patched(release, old, advisory) for old in before for advisory in before[old] - own
            ):
                found[Harm.TOO_YOUNG] = f"{title} is too young until {time:%Y-%m-%d %H:%M} UTC."
        if (hidden := self.resolver.hidden_until(release, self.workspace)) and not (
            Harm.TOO_YOUNG in found and time and time > hidden
        ):
            found[Harm.TOO_YOUNG] = (
                f"{title} is below the project's minimum publish age until {hidden:%Y-%m-%d %H:%M} UTC."
            )
        return found

    def allow(self, release: Release, replaced: Collection[Package]) -> bool:
        return self.accept(self.harms(release, replaced))

    def accept(self, harms: dict[Harm, str]) -> bool:
        """Tells whether the search tolerates all these drawbacks of a release, such as needing a newer Rust.

        The first example of each kind that it does not tolerate is kept in `self.met`, to explain a failed search.
        """
        refused = {harm: text for harm, text in harms.items() if harm not in self.accepted}
        self.met.update(refused | self.met)
        return not refused

    @cached_property
    def _rust(self) -> RustVersion | None:
        return self.workspace.oldest_rust

    def _is_lowest_patched(self, release: Release, old: Package, advisory: str) -> bool:
        """Tells whether `release` is the first stable release above `old` that the advisory does not affect."""
        affected, key = self.hazards.affected[release.crate][advisory], self.resolver.version_key(old.version)
        between = (
            candidate for candidate in self.resolver.candidates(release.crate) if key < candidate.key < release.key
        )
        return key < release.key and all(
            candidate.version in affected or candidate.is_prerelease for candidate in between
        )
