"""Which crate of the warehouse a locked package is a release of."""

from collections.abc import Sequence
from functools import cache

from cratehouse.audit.published import Published
from cratehouse.common import crates_io
from cratehouse.common.locations import OFFICIAL
from cratehouse.parsing.lockfile import Lockfile, Package


def identify(published: Published, lockfiles: Sequence[Lockfile]) -> list[dict[Package, str]]:
    """For each lockfile, the crate of each package that has one. The warehouse may lack the release, or the crate.

    A package is checked against its own registry. It is also crates.io's release if the checksums are equal, because
    that is how a proxy serves it.
    """
    packages = [[each for each in lockfile.dependencies if is_published(each)] for lockfile in lockfiles]
    distinct = {package for some in packages for package in some}
    published.load_names(package.crate for package in distinct)

    @cache
    def registry_of(source: str) -> str | None:
        """The advisories apply to crates.io's packages even where the warehouse lacks that registry."""
        return OFFICIAL if crates_io.is_official(source) else published.registries.find(source)

    def namesakes(package: Package) -> dict[str, str]:
        """The crates that it may be a release of, by their registries."""
        own = registry_of(package.source or "")
        registries = [OFFICIAL, *([own] if own else published.registries.urls)]
        return {registry: published.crate_in(registry, package.crate) for registry in registries}

    @cache
    def crate_of(package: Package, checksum: str | None) -> str | None:
        for registry, crate in namesakes(package).items():
            record = published.record(crate, package.version)
            is_same_file = checksum and record and checksum.lower() == (record.checksum or "").lower()
            if is_same_file or registry == registry_of(package.source or ""):
                return crate
        return None

    published.load_records((crate, package.version) for package in distinct for crate in namesakes(package).values())
    return [
        {package: crate for package in some if (crate := crate_of(package, lockfile.checksums.get(package)))}
        for lockfile, some in zip(lockfiles, packages, strict=True)
    ]


def is_published(package: Package) -> bool:
    return package.source is not None and not package.source.startswith(("git+", "path+"))
