"""Finds the releases that some crates or lockfiles need, which is all that an offline mirror has to hold."""

from datetime import datetime
from pathlib import Path

from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import log
from cratehouse.ingest.projects.search import read_lockfile
from cratehouse.resolution import Failure, Request, Resolver


def locked_releases(
    resolver: Resolver, crates: list[tuple[str, str | None]], lockfiles: list[Path], as_of: datetime | None
) -> set[tuple[str, str]]:
    """Returns the crate and version of every release in these lockfiles, and in the lockfiles of these crates."""
    releases: set[tuple[str, str]] = set()
    for crate, version in crates:
        if isinstance(lockfile := resolver.lock(Request(crate, version, as_of=as_of)), Failure):
            raise CratehouseError(f"Found no lockfile for `{crate}`: {lockfile.reason}")
        if lockfile.doubt:
            log.warning(f"The export may not be enough for `{crate}`: {lockfile.doubt}")
        releases |= {(spelled, package.version) for package, spelled in lockfile.crates.items()}
    for path in lockfiles:
        releases |= _releases_in(resolver, path)
    return releases


def _releases_in(resolver: Resolver, path: Path) -> set[tuple[str, str]]:
    """Matches the packages of a `Cargo.lock` with releases of the warehouse, and warns of any from elsewhere."""
    lockfile, registries = read_lockfile(path), resolver.registries
    packages = [package for package in lockfile.dependencies if package.source]
    held = resolver.published(
        {(registries.crate_in(name, crate), version) for crate, version, _ in packages for name in registries.urls}
    )
    found, elsewhere = set(), []
    for package in packages:
        source, locked = package.source or "", lockfile.checksums.get(package)
        registry = None if source.startswith("git+") else registries.find(source)
        # An unknown address may be a proxy of one of our registries. Its packages then have the same checksums.
        namesakes = (
            (registries.crate_in(name, package.crate), package.version)
            for name in ([registry] if registry else registries.urls)
        )
        alike = [namesake for namesake in namesakes if namesake in held]
        if same := [release for release in alike if locked == held[release].checksum or (registry and not locked)]:
            found.add(same[0])
        elif not registry:
            elsewhere.append(str(package))
        elif alike:
            raise CratehouseError(f"{path} has another checksum for {package} than the index. Run `cratehouse audit`.")
        else:
            raise CratehouseError(f"{path} needs {package}, which the warehouse lacks. Build it from a newer index.")
    if elsewhere:
        log.warning(f"{path} also needs these from git or another registry: {', '.join(elsewhere)}.")
    return found
