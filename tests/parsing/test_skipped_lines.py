"""Every key of a line and of a dependency, absent, null, empty and of another type. The real Cargo is the judge."""

import pytest

from cargo_oracle import cargo_lock
from cratehouse.parsing.record import Dependency, Record
from support import ROOT, Warehouse, dep, lines, release, sidecar, write_files, write_index

ABSENT = "(absent)"
VALUES = [ABSENT, None, "", [], {}, False, 0, 1.5, "x", ["x"], [None], {"x": None}]
DEPENDENCY_KEYS = [*Dependency.__struct_fields__, "public", "artifact", "bindep_target", "lib", "unknown"]
TIMES = [
    "2025-01-01T00:00:00Z", "2025-01-01T00:00:00z", "2025-01-01t00:00:00Z", "2025-01-01 00:00:00Z",
    "2025-01-01T00:00:00.5Z", "2025-01-01T00:00:00+00:00", "2025-01-01T00:00:00", "2016-12-31T23:59:60Z",
    "2025-01-01T24:00:00Z", "0001-01-01T00:00:00Z", "9999-12-30T22:00:00Z", "9999-12-30T22:00:01Z",
]  # fmt: skip
REGISTRIES = [
    "https://example.invalid/index", "sparse+https://example.invalid/", "ssh://git@example.invalid/index", "file:///a",
    "example.invalid/index", "git@example.invalid:index", "a:b", "a:/b", "https://", "https://a b/", "https://a:99999/",
]  # fmt: skip
ARTIFACTS = [["bin"], ["bin:a", "bin:b"], ["cdylib", "staticlib"], ["bin", "bin:a"], ["bin", "bin"], ["lib"], "bin"]


def of_dependency(**fields):
    """Cargo reads a dev-dependency and does not follow it, so it may name any crate in any registry."""
    return {"deps": [without_absent(dep("leaf", kind="dev") | fields)]}


def without_absent(fields):
    return {key: value for key, value in fields.items() if value != ABSENT}


CHANGES = [
    *({key: value} for key in [*Record.__struct_fields__, "unknown"] for value in VALUES),
    *(of_dependency(**{key: value}) for key in DEPENDENCY_KEYS for value in VALUES),
    *({"pubtime": time} for time in TIMES),
    *(of_dependency(registry=registry) for registry in REGISTRIES),
    *(of_dependency(artifact=artifact) for artifact in ARTIFACTS),
    *(of_dependency(artifact=["bin"], bindep_target=target) for target in ("", " ", "target", "a-b-c", "a.json")),
    of_dependency(kind="normal", public=True),
]
# Cargo crashes on these, so it cannot be asked about them together with the others.
CRASHING = [of_dependency(name=""), of_dependency(package=""), of_dependency(public=True)]
CASES = {f"case{number}": change for number, change in enumerate(CHANGES) if change not in CRASHING}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    """Each case is a crate with a plain release 1.0.0 and a changed 1.1.0."""
    cases = CASES | {f"crashing{number}": change for number, change in enumerate(CRASHING)}
    roots = [release("root", "1.0.0", *map(dep, CASES)), release("others", "1.0.0", *map(dep, cases.keys() - CASES))]
    folder = write_index(tmp_path_factory.mktemp("skipped") / "index", [release("leaf"), *roots, *map(release, cases)])
    for name, change in cases.items():
        [file] = folder.glob(f"c?/??/{name}")
        file.write_bytes(lines(release(name), without_absent(release(name, "1.1.0") | change)))
    return folder


@pytest.fixture(scope="module")
def built(index):
    return Warehouse(index.with_name("data")).build(index)


@pytest.mark.slow
def test_a_line_is_a_candidate_exactly_where_cargo_takes_it(index, built):
    cargos = cargo_lock(index, "root", "1.0.0")
    ours = built.column("SELECT crate || ' ' || version FROM lockfiles WHERE root = 'root'")
    assert [change for name, change in CASES.items() if (f"{name} 1.1.0" in ours) != (f"{name} 1.1.0" in cargos)] == []
    assert set(ours) == set(cargos)
    assert {title.split()[1] for title in cargos} == {"1.0.0", "1.1.0"}


@pytest.mark.slow
def test_a_line_that_crashes_cargo_is_no_candidate(built):
    assert built.column("SELECT version FROM lockfiles WHERE root = 'others' AND depth = 1") == ["1.0.0"] * 3


def test_skipped_lines_load_with_a_reason_and_so_do_their_sidecars(warehouse, tmp_path):
    copies = {"a": release("whole", pubtime=None, features2=None), "b": release("partial", deps=None)}
    sidecars = write_files(tmp_path / "sidecars", {name: sidecar(record) for name, record in copies.items()})
    warehouse.build(ROOT / "tests/fixtures/cases/refused-lines", sidecars)
    assert warehouse.rows("SELECT DISTINCT version, status FROM resolve('root')") == [("1.0.0", "exact")]
    assert warehouse.rows("FROM rejects") == []
    reasons = dict(warehouse.rows("SELECT crate, invalid_reason FROM versions WHERE invalid_reason IS NOT NULL"))
    causes = {
        "no-checksum": "`cksum`",
        "null-deps": "$.deps",
        "null-features": "$.features",
        "null-optional": "$.deps[0].optional",
        "partial": "$.deps",
        "time-offset": "pubtime",
    }
    assert reasons.keys() == causes.keys()
    assert all(cause in reasons[crate] for crate, cause in causes.items())
