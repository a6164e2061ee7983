"""Which crate of the warehouse a locked package is a release of."""

from collections.abc import Sequence
from dataclasses import replace

from cratehouse.common import crates_io
from cratehouse.common.locations import OFFICIAL
from cratehouse.parsing.lockfile import Lockfile, Package
from cratehouse.resolution.store.loader import Loader


def identify(loader: Loader, lockfiles: Sequence[Lockfile]) -> list[Lockfile]:
    """Fills in their `crates`. The warehouse may lack the release of a package that has a crate, or the whole crate.

    A package belongs to its own registry. It is also crates.io's release if the checksums are equal, because that is
    how a proxy serves it.
    """
    packages = {package for each in lockfiles for package in each.dependencies}
    loader.load_keys(package.version for package in packages)
    # The advisories apply to crates.io's packages even where the warehouse lacks that registry.
    registries = {
        source: OFFICIAL if crates_io.is_official(source) else loader.registries.find(source)
        for source in {package.source for package in packages if package.source and package.is_published}
    }

    def namesakes(package: Package) -> dict[str, str]:
        """The crates that it may be a release of, by their registries."""
        own = registries[package.source or ""]
        return {
            each: loader.crate_in(each, package.crate)
            for each in [OFFICIAL, *([own] if own else loader.registries.urls)]
        }

    in_doubt = [each for each in packages if each.is_published and registries[each.source or ""] != OFFICIAL]
    published = loader.reader.published(
        {(crate, each.version) for each in in_doubt for crate in namesakes(each).values()}
    )

    def crate_of(package: Package, checksum: str | None) -> str | None:
        for registry, crate in namesakes(package).items():
            release = published.get((crate, package.version))
            is_same_file = checksum and release and checksum.lower() == (release.checksum or "").lower()
            if is_same_file or registry == registries[package.source or ""]:
                return crate
        return None

    def crates_in(lockfile: Lockfile) -> dict[Package, str]:
        asked = (each for each in lockfile.dependencies if each.is_published)
        return {each: crate for each in asked if (crate := crate_of(each, lockfile.checksums.get(each)))}

    return [replace(lockfile, crates=crates_in(lockfile)) for lockfile in lockfiles]
