"""Solves one release or project on an open connection."""

from collections.abc import Collection
from datetime import datetime

from cratehouse.common.database import Connection
from cratehouse.resolution.columns import Columns
from cratehouse.resolution.kernel.features import EVERYTHING
from cratehouse.resolution.kernel.index import OPTIONAL
from cratehouse.resolution.previous import locks_of
from cratehouse.resolution.projects import add_project
from cratehouse.resolution.requests import PackageId, Previous, Project, Release
from cratehouse.resolution.results import Edge, Package, Resolution
from cratehouse.resolution.session import root_without_members
from cratehouse.resolution.sessions import LazySession
from cratehouse.resolution.solver import Member, is_worth_compiling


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
        return _resolution(columns, set(own.values()))


def prepare(db: Connection, crates: Collection[str], expected_calls: int = 0) -> None:
    """Loads crates for later calls of `solve` in one go, and compiles the search if that many calls repay it."""
    with LazySession.of(db).use() as session:
        session.load(crates)
        session.solver.compiled |= is_worth_compiling(expected_calls)


def _resolution(columns: Columns, own: set[int]) -> Resolution:
    registry, solved = columns.registry, columns.solved
    ids = {
        release: PackageId(registry.crate(release), registry.version(release), release in own)
        for release in columns.release_of_row.tolist()
    }

    def edge(package: PackageId, declaration: int, child: int) -> Edge:
        dependency = registry["declaration_dependency"][declaration]
        alias, req, kind, target, flags = (
            int(registry[f"dependency_{name}"][dependency]) for name in ("alias", "req", "kind", "target", "flags")
        )
        return Edge(
            package=package,
            dependency=ids[child],
            position=int(registry["declaration_position"][declaration]),
            alias=registry.text(alias),
            req=registry.text(req),
            kind=registry.text(kind),
            target=registry.text(target) if target else None,
            optional=bool(flags & OPTIONAL),
        )

    features, edge_ends = columns.features().to_pylist(), [0, *solved["variant_last_edge"].tolist()]
    followed = list(zip(solved["variant_declarations"].tolist(), solved["variant_children"].tolist(), strict=True))
    packages, edges = [], []
    for row in columns.rows_by_depth():
        package, variant = ids[columns.release_of_row[row]], solved["row_variant"][row]
        packages.append(
            Package(package, int(solved["row_depth"][row]), features[variant], ids.get(solved["row_parent"][row]))
        )
        edges += [edge(package, *each) for each in followed[edge_ends[variant] : edge_ends[variant + 1]]]
    return Resolution(*columns.verdicts[0], packages, edges)
