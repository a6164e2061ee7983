import json
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from cargo_oracle import cargo_lock
from cratehouse import connect

PACKAGES = "SELECT crate || ' ' || version, status FROM resolve(?, ?, as_of := ?)"


def cases(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def stored(db, roots):
    """The default version, status and depths of each root."""
    rows = db.execute(
        """SELECT root, root_version, status, list((lockfiles.crate || ' ' || lockfiles.version, depth))
        FROM lockfiles JOIN resolutions ON resolutions.crate = root WHERE root IN (SELECT unnest(?)) GROUP BY ALL""",
        [roots],
    ).fetchall()
    return {(root, version): (status, dict(depths)) for root, version, status, depths in rows}


def answered(warehouse, wanted):
    """The status and packages of each case: from the table where it holds the release, otherwise from `resolve`."""
    with connect(warehouse.data) as db:
        table = stored(db, [case["crate"] for case in wanted if "as_of" not in case])
        for case in wanted:
            if found := table.get((case["crate"], case["version"])):
                yield case, found[0], set(found[1])
            else:
                rows = db.execute(PACKAGES, [case["crate"], case["version"], case.get("as_of")]).fetchall()
                yield case, rows[0][1], {package for package, _ in rows}


def agreement(warehouse, path):
    agree = [
        status == "unresolvable" if "error" in case else packages == set(case["packages"]) and status != "unresolvable"
        for case, status, packages in answered(warehouse, cases(path))
    ]
    print(f"{path.name}: {sum(agree)} of {len(agree)} agree")
    return sum(agree) / len(agree)


def test_features(whole, answers):
    wanted = cases(answers / "features.jsonl")
    with connect(whole.data) as db:
        db.register("asked", pa.Table.from_pylist([case | {"number": number} for number, case in enumerate(wanted)]))
        for macro, column, key in (
            ("enabled_features", "feature", "features"),
            ("enabled_dependencies", "alias", "deps"),
        ):
            call = f"{macro}(crate, version, request, default_features)"
            found = db.execute(f"SELECT number, {column} FROM asked, {call}").fetchall()
            assert set(found) == {(number, name) for number, case in enumerate(wanted) for name in case[key]}


def test_locks(whole, answers):
    assert agreement(whole, answers / "locks.jsonl") >= 0.98


def test_locks_as_of(cache, answers):
    assert agreement(cache, answers / "locks_as_of.jsonl") >= 0.97


def test_no_failing_lock_is_exact(whole, answers):
    statuses = Counter(status for _, status, _ in answered(whole, cases(answers / "locks_failing.jsonl")))
    print(statuses)
    assert statuses and "exact" not in statuses


def test_resolve_agrees_with_lockfiles(whole):
    with connect(whole.data) as db:
        drawn = db.execute(
            "SELECT crate FROM resolutions WHERE package_count > 50 "
            "QUALIFY row_number() OVER (PARTITION BY status ORDER BY md5(crate)) <= 3"
        ).fetchall()
        for (crate, _), (status, depths) in stored(db, [crate for (crate,) in drawn]).items():
            rows = db.execute("SELECT crate || ' ' || version, depth, status FROM resolve(?)", [crate]).fetchall()
            assert set(rows) == {(package, depth, status) for package, depth in depths.items()}


def test_random_crates_against_cargo(whole, reference):
    """CRATEHOUSE_DRAW picks another sample. Cargo cannot be asked for a yanked root, so none is drawn."""
    with connect(whole.data) as db:
        drawn = db.execute(
            "SELECT crate FROM resolutions JOIN versions USING (crate, version) WHERE NOT yanked "
            "ORDER BY md5(crate || ?) LIMIT 500",
            [os.environ.get("CRATEHOUSE_DRAW", "draw")],
        ).fetchall()
        ours = stored(db, [crate for (crate,) in drawn])
    with ThreadPoolExecutor(2) as pool:
        cargos = list(pool.map(lambda root: cargo_lock(reference / "index", *root), ours))
    verdicts = [
        (status, (None if status == "unresolvable" else depths) == cargo)
        for (status, depths), cargo in zip(ours.values(), cargos, strict=True)
    ]
    promises = [agrees for status, agrees in verdicts if status != "approximate"]
    print(Counter(verdicts))
    assert sum(agrees for _, agrees in verdicts) >= 0.95 * 500
    assert len(promises) >= 0.90 * 500
    assert sum(promises) >= 0.995 * len(promises)
