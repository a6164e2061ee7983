"""What a release or a project's own package declares, and what some features turn on in it."""

from collections.abc import Callable, Mapping, Sequence
from itertools import count

from msgspec.structs import replace

from cratehouse.parsing.lockfile import Package
from cratehouse.parsing.manifest import Declaration, OwnManifest
from cratehouse.resolution.builds.platforms import Platforms
from cratehouse.resolution.engine.activation import Activation, Activator
from cratehouse.resolution.model import EVERY_FEATURE, Features
from cratehouse.resolution.store.arrays import OWN_MARK
from cratehouse.resolution.store.loader import Loader

_ALWAYS_OFFERED = frozenset(["default", ""]) | EVERY_FEATURE


class PackageManifest:
    def __init__(
        self, activator: Activator, release: int, declarations: Sequence[Declaration], features: Features
    ) -> None:
        self.release, self.declarations, self.features = release, declarations, features
        self.crates = {each.crate for each in declarations}
        self._activator = activator
        self._activations: dict[tuple[Features, Platforms | None], Activation] = {}

    def lacks(self, features: Features) -> list[str]:
        """An entry such as `a/b` is taken on trust."""
        return sorted(name for name in features - self.features - _ALWAYS_OFFERED if "/" not in name)

    def activate(self, features: Features, in_build: Platforms | None = None) -> Activation:
        """In a lockfile `a?/b` turns `a` on. In a build it does not."""
        features = EVERY_FEATURE if features >= EVERY_FEATURE else features & self.features
        if (key := (features, in_build)) not in self._activations:
            declarations = [each for each in self.declarations if not in_build or in_build.include(each)]
            self._activations[key] = self._activator.activate(self.release, declarations, features, bool(in_build))
        return self._activations[key]


class PackageManifests:
    def __init__(self, loader: Loader) -> None:
        self.loader, self._activator = loader, Activator(loader.arrays)
        self._of_releases: dict[int, PackageManifest] = {}
        self._serials = count()

    def of_release(self, release: int) -> PackageManifest:
        """The release 0 declares nothing."""
        if release not in self._of_releases:
            self._of_releases[release] = self._manifest(release, self.loader.arrays.declarations(release))
        return self._of_releases[release]

    def of_own(
        self, manifests: Mapping[Package, OwnManifest], target: Callable[[Package, Declaration], Package | str | None]
    ) -> dict[Package, PackageManifest]:
        """Gives the packages to the solver. `target` gives the own package or the crate that a declaration is on."""
        names = {package: f"{package.crate}{OWN_MARK}{next(self._serials)}" for package in manifests}

        def for_solver(package: Package, each: Declaration) -> Declaration:
            if isinstance(found := target(package, each), str):
                return replace(each, crate=found, elsewhere=False)
            return (
                replace(each, crate=names[found], req="*", elsewhere=False) if found else replace(each, elsewhere=True)
            )

        spelled = {
            names[package]: replace(
                manifest, declarations=[for_solver(package, each) for each in manifest.declarations]
            )
            for package, manifest in manifests.items()
        }
        releases = self.loader.load_own(spelled) if spelled else []
        return {
            package: self._manifest(release, manifest.declarations)
            for (package, manifest), release in zip(manifests.items(), releases, strict=True)
        }

    def _manifest(self, release: int, declarations: Sequence[Declaration]) -> PackageManifest:
        return PackageManifest(self._activator, release, declarations, self.loader.arrays.features(release))
