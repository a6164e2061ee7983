"""Random registries that are full of conflicts, with the real Cargo as the judge. CRATEHOUSE_SEEDS asks for more."""

import os
import random
from collections import Counter

import pytest

from cargo_oracle import Cargo, cargo_graph
from cratehouse import connect
from cratehouse.ingest.projects.search import projects_at_all
from cratehouse.resolution import Failure, Resolver, Update
from resolution_support import at, graph_of, plain_rows, random_registry
from support import Warehouse, write_index

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=range(int(os.environ.get("CRATEHOUSE_SEEDS", "1"))))
def world(request, tmp_path_factory):
    folder, records = tmp_path_factory.mktemp("random"), random_registry(random.Random(request.param))
    index = write_index(folder / "index", records)
    return records, index, Warehouse(folder / "data").build(index)


def test_every_release_resolves_as_in_cargo(world):
    records, index, warehouse = world
    rng, codes = random.Random(0), Counter()
    with connect(warehouse.data) as db:
        for record in records[len(records) // 3 :]:
            if record["yanked"]:
                continue
            features = [name for name in record["features"] if rng.random() < 0.3]
            as_of = max(at(2022), record["pubtime"]) if rng.random() < 0.2 else None
            call = [
                record["name"],
                record["vers"],
                features,
                rng.random() < 0.8,
                as_of,
                rng.choice([None, None, "1.60"]),
            ]
            rows = db.execute("FROM resolve(?, ?, ?, ?, ?, ?)", call).fetchall()
            assert graph_of(rows) == cargo_graph(index, *call), call
            codes[rows[0][5]] += 1
    assert codes[None] > 20 and len(codes) > 2, codes


def test_what_plain_duckdb_promises_is_what_the_solver_finds(world):
    """Without default features no lockfile is stored, so plain DuckDB walks."""
    *_, warehouse = world
    query = """
        SELECT t.crate || ' ' || t.version, status,
            list((r.crate, r.version, depth, features, dependencies, is_built) ORDER BY r)
        FROM versions AS t, resolve(t.crate, t.version, with_defaults := false) AS r GROUP BY ALL"""
    solved = {root: (status, rows) for root, status, rows in warehouse.rows(query)}
    walked = plain_rows(warehouse, query)
    assert len(walked) == len(solved)
    for root, status, rows in walked:
        if status == "exact":
            assert solved[root] == (status, rows)
        elif status == "unresolvable":
            assert solved[root][0] == status
    assert {status for _, status, _ in walked} >= {"exact", "approximate"}


def as_graph(solved):
    if isinstance(solved, Failure):
        return None
    lockfile = getattr(solved, "lockfile", solved)
    return {str(package): sorted(map(str, children)) for package, children in lockfile.dependencies.items()}


def read_graph(resolver, cargo):
    [project] = projects_at_all([cargo.workspace])
    return resolver.graph(*resolver.identify([project.lockfile]), project.workspace)


def update(resolver, graph, updates):
    [updater] = resolver.updaters([graph])
    return updater.update(updater.locked, updates)


def write_project(cargo, app, helper):
    """A workspace of `app`, with a normal, an optional and a dev-dependency, and the `helper` that it uses."""
    (normal, optional, dev), required = app, '"{}" = "{}"\n'
    cargo.write_package("helper", "[dependencies]\n" + required.format(*helper), "helper")
    manifest = [
        '[workspace]\n[dependencies]\nhelper = { path = "helper" }\n' + required.format(*normal),
        f'{optional[0]} = {{ version = "{optional[1]}", optional = true }}\n',
        "[dev-dependencies]\n" + required.format(*dev),
    ]
    cargo.write_package("app", "".join(manifest))
    return projects_at_all([cargo.workspace])[0].workspace


def test_projects_and_their_updates_resolve_as_in_cargo(world, tmp_path):
    records, index, warehouse = world
    rng, cargo, updated = random.Random(0), Cargo(tmp_path, index), 0
    lockfile = cargo.workspace / "Cargo.lock"
    with connect(warehouse.data) as db:
        resolver = Resolver(db)
        for _ in range(12):
            *app, helper = ((f"crate{number}", rng.choice(["1", "*"])) for number in rng.sample(range(1, 14), 4))
            workspace = write_project(cargo, app, helper)
            assert as_graph(update(resolver, resolver.unlocked(workspace), None)) == cargo.run("generate-lockfile")

            # An earlier date gives a lockfile with something to update.
            old = cargo.run("generate-lockfile", "-Zunstable-options", "--publish-time", at(2022))
            if not old:
                continue
            locked, graph = lockfile.read_bytes(), read_graph(resolver, cargo)
            for title in rng.sample([title for title in old if title.startswith("crate")], 4):
                name, version = title.split()
                versions = [each["vers"] for each in records if each["name"] == name and "-" not in each["vers"]]
                precise = rng.choice([None, rng.choice(versions)])
                [package] = [each for each in graph.lockfile.dependencies if str(each) == title]
                found = update(resolver, graph, [Update(package, precise)])
                options = ["--precise", precise] if precise else []
                assert as_graph(found) == cargo.run("update", "-p", f"{name}@{version}", *options), (title, precise)
                updated += as_graph(found) not in (None, old)
                lockfile.write_bytes(locked)

            write_project(cargo, app, (f"crate{rng.randrange(20)}", "1.1"))
            assert as_graph(update(resolver, read_graph(resolver, cargo), [])) == cargo.run("update", "--workspace")
    assert updated
