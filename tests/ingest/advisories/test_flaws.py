"""Which records are one flaw. A record is written as its id, with its aliases after a colon."""

import polars as pl
import pytest

from cratehouse.ingest.advisories.flaws import with_flaws
from cratehouse.parsing.advisory import database_of
from cratehouse.warehouse.schema.advisories import ADVISORY_RECORDS


def record(text, **fields):
    id, _, aliases = text.partition(":")
    plain = {"advisory": id, "crate": "a", "aliases": aliases.split(), "categories": [], "withdrawn": False}
    return plain | {"database": database_of(id)} | fields


def joined(*records):
    rows = [record(each) if isinstance(each, str) else each for each in records]
    return {
        (row["advisory"], row["crate"]): row
        for row in with_flaws(pl.DataFrame(rows, ADVISORY_RECORDS.columns)).to_dicts()
    }


@pytest.mark.parametrize("step", [1, -1], ids=["in order", "reversed"])
@pytest.mark.parametrize(
    ("records", "duplicates"),
    [
        (["RUSTSEC-1: CVE-1", "GHSA-a: CVE-1"], {"GHSA-a": "RUSTSEC-1"}),
        (["RUSTSEC-1: CVE-1", "GHSA-a: cve-1", "GHSA-b: CVE-1"], {"GHSA-a": "RUSTSEC-1", "GHSA-b": "RUSTSEC-1"}),
        (["RUSTSEC-1: GHSA-a", "GHSA-a: CVE-1", "OWN-1: CVE-1"], {"GHSA-a": "RUSTSEC-1", "OWN-1": "RUSTSEC-1"}),
        (["RUSTSEC-1: GHSA-a MAL-1", "GHSA-a", "MAL-1"], {"GHSA-a": "RUSTSEC-1", "MAL-1": "RUSTSEC-1"}),
        (["RUSTSEC-1: CVE-1 CVE-2", "GHSA-a: CVE-1 CVE-2"], {"GHSA-a": "RUSTSEC-1"}),
        (["RUSTSEC-1: CVE-1", "RUSTSEC-2: CVE-2", "GHSA-a: CVE-1 CVE-2"], {"GHSA-a": "RUSTSEC-1"}),
        (["RUSTSEC-1: CVE-1", "RUSTSEC-2: CVE-1 RUSTSEC-1"], {}),
        # One record has a flaw that the other lacks.
        (["RUSTSEC-1: CVE-1 CVE-2", "GHSA-a: CVE-1", "GHSA-b: CVE-2"], {}),
        (["RUSTSEC-1: CVE-1 CVE-2 GHSA-a", "GHSA-a"], {}),
        (["RUSTSEC-1: CVE-1", "GHSA-a: CVE-1 CVE-2"], {}),
        (["RUSTSEC-1: CVE-1 GHSA-a", "GHSA-a: CVE-2"], {}),
        (["RUSTSEC-1: GHSA-a GHSA-b", "GHSA-a", "GHSA-b"], {}),
        (["RUSTSEC-1: CVE-1", "GHSA-a: CVE-1", "GHSA-b: CVE-2 RUSTSEC-1"], {"GHSA-a": "RUSTSEC-1"}),
        (["RUSTSEC-1: CVE-1 CVE-2", "GHSA-a: CVE-1", "OWN-1: CVE-1"], {"OWN-1": "GHSA-a"}),
        # The only link is withdrawn, or about another crate or registry.
        (["RUSTSEC-1: X-1", "GHSA-a: X-2", record("GHSA-b: X-1 X-2", withdrawn=True)], {}),
        (["RUSTSEC-1: X-1", "GHSA-a: X-2", record("GHSA-b: X-1 X-2", crate="b")], {}),
        (["RUSTSEC-1: X-1", "GHSA-a: X-2", record("OWN-1: X-1 X-2", registry="elsewhere")], {}),
        ([record("RUSTSEC-1: CVE-1", withdrawn=True), "GHSA-a: CVE-1"], {}),
    ],
)
def test_only_duplicates_are_joined(records, duplicates, step):
    rows = joined(*records[::step]).values()
    assert {row["advisory"]: row["flaw"] for row in rows if row["advisory"] != row["flaw"]} == duplicates


LOW, CRITICAL_WORD = {"severity": "low", "score": 2.0}, {"severity": "critical"}


@pytest.mark.parametrize(
    ("records", "severity"),
    [
        ([record("RUSTSEC-1: CVE-1", **LOW), record("GHSA-a: CVE-1", **CRITICAL_WORD)], "low"),
        (["RUSTSEC-1: CVE-1", record("GHSA-a: CVE-1", **CRITICAL_WORD), record("OWN-1: CVE-1", **LOW)], "critical"),
        ([record("GHSA-a: CVE-1", **LOW), record("GHSA-b: CVE-1", **CRITICAL_WORD)], "critical"),
        (["RUSTSEC-1: CVE-1 CVE-2", record("GHSA-a: CVE-1", **LOW)], None),
        (["RUSTSEC-1: CVE-1", record("GHSA-a: CVE-1", crate="b", **LOW)], None),
    ],
)
def test_rustsecs_severity_decides_or_else_the_worst_of_the_same_flaw(records, severity):
    assert next(iter(joined(*records).values()))["severity"] == severity


def test_a_part_gains_no_id_of_another_part():
    rows = joined("RUSTSEC-1: CVE-1", "RUSTSEC-2: CVE-2", "GHSA-a: CVE-1 CVE-2 RUSTSEC-1 RUSTSEC-2")
    assert [rows[id, "a"]["aliases"] for id in ("RUSTSEC-1", "RUSTSEC-2")] == [["CVE-1", "GHSA-a"], ["CVE-2", "GHSA-a"]]
