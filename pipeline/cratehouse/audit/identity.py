"""Which crate of the warehouse a locked package is a release of."""

from collections.abc import Sequence
from functools import cache

from cratehouse.audit.releases import Releases
from cratehouse.common import crates_io
from cratehouse.common.locations import OFFICIAL
from cratehouse.parsing.lockfile import Lockfile, Package


def identify(releases: Releases, lockfiles: Sequence[Lockfile]) -> list[dict[Package, str]]:
    """For each lockfile, the crate of each package that has one. The warehouse may lack the release, or the crate.

    A package is checked against its own registry. It is also crates.io's release if the checksums are equal, because
    that is how a proxy serves it.
    """
    published = [[each for each in lockfile.dependencies if is_published(each)] for lockfile in lockfiles]
    releases.load_namesakes(package.crate for packages in published for package in packages)

    @cache
    def registry_of(source: str) -> str | None:
        """The advisories apply to crates.io's packages even where the warehouse lacks that registry."""
        return OFFICIAL if crates_io.is_official(source) else releases.registries.find(source)

    def crate_of(package: Package, checksum: str | None) -> str | None:
        own = registry_of(package.source or "")
        for registry in dict.fromkeys([OFFICIAL, *([own] if own else releases.registries.urls)]):
            crate = releases.crate_in(registry, package.crate)
            release = releases.of(crate).get(package.version)
            if registry == own or (checksum and release and checksum.lower() == (release.checksum or "").lower()):
                return crate
        return None

    return [
        {package: crate for package in packages if (crate := crate_of(package, lockfile.checksums.get(package)))}
        for lockfile, packages in zip(lockfiles, published, strict=True)
    ]


def is_published(package: Package) -> bool:
    return package.source is not None and not package.source.startswith(("git+", "path+"))
