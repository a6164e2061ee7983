"""The releases that some crates or lockfiles need: all that an offline mirror has to hold for them."""

from datetime import datetime
from pathlib import Path

from cratehouse.common.database import Connection
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import log
from cratehouse.ingest.projects.search import read_lockfile
from cratehouse.resolution.release_rows import rows_of
from cratehouse.resolution.requests import PackageId, Release
from cratehouse.resolution.solving import solve
from cratehouse.warehouse.registries import Registries, plain_name


def locked_releases(
    db: Connection, crates: list[tuple[str, str | None]], lockfiles: list[Path], as_of: datetime | None
) -> set[PackageId]:
    releases: set[PackageId] = set()
    for crate, version in crates:
        resolution = solve(db, Release(crate, version), as_of=as_of)
        if resolution.status == "unresolvable" or resolution.reason_code == "search_limit":
            raise CratehouseError(f"Found no lockfile for `{crate}`: {resolution.reason}")
        if resolution.status != "exact":
            log.warning(f"The export may not be enough for `{crate}`: {resolution.reason}")
        releases |= {package.id for package in resolution.packages}
    for path in lockfiles:
        releases |= _releases_in(db, path)
    return releases


def _releases_in(db: Connection, path: Path) -> set[PackageId]:
    lockfile, registries = read_lockfile(path), Registries(db)
    packages = [each for each in lockfile.dependencies if each.source]
    prefixes = ["", *(f"{registry}/" for registry in registries.urls)]
    spellings = {PackageId(prefix + each.crate, each.version) for each in packages for prefix in prefixes}
    held = {
        (registry, plain_name(release.crate), release.version): (release, checksum)
        for release, registry, checksum in rows_of(db, "versions", f"{registries.column}, checksum", spellings)
    }
    found, elsewhere = set(), []
    for package in packages:
        source, locked = package.source or "", lockfile.checksums.get(package)
        registry = None if source.startswith("git+") else registries.find(source)
        # An address that we do not know may be a proxy's, whose packages have the checksums of ours.
        namesakes = (
            held.get((each, package.crate, package.version)) for each in ([registry] if registry else registries.urls)
        )
        alike = [each for each in namesakes if each]
        if same := [release for release, checksum in alike if locked == checksum or (registry and not locked)]:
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
