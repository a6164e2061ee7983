"""A registry with a crate for each rule of resolution, and random registries that are full of conflicts."""

import duckdb

from support import dep, release


def at(year):
    return f"{year}-01-01T00:00:00Z"


REGISTRY = [
    release(name, vers, *deps, **{"pubtime": at(2020)} | fields)
    for name, vers, deps, fields in [
        ("leaf", "1.0.0", [], {"features": {"old": [], "std": []}}),
        ("leaf", "1.1.0", [], {"features": {"std": []}, "pubtime": at(2022)}),
        ("leaf", "1.2.0", [], {"yanked": True}),
        ("leaf", "1.3.0-rc.1", [], {}),
        ("leaf", "2.0.0", [], {"pubtime": at(2023)}),
        ("extra", "1.0.0", [], {"features": {"std": []}}),
        ("tool", "1.0.0", [], {}),
        ("plain", "1.0.0", [dep("leaf"), dep("tool", kind="dev"), dep("extra", target="cfg(windows)")], {}),
        ("both", "1.0.0", [dep("leaf"), dep("new", "^2", package="leaf")], {}),
        ("gated", "1.0.0", [dep("extra", optional=True)], {"features": {"more": ["extra"]}}),
        ("weak", "1.0.0", [dep("extra", optional=True)], {"features": {"default": ["extra?/std"]}}),
        ("far", "1.0.0", [dep("gated", features=["more"])], {}),
        ("farther", "1.0.0", [dep("far")], {}),
        ("unified", "1.0.0", [dep("gated"), dep("farther")], {}),
        ("bare", "1.0.0", [dep("weak", default_features=False)], {}),
        ("pinner", "1.0.0", [dep("leaf", "=1.0.0")], {}),
        ("pinned", "1.0.0", [dep("plain"), dep("pinner")], {}),
        ("clash", "1.0.0", [dep("leaf", "^1.1"), dep("pinner")], {}),
        ("native", "1.0.0", [], {"links": "z"}),
        ("native", "2.0.0", [], {"links": "z"}),
        ("linked", "1.0.0", [dep("native"), dep("new", "^2", package="native")], {}),
        ("lacking", "1.0.0", [dep("leaf", features=["old"])], {}),
        ("orphan", "1.0.0", [dep("absent"), dep("leaf")], {}),
        ("stuck", "1.0.0", [dep("leaf", "=1.2.0")], {}),
        ("stuck", "1.1.0", [dep("leaf", "^1.2")], {}),
        ("behind", "1.0.0", [dep("stuck")], {}),
        ("behind", "1.1.0", [dep("stuck")], {}),
        ("beyond", "1.0.0", [dep("behind")], {}),
        ("trap", "1.0.0", [dep("absent", optional=True)], {"features": {"default": ["absent"]}}),
        ("trapped", "1.0.0", [dep("trap")], {}),
        ("spared", "1.0.0", [dep("trap", default_features=False)], {}),
        ("flaky", "1.0.0", [], {}),
        ("flaky", "1.1.0", [dep("absent")], {}),
        ("detour", "1.0.0", [dep("flaky")], {}),
        ("invalid", "1.0.0", [dep("leaf")], {"features": {"a": ["nothing"]}}),
        ("hen", "1.0.0", [dep("egg")], {}),
        ("egg", "1.0.0", [dep("hen")], {}),
        ("farm", "1.0.0", [dep("hen")], {}),
        ("eager", "1.0.0", [dep("leaf", "^1.1")], {}),
        ("withdrawn", "1.0.0", [dep("leaf")], {"yanked": True}),
        ("wishful", "1.0.0", [dep("leaf", features=["never"])], {}),
        ("premature", "1.0.0", [dep("leaf", "^3")], {}),
        ("vain", "1.0.0", [], {"features": {"me": ["me"]}}),
        ("vain", "0.9.0", [], {"features": {"me": []}}),
        ("admirer", "1.0.0", [dep("vain", "*", features=["me"])], {}),
        ("modern", "1.0.0", [], {"rust_version": "1.56"}),
        ("modern", "1.1.0", [], {"rust_version": "0.1"}),
        ("modern", "1.2.0", [], {"rust_version": "1.70.1"}),
        ("user", "1.0.0", [dep("modern"), dep("leaf", kind="build", features=["std"]), dep("leaf", "^1.1")], {}),
        # The newest `capper` wants an older `leaf` than the one that is chosen before it.
        ("capper", "1.0.0", [dep("leaf")], {}),
        ("capper", "1.1.0", [dep("leaf", "<1.1")], {}),
        ("capper", "1.2.0", [dep("leaf", "<1.1")], {}),
        ("capped", "1.0.0", [dep("capper"), dep("leaf")], {}),
        ("either", "1.0.0", [dep("leaf", "=1.1.0")], {}),
        ("either", "1.1.0", [dep("leaf", "=1.0.0")], {}),
        ("cornered", "1.0.0", [dep("either"), dep("leaf", ">=1.1")], {}),
        ("foreign", "1.0.0", [dep("leaf", registry="https://example.invalid/index")], {}),
    ]
]


def random_registry(rng, size=30):
    """Each crate depends mostly on earlier ones, with capped and pinned requirements, `links` and missing features."""
    records = []
    for number in range(size):
        for vers in rng.sample(["0.1.0", "1.0.0", "1.1.0", "1.1.1", "1.2.0", "2.0.0", "2.1.0-rc.1"], rng.randint(4, 7)):
            deps = [
                dep(
                    f"crate{other}",
                    rng.choice(["^1"] * 6 + ["^1.1", "*", "*", ">=1.1", "~1.1", "<1.2", "=1.1.0", "^2", "^2.1.0-rc.1"]),
                    optional=rng.random() < 0.3,
                    default_features=rng.random() < 0.7,
                    features=rng.choice([[], [], [], ["a"], ["b"]]),
                    kind=rng.choice(["normal", "normal", "build"]),
                )
                for other in rng.sample(range(number + (rng.random() < 0.05)), min(number, rng.randint(0, 4)))
            ]
            values = [each["name"] + rng.choice(["", "/a", "?/b"] if each["optional"] else ["/a"]) for each in deps]
            names = [name for name in ("default", "a", "b") if rng.random() < 0.93]
            fields = {
                "features": {name: [value for value in values if rng.random() < 0.4] for name in names},
                "yanked": rng.random() < 0.05,
                "links": rng.choice(["y", "z"]) if rng.random() < 0.06 else None,
                "rust_version": rng.choice([None, "1.50", "1.60.1", "1.70"]),
                "pubtime": at(rng.randint(2018, 2023)),
            }
            records.append(release(f"crate{number}", vers, *deps, **fields))
    return records


def graph_of(rows):
    """What `cargo_graph` gives, from rows of `resolve`."""
    if rows[0][3] == "unresolvable":
        return None
    return {f"{crate} {version}": dependencies for crate, version, *_, dependencies, _ in rows}


def plain_rows(warehouse, query, parameters=None):
    """As any DuckDB answers, without Cratehouse."""
    with duckdb.connect(warehouse.data / "warehouse.duckdb", read_only=True) as db:
        return db.execute(query, parameters).fetchall()
