"""Solves one release or project on an open connection."""

from collections.abc import Collection, Mapping
from datetime import datetime
from itertools import count, pairwise

from cratehouse.common.database import Connection
from cratehouse.resolution.columns import Columns
from cratehouse.resolution.kernel.features import EVERYTHING
from cratehouse.resolution.previous import locks_of
from cratehouse.resolution.projects import add_project
from cratehouse.resolution.reasons import Verdict
from cratehouse.resolution.requests import Locked, PackageId, Previous, Project, Release
from cratehouse.resolution.results import Edge, Package, Resolution
from cratehouse.resolution.session import Session, root_without_members
from cratehouse.resolution.sessions import LazySession
from cratehouse.resolution.solver import Member


def solve(
    db: Connection, root: Release, *, as_of: datetime | None = None, rust_version: str | None = None
) -> Resolution:
    """The lockfile that Cargo writes. Where it finds none, `status` says so.

    `as_of` hides later releases, and is UTC if it has no zone. Releases that need more than `rust_version` are tried
    last.

    The crates that a call loads serve later calls on `db`. An unknown crate, version or feature, a root that was not
    published by `as_of`, and a lack of publish times are a `CratehouseError`.
    """
    with LazySession.of(db).use() as session:
        session.load_roots([root.crate])
        [columns] = session.solve([session.root_of(root, as_of, rust_version)])
        return _resolution(session, columns)


def solve_project(
    session: Session,
    project: Project,
    previous: Previous | None = None,
    *,
    as_of: datetime | None = None,
    rust_version: str | None = None,
) -> tuple[Verdict, Locked]:
    """As `solve`, but gives only what a `Cargo.lock` holds. The members come first, and then the rest by depth."""
    own = add_project(session, project)
    members = [Member(own[package.name], EVERYTHING) for package in project.packages if package.member]
    if not previous:
        needed = (each for package in project.packages for each in package.dependencies)
        session.load_roots([each.crate for each in needed if not each.own and not each.elsewhere])
    root = root_without_members(as_of, rust_version)._replace(members=members)
    [columns] = session.solve([root], locks_of(session, previous, project, own) if previous else None)
    # With one root, each package has one variant.
    releases = columns.solved["variant_release"].tolist()

    def find_children() -> list[list[int]]:
        ends, children = (columns.solved[f"variant_{name}"].tolist() for name in ("last_edge", "children"))
        places = list(map(dict(zip(releases, count())).__getitem__, children))
        return [places[start:end] for start, end in pairwise([0, *ends])]

    return columns.verdicts[0], Locked(list(map(session.id_of, releases)), releases, find_children)


def as_locked(session: Session, graph: Mapping[PackageId, Collection[PackageId]]) -> Locked:
    """`graph` has each package of a lockfile, and those that it depends on."""
    session.load([package.crate for package in graph if not package.own])
    places = dict(zip(graph, count()))
    releases = [0 if each.own else session.loader.find_release(each.crate, each.version) for each in graph]
    return Locked(list(graph), releases, lambda: [[places[child] for child in some] for some in graph.values()])


def _resolution(session: Session, columns: Columns) -> Resolution:
    registry, solved, texts = columns.registry, columns.solved, session.loader.texts
    ids = {release: session.id_of(release) for release in columns.release_of_row.tolist()}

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
