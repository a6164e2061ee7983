"""What a release or a project's own package declares, and what some features turn on in it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import count

from msgspec.structs import replace

from cratehouse.parsing.lockfile import Package
from cratehouse.parsing.manifest import Declaration, OwnManifest
from cratehouse.resolution.engine.activation import Activation, Activator
from cratehouse.resolution.model import EVERY_FEATURE, Features
from cratehouse.resolution.store.arrays import OWN_MARK
from cratehouse.resolution.store.loader import Loader

_ALWAYS_OFFERED = frozenset(["default", ""]) | EVERY_FEATURE
# Tells what a package's declaration is a dependency on: an own package, a crate's name, or None if that is unknown.
Target = Callable[[Package, Declaration], Package | str | None]


class PackageManifest:
    """The dependencies and the features that a release or a project's own package declares."""

    def __init__(
        self, activator: Activator, release: int, declarations: Sequence[Declaration], features: Features
    ) -> None:
        self.release, self.declarations, self.features = release, declarations, features
        self.crates = {declaration.crate for declaration in declarations}
        self._activator = activator
        self._activations: dict[Features, Activation] = {}

    @cached_property
    def declaration_numbers(self) -> dict[Declaration, int]:
        """The solver's number for each of the package's declarations."""
        return dict(zip(self.declarations, count(self._activator.arrays.first_declaration(self.release))))

    def lacks(self, features: Features) -> list[str]:
        """Returns those of `features` that the package does not have. An entry such as `a/b` is not checked."""
        return sorted(name for name in features - self.features - _ALWAYS_OFFERED if "/" not in name)

    def activate(self, features: Features) -> Activation:
        """Returns what a lockfile turns on in the package once `features` are asked of it."""
        features = EVERY_FEATURE if features >= EVERY_FEATURE else features & self.features
        if features not in self._activations:
            self._activations[features] = self._activator.activate(self.release, self.declarations, features)
        return self._activations[features]


class PackageManifests:
    """Makes the `PackageManifest` of releases and of a project's own packages."""

    def __init__(self, loader: Loader) -> None:
        self.loader, self.activator = loader, Activator(loader.arrays)
        self._of_releases: dict[int, PackageManifest] = {}
        self._serials = count()

    def of_release(self, release: int) -> PackageManifest:
        """Returns the manifest of a loaded release. The number 0 gives a manifest that declares nothing."""
        if release not in self._of_releases:
            self._of_releases[release] = self._manifest(release, self.loader.arrays.declarations(release))
        return self._of_releases[release]

    def of_own(
        self, projects: Sequence[tuple[Mapping[Package, OwnManifest], Target]]
    ) -> list[dict[Package, PackageManifest]]:
        """Loads the own packages of some projects into the solver, and returns their manifests."""
        spelled, names = dict[str, OwnManifest](), list[dict[Package, str]]()
        self.loader.load_reqs(
            need.req for own, _ in projects for manifest in own.values() for need in manifest.declarations
        )
        for manifests, target in projects:
            names.append({package: f"{package.crate}{OWN_MARK}{next(self._serials)}" for package in manifests})
            for package, manifest in manifests.items():
                needs = [_for_solver(need, target(package, need), names[-1]) for need in manifest.declarations]
                spelled[names[-1][package]] = replace(manifest, declarations=needs)
        releases = dict(zip(spelled, self.loader.load_own(spelled) if spelled else [], strict=True))
        return [
            {
                package: self._manifest(releases[name], manifests[package].declarations)
                for package, name in named.items()
            }
            for (manifests, _), named in zip(projects, names, strict=True)
        ]

    def _manifest(self, release: int, declarations: Sequence[Declaration]) -> PackageManifest:
        return PackageManifest(self.activator, release, declarations, self.loader.arrays.features(release))


def _for_solver(declaration: Declaration, target: Package | str | None, names: Mapping[Package, str]) -> Declaration:
    if isinstance(target, str):
        return replace(declaration, crate=target, elsewhere=False)
    if target:
        return replace(declaration, crate=names[target], req="*", elsewhere=False)
    return replace(declaration, elsewhere=True)
