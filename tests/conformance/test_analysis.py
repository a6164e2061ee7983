"""Each analytic view equals a computation in plain Python from the files of a real Cargo cache and real advisories.

Only the lockfiles come from Cratehouse, and other tests compare those with Cargo's. Versions and requirements are
compared by the few lines here, which a test holds to the answers of the `semver` crate.
"""

import json
import operator
import random
import re
import statistics
import tomllib
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cache

import duckdb
import pytest

from cratehouse import connect
from support import ROOT, Warehouse

DAY = timedelta(days=1)
ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq}
COMPARATOR = re.compile(r"\s*([<>]=?|[=~^])?\s*(\d+(?:\.\d+)*)?((?:\.?[*xX])*)(?:-([^+\s]+))?(?:\+\S+)?\s*")


def rank_of(prerelease):
    parts = prerelease.split(".") if prerelease else []
    return (not parts, tuple((0, int(part)) if part.isdigit() else (1, part) for part in parts))


@cache
def key_of(version):
    numbers, _, prerelease = version.partition("+")[0].partition("-")
    return tuple(map(int, numbers.split("."))), rank_of(prerelease)


def range_of(numbers):
    """The numbers up to the first that is not zero, which compatible versions share."""
    return numbers[: next((place + 1 for place, number in enumerate(numbers) if number), len(numbers))]


@cache
def comparators(req):
    found = [COMPARATOR.fullmatch(text).groups() for text in req.split(",")]
    return [
        (op or ("=" if wildcard else "^"), tuple(map(int, numbers.split("."))), prerelease)
        for op, numbers, wildcard, prerelease in found
        if numbers
    ]


def names_prerelease(req, version):
    return any(prerelease and numbers == key_of(version)[0] for _, numbers, prerelease in comparators(req))


def admits(req, version):
    """Cargo's rule."""
    own, rank = key_of(version)
    for op, numbers, prerelease in comparators(req):
        is_whole = len(numbers) == 3
        have, want = ((own, rank), (numbers, rank_of(prerelease))) if is_whole else (own[: len(numbers)], numbers)
        if not is_whole and have == want and not rank[0] and op != "^":
            return False
        fixed = {"^": range_of(numbers), "~": numbers[:2]}.get(op, ())
        if own[: len(fixed)] != fixed or not ORDERINGS.get(op, operator.ge)(have, want):
            return False
    return rank[0] or names_prerelease(req, version)


def holds(span, version):
    """RustSec's rule: a missing number is zero, and a pre-release is a version like any other."""
    key = key_of(version)
    for op, numbers, prerelease in comparators(span):
        fixed = {"^": range_of(numbers), "~": numbers[:2]}.get(op, ())
        bound = ((*numbers, 0, 0)[:3], rank_of(prerelease))
        if key[0][: len(fixed)] != fixed or not ORDERINGS.get(op, operator.ge)(key, bound):
            return False
    return True


@dataclass
class Release:
    crate: str
    version: str
    at: datetime
    yanked: bool
    # The crate, requirement and kind of each dependency.
    needs: list
    feature_count: int

    @classmethod
    def of(cls, record):
        features = record["features"] | record.get("features2", {})
        hidden = {value[4:] for values in features.values() for value in values if value.startswith("dep:")}
        implicit = {each["name"] for each in record["deps"] if each["optional"]} - hidden
        return cls(
            record["name"],
            record["vers"],
            datetime.fromisoformat(record["pubtime"]).replace(tzinfo=None),
            record["yanked"],
            [(each.get("package") or each["name"], each["req"], each["kind"] or "normal") for each in record["deps"]],
            len(features.keys() | implicit),
        )

    @property
    def key(self):
        return key_of(self.version)

    @property
    def is_stable(self):
        return self.key[1][0]


@pytest.fixture(scope="module")
def index(reference):
    """The releases of each crate, by version."""
    crates = defaultdict(dict)
    for file in (reference / "cargo-cache").glob("**/.cache/**/*"):
        for text in file.read_bytes().split(b"\0") if file.is_file() else ():
            if text.startswith(b"{"):
                release = Release.of(json.loads(text))
                crates[release.crate][release.version] = release
    assert len(crates) > 400
    return dict(crates)


@pytest.fixture(scope="module")
def advisories(reference, index):
    """The advisories in force about each crate of the index: their ids, their patched ranges and what they affect."""
    found = defaultdict(list)
    for file in (reference / "advisory-db" / "crates").glob("*/*.md"):
        front = tomllib.loads(file.read_text().split("```")[1].removeprefix("toml"))
        about, patched = front["advisory"], front["versions"]["patched"]
        if about["package"] in index and "withdrawn" not in about:
            safe = patched + front["versions"].get("unaffected", [])
            affected = {each for each in index[about["package"]] if not any(holds(span, each) for span in safe)}
            found[about["package"]].append((about["id"], patched, affected))
    return found


