"""Solves one release or project on an open connection."""

from collections.abc import Collection
from datetime import datetime

from cratehouse.common.database import Connection
from cratehouse.resolution.columns import Columns
from cratehouse.resolution.kernel.features import EVERYTHING
from cratehouse.resolution.previous import locks_of
from cratehouse.resolution.projects import add_project
from cratehouse.resolution.registry import OWN_MARK
from cratehouse.resolution.requests import PackageId, Previous, Project, Release
from cratehouse.resolution.results import Edge, Package, Resolution
from cratehouse.resolution.session import Session, root_without_members
from cratehouse.resolution.sessions import LazySession
from cratehouse.resolution.solver import Member


def solve(
    db: Connection,
    root: Release | Project,
    *,
    as_of: datetime | None = None,
    rust_version: str | None = None,
    previous: Previous | None = None,
    forbidden: Collection[PackageId] = (),
) -> Resolution:
    """The lockfile that Cargo writes. Where it finds none, `status` says so.

    `as_of` hides later releases, and is UTC if it has no zone. Releases that need more than `rust_version` are tried
    last. `forbidden` releases count as yanked, even if `previous` holds them.

    The crates that a call loads serve later calls on `db`. An unknown crate, version or feature, a root that was not
    published by `as_of`, and a lack of publish times are a `CratehouseError`.
    """
    with LazySession.of(db).use() as session:
        if isinstance(root, Release):
            session.load_roots([root.crate])
            project, own, start = None, {}, session.root_of(root, as_of, rust_version)
        else:
            project, own = root, add_project(session, root)
            members = [Member(own[package.name], EVERYTHING) for package in root.packages if package.member]
            start = root_without_members(as_of, rust_version)._replace(members=members)
            if not previous:
                needed = (each for package in root.packages for each in package.dependencies)
                session.load_roots([each.crate for each in needed if not each.own and not each.elsewhere])
        [columns] = session.solve([start], locks_of(session, previous, forbidden, project, own))
        return _resolution(session, columns, set(own.values()))


def _resolution(session: Session, columns: Columns, own: set[int]) -> Resolution:
    registry, solved = columns.registry, columns.solved
    texts, releases = session.loader.texts, columns.release_of_row
    crates, versions = (registry[name][releases].tolist() for name in ("release_crate", "release_version"))
    ids = {
        release: PackageId(texts[crate].partition(OWN_MARK)[0], texts[version], release in own)
        for release, crate, version in zip(releases.tolist(), crates, versions, strict=True)
    }

    declarations = solved["variant_declarations"]
    followed = list(
        zip(
            map(ids.__getitem__, solved["variant_children"].tolist()),
            registry["declaration_position"][declarations].tolist(),
            map(session.declarations.dependency, registry["declaration_dependency"][declarations].tolist()),
            strict=True,
        )
    )
    features = [texts[number] for number in solved["variant_features"].tolist()]
    edge_ends, feature_ends = ([0, *solved[f"variant_last_{name}"].tolist()] for name in ("edge", "feature"))
    rows = zip(*(solved[f"row_{name}"].tolist() for name in ("depth", "variant", "parent")), ids, strict=True)
    packages, edges = [], []
    for depth, variant, parent, release in sorted(rows, key=lambda row: (row[0], ids[row[3]].crate, row[3])):
        enabled = sorted(features[feature_ends[variant] : feature_ends[variant + 1]])
        packages.append(Package(ids[release], depth, enabled, ids.get(parent)))
        edges += [
            Edge(ids[release], child, position, each.alias, each.req, each.kind, each.target, each.optional)
            for child, position, each in followed[edge_ends[variant] : edge_ends[variant + 1]]
        ]
    return Resolution(*columns.verdicts[0], packages, edges)
