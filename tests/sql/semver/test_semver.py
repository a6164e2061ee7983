import csv
import random

import pyarrow as pa
import pytest

from cratehouse import connect
from support import ROOT

FIXTURES = ROOT / "tests" / "fixtures"


def test_every_case_of_the_semver_crate(sample):
    with (FIXTURES / "req_cases.tsv").open(encoding="utf-8", newline="") as file:
        cases = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    with connect(sample.data) as db:
        db.register("cases", pa.Table.from_pylist(cases))
        wrong = db.execute(
            "FROM cases WHERE semver_matches(req, version) IS DISTINCT FROM try_cast(matches AS BOOLEAN)"
        ).fetchall()
    assert len(cases) == 4500
    assert wrong == []


def test_keys_sort_as_the_semver_crate_does(sample):
    ordered = (FIXTURES / "version_order.txt").read_text().split()
    shuffled = random.Random(1).sample(ordered, len(ordered))
    assert sample.column("SELECT v FROM unnest(?) AS t(v) ORDER BY semver_key(v)", [shuffled]) == ordered


@pytest.mark.parametrize(
    ("req", "version", "expected"),
    [
        ("^1.2, >=1.2.3-alpha", "1.2.3-beta", True),
        ("~1.2, >=1.2.3-alpha", "1.2.3-beta", False),
        ("=1.2.3", "1.2.3+build-1", True),
        ("^18446744073709551615", "18446744073709551615.1.0", True),
        (",".join([">=1"] * 32), "1.0.0", True),
        (",".join([">=1"] * 33), "1.0.0", None),
        ("^1\n", "1.0.0", None),
        ("^1", "1.0.0\n", None),
        (None, "1.0.0", None),
        ("*", None, None),
    ],
)
def test_edges(sample, req, version, expected):
    assert sample.value("SELECT semver_matches(?, ?)", [req, version]) is expected


def precedence(numbers, prerelease):
    """The order of semver.org, written independently of the macros."""
    identifiers = [(0, int(each), "") if each.isdigit() else (1, 0, each) for each in prerelease]
    return numbers, not prerelease, identifiers


def random_version(rng):
    numbers = tuple(rng.choice([0, 0, 1, 2, 9, 10, 2**64 - 1]) for _ in range(3))
    prerelease = [
        rng.choice(["0", "9", "10", str(10**30), "a", "a-", "A", "-", "0a"]) for _ in range(rng.choice([0, 0, 1, 2]))
    ]
    return ".".join(map(str, numbers)) + ("-" + ".".join(prerelease) if prerelease else ""), precedence(
        numbers, prerelease
    )


def test_random_comparators_agree_with_a_plain_model(sample):
    rng = random.Random(2)
    cases = []
    for _ in range(5000):
        (bound, low), (version, order) = random_version(rng), random_version(rng)
        if rng.random() < 0.5:
            version, order = bound.partition("-")[0] + "-a", precedence(low[0], ["a"])
        fixed = next((place for place, number in enumerate(low[0], 1) if number), 3)
        accepts = {
            "=": order == low,
            ">": order > low,
            ">=": order >= low,
            "<": order < low,
            "<=": order <= low,
            "~": order >= low and order[0][:2] == low[0][:2],
            "^": order >= low and order[0][:fixed] == low[0][:fixed],
        }
        allowed = order[1] or (order[0] == low[0] and not low[1])
        cases += [
            {"req": op + bound, "version": version, "expected": holds and allowed, "bound": bound, "less": order < low}
            for op, holds in accepts.items()
        ]
    with connect(sample.data) as db:
        db.register("cases", pa.Table.from_pylist(cases))
        assert db.execute("FROM cases WHERE semver_matches(req, version) IS DISTINCT FROM expected").fetchall() == []
        assert (
            db.execute("FROM cases WHERE (semver_key(version) < semver_key(bound)) IS DISTINCT FROM less").fetchall()
            == []
        )