@pytest.fixture(scope="module")
def data(reference, tmp_path_factory):
    folder = tmp_path_factory.mktemp("analysis") / "data"
    return Warehouse(folder).build(reference / "cargo-cache", advisories=reference / "advisory-db").data


@pytest.fixture(scope="module")
def db(data):
    with connect(data) as connection:
        yield connection


@pytest.fixture(scope="module")
def locked(db):
    return db.execute("SELECT root, crate, version, is_built FROM lockfiles").fetchall()


def newest(releases):
    return max(releases.values(), key=lambda each: (not each.yanked, each.is_stable, each.key))


def lag(index, crate, version):
    picked, default = index[crate][version], newest(index[crate])
    later = [each for each in index[crate].values() if picked.key < each.key <= default.key]
    return sum(each.is_stable and not each.yanked for each in later), max(0, (default.at - picked.at) / DAY)


def assert_same(rows, expected):
    """Compares rows in any order. They must differ before any column that holds a fraction."""
    rows, expected = sorted(rows, key=str), sorted(expected, key=str)
    assert len(rows) == len(expected)
    for row, wanted in zip(rows, expected, strict=True):
        assert row == tuple(pytest.approx(value, abs=1e-7) if isinstance(value, float) else value for value in wanted)


def test_the_rule_for_requirements_is_that_of_the_semver_crate():
    cases = [line.split("\t") for line in (ROOT / "tests/fixtures/req_cases.tsv").read_text().split("\n")[1:] if line]
    judged = [(req, version, answer == "true") for req, version, answer in cases if answer in ("true", "false")]
    assert len(judged) > 100
    assert [case for case in judged if admits(*case[:2]) != case[2]] == []


def test_reach(db, index, locked):
    holding = {(root, crate) for root, crate, _, _ in locked if root != crate}
    building = {(root, crate) for root, crate, _, is_built in locked if root != crate and is_built}
    assert building < holding
    built_by, locked_by = (Counter(crate for _, crate in pairs) for pairs in (building, holding))
    assert_same(db.execute("FROM reach").fetchall(), [(crate, built_by[crate], locked_by[crate]) for crate in index])


def test_requirement_lag(db, index):
    expected = []
    for crate, releases in index.items():
        for dependency, req in {need[:2] for need in newest(releases).needs if need[2] == "normal"}:
            offered = index.get(dependency, {})
            matches = [each.version for each in offered.values() if not each.yanked and admits(req, each.version)]
            picked = max(matches, key=key_of, default=None)
            behind = lag(index, dependency, picked) if picked else (None, None)
            expected.append((crate, dependency, req, picked, newest(offered).version if offered else None, *behind))
    assert sum(bool(row[5]) for row in expected) > 50
    assert_same(db.execute("FROM requirement_lag").fetchall(), expected)


def test_lockfile_lag(db, index, locked):
    lags = defaultdict(list)
    for root, crate, version, is_built in locked:
        if is_built:
            lags[root].append(lag(index, crate, version))
    expected = [
        (root, len(behind), sum(count > 0 for count, _ in behind), sum(days for _, days in behind) / 365.25)
        for root, behind in lags.items()
    ]
    assert lags.keys() == index.keys()
    assert sum(row[2] > 0 for row in expected) > 20
    assert_same(db.execute("FROM lockfile_lag").fetchall(), expected)


def test_registry_by_month(db, index):
    by_month, new = defaultdict(list), Counter()
    for releases in index.values():
        new[min(each.at for each in releases.values()).date().replace(day=1)] += 1
        for each in releases.values():
            by_month[each.at.date().replace(day=1)].append(each)
    months = [date(year, month, 1) for year in range(2014, max(by_month).year + 1) for month in range(1, 13)]
    expected = [
        (
            month,
            new[month],
            len(releases := by_month.get(month, [])),
            len({each.crate for each in releases}),
            statistics.median(len(each.needs) for each in releases) if releases else None,
            statistics.median(each.feature_count for each in releases) if releases else None,
        )
        for month in months
        if min(by_month) <= month <= max(by_month)
    ]
    assert len(expected) > 100
    assert db.execute("FROM registry_by_month").fetchall() == expected


