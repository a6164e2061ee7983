"""Finds the crate of the warehouse that each package in a lockfile is a release of."""

from collections.abc import Sequence
from dataclasses import replace

from cratehouse.common import crates_io
from cratehouse.common.locations import OFFICIAL
from cratehouse.parsing.lockfile import Lockfile, Package
from cratehouse.resolution.store.loader import Loader


def identify(loader: Loader, lockfiles: Sequence[Lockfile]) -> list[Lockfile]:
    """Returns the lockfiles with their `crates` filled in: the warehouse's name for each package from a registry.

    A package belongs to its own registry. It counts as the release on crates.io if the checksums are equal, because
    that is how a proxy serves it. The warehouse may lack the release of such a package, or the whole crate.
    """
    packages = {package for lockfile in lockfiles for package in lockfile.dependencies}
    loader.load_keys(package.version for package in packages)
    # The advisories apply to crates.io's packages even where the warehouse lacks that registry.
    registries = {
        source: OFFICIAL if crates_io.is_official(source) else loader.registries.find(source)
        for source in {package.source for package in packages if package.source and package.is_published}
    }

    def namesakes(package: Package) -> dict[str, str]:
        """Returns, by registry, the crates that the package may be a release of."""
        own = registries[package.source or ""]
        return {
            registry: loader.registries.crate_in(registry, package.crate)
            for registry in [OFFICIAL, *([own] if own else loader.registries.urls)]
        }

    in_doubt = [
        package for package in packages if package.is_published and registries[package.source or ""] != OFFICIAL
    ]
    published = loader.reader.published(
        {(crate, package.version) for package in in_doubt for crate in namesakes(package).values()}
    )

    def crate_of(package: Package, checksum: str | None) -> str | None:
        for registry, crate in namesakes(package).items():
            release = published.get((crate, package.version))
            is_same_file = checksum and release and checksum.lower() == (release.checksum or "").lower()
            if is_same_file or registry == registries[package.source or ""]:
                return crate
        return None

    def crates_in(lockfile: Lockfile) -> dict[Package, str]:
        asked = (package for package in lockfile.dependencies if package.is_published)
        return {package: crate for package in asked if (crate := crate_of(package, lockfile.checksums.get(package)))}

    return [replace(lockfile, crates=crates_in(lockfile)) for lockfile in lockfiles]
