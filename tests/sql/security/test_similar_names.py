import pytest

from cratehouse.common.database import open_database
from cratehouse.models.sql_files import create_macros

DEPENDENTS = {"serde_json": 500, "rand": 200, "rend": 40, "rare": 2, "rarer": 0}
SLIPS = ["Serde-jsan", "serde_jsno", "serde_json5", "serdejson"]
TWO_SLIPS = ["serde_sjno", "erde_jsons", "serde_js"]


@pytest.fixture(scope="module")
def db():
    with open_database() as db:
        db.execute("CREATE TABLE crates (crate TEXT, dependent_count INTEGER, first_published_at TIMESTAMP)")
        crates = DEPENDENTS | dict.fromkeys(SLIPS + TWO_SLIPS, 0)
        db.executemany("INSERT INTO crates VALUES (?, ?, NULL)", list(crates.items()))
        yield create_macros(db, "index/plain_name.sql", "security/canonical_name.sql", "security/similar_names.sql")


@pytest.mark.parametrize(
    ("arguments", "pairs"),
    [
        ("", [("serde_json", slip) for slip in SLIPS]),
        ("'serdejson'", [("serde_json", "serdejson")]),
        ("name := 'rare'", [("rare", "rarer")]),
        ("'rand'", []),
    ],
)
def test_pairs_are_one_slip_apart_and_far_apart_in_use(db, arguments, pairs):
    assert db.sql(f"SELECT crate, similar_crate FROM similar_names({arguments})").fetchall() == pairs
