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
        self, manifests: Mapping[Package, OwnManifest], target: Callable[[Package, Declaration], Package | str | None]
    ) -> dict[Package, PackageManifest]:
        """Loads a project's own packages into the solver, and returns their manifests.

        `target` tells what a declaration is a dependency on: an own package, a crate's name, or None if that is
        unknown.
        """
        names = {package: f"{package.crate}{OWN_MARK}{next(self._serials)}" for package in manifests}

        def for_solver(package: Package, declaration: Declaration) -> Declaration:
            if isinstance(found := target(package, declaration), str):
                return replace(declaration, crate=found, elsewhere=False)
            return (
                replace(declaration, crate=names[found], req="*", elsewhere=False)
                if found
                else replace(declaration, elsewhere=True)
            )

        spelled = {
            names[package]: replace(
                manifest, declarations=[for_solver(package, declaration) for declaration in manifest.declarations]
            )
            for package, manifest in manifests.items()
        }
        releases = self.loader.load_own(spelled) if spelled else []
        return {
            package: self._manifest(release, manifest.declarations)
            for (package, manifest), release in zip(manifests.items(), releases, strict=True)
        }

    def _manifest(self, release: int, declarations: Sequence[Declaration]) -> PackageManifest:
        return PackageManifest(self.activator, release, declarations, self.loader.arrays.features(release))
