"""A release shares the work on its features with the one before it only where nothing that matters differs."""

import polars as pl
import pytest

from cratehouse.normalize.duplicates import mark_winners
from cratehouse.normalize.tables import tabulate
from support import dep, lines, release, scan

LOG, FEATURES = dep("log", optional=True), {"a": ["log/std", "b"], "b": []}
VARIANTS = {
    "the same": ([LOG], {"features": FEATURES}),
    "another requirement": ([LOG | {"req": "^2"}], {"features": FEATURES}),
    "an invalid requirement": ([LOG | {"req": "two"}], {"features": FEATURES}),
    "not optional": ([dep("log")], {"features": FEATURES}),
    "another alias": ([LOG | {"name": "logs", "package": "log"}], {"features": FEATURES}),
    "one more dependency": ([LOG, dep("io", optional=True)], {"features": FEATURES}),
    "no dependency": ([], {"features": FEATURES}),
    "values in another order": ([LOG], {"features": FEATURES | {"a": ["b", "log/std"]}}),
    "another name": ([LOG], {"features": {"a": FEATURES["a"], "c": []}}),
    "from features2": ([LOG], {"features2": FEATURES, "v": 2}),
    "nothing": ([], {}),
}


def tables(*records):
    return [table.conform(rows) for table, rows in tabulate(mark_winners(scan(lines(*records))[0]))]


@pytest.mark.parametrize("variant", VARIANTS)
def test_neighbours_give_the_rows_that_they_give_alone(variant):
    order = [VARIANTS[name] for name in ("the same", variant, variant, "the same", "the same")]
    records = [release("app", f"1.0.{patch}", *deps, **fields) for patch, (deps, fields) in enumerate(order)]
    alone = [pl.concat(frames).rows() for frames in zip(*map(tables, records), strict=True)]
    assert [frame.rows() for frame in tables(*records)] == alone