def times_to_fix(index, crate, patched, affected, kinds):
    patches = [each for each in index[crate].values() if any(holds(span, each.version) for span in patched)]
    sure = [each for each in patches if each.is_stable or any(names_prerelease(span, each.version) for span in patched)]
    if not patches:
        return
    patched_at = min(each.at for each in sure or patches)

    @cache
    def admits_only_affected(req):
        admitted = {version for version in index[crate] if admits(req, version)}
        return bool(admitted) and admitted <= affected

    def is_stuck(release):
        return any(name == crate and kind in kinds and admits_only_affected(req) for name, req, kind in release.needs)

    for dependent in index.keys() - {crate}:
        releases = sorted(index[dependent].values(), key=lambda each: (each.at, each.key))
        before = [each for each in releases if each.at <= patched_at]
        if before and is_stuck(before[-1]):
            fix = next((each for each in releases[len(before) :] if not is_stuck(each)), None)
            yield (dependent, fix.version, fix.at, (fix.at - patched_at) / DAY) if fix else (dependent, *[None] * 3)


def test_time_to_fix(db, index, advisories):
    seen = Counter()
    for crate, found in advisories.items():
        for id, patched, affected in found:
            for kinds in (["normal", "build", "dev"], ["normal"]):
                expected = list(times_to_fix(index, crate, patched, affected, kinds))
                assert_same(db.execute("FROM time_to_fix(?, kinds := ?)", [id, kinds]).fetchall(), expected)
                seen.update(row[1] is None for row in expected)
    assert seen[False] > 20, seen
    assert seen[True] > 0, seen


def changes(advisories, before, after):
    """The rows of `upgrade_diff` for two sets of built packages."""
    for crate in {crate for crate, _ in before ^ after}:
        old, new = (
            {range_of(key_of(version)[0]): version for name, version in packages if name == crate}
            for packages in (before, after)
        )
        pairs = [(old.pop(shared), new.pop(shared)) for shared in old.keys() & new.keys()]
        if len(old) == len(new) == 1:
            pairs.append((*old.values(), *new.values()))
        else:
            pairs += [(version, None) for version in old.values()] + [(None, version) for version in new.values()]
        for pair in pairs:
            was, now = ({id for id, _, affected in advisories[crate] if version in affected} for version in pair)
            if pair[0] != pair[1]:
                change = "moved" if all(pair) else "removed" if pair[0] else "added"
                yield crate, change, *pair, sorted(was - now), sorted(now - was)


def built(db, crate, version, target=None):
    """The built packages of a release, or None if it has no exact lockfile."""
    query = "SELECT crate, version, status FROM resolve(?, ?, target := ?) WHERE is_built"
    rows = db.execute(query, [crate, version, target]).fetchall()
    return {row[:2] for row in rows} if rows[0][2] == "exact" else None


def upgrades(index, count):
    rng, crates = random.Random(1), sorted(index)
    with_choice = [crate for crate in crates if len(index[crate]) > 1 and len(newest(index[crate]).needs) > 3]
    return [(crate, *rng.sample(sorted(index[crate]), 2)) for crate in rng.choices(with_choice, k=count)]


@pytest.mark.parametrize("target", [None, "x86_64-unknown-linux-gnu"])
def test_upgrade_diff(db, index, advisories, target):
    query, seen = "FROM upgrade_diff(?, ?, ?, target := ?)", Counter()
    for crate, *versions in upgrades(index, 150):
        before, after = (built(db, crate, version, target) for version in versions)
        if before and after:
            expected = list(changes(advisories, before, after))
            assert_same(db.execute(query, [crate, *versions, target]).fetchall(), expected)
            seen.update(word for row in expected for word in (row[1], row[4] and "closed", row[5] and "opened") if word)
        else:
            seen["refused"] += 1
            with pytest.raises(duckdb.Error, match="cannot be resolved"):
                db.execute(query, [crate, *versions, target]).fetchall()
    assert seen.keys() == {"added", "removed", "moved", "closed", "opened", "refused"}


def test_upgrade_diff_in_plain_duckdb_is_the_same_or_an_error(db, data, index, advisories):
    answered = 0
    with duckdb.connect() as plain:
        plain.execute(f"ATTACH '{data}/warehouse.duckdb' AS crates (READ_ONLY); USE crates")
        for crate, *versions in upgrades(index, 25):
            before, after = (built(db, crate, version) for version in versions)
            try:
                rows = plain.execute("FROM upgrade_diff(?, ?, ?)", [crate, *versions]).fetchall()
            except duckdb.InvalidInputException as error:
                assert "no exact lockfile" in str(error) or not (before and after)
            else:
                answered += 1
                assert_same(rows, changes(advisories, before, after))
    assert answered > 5
