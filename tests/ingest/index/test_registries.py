"""Several registries in one warehouse."""

import os
import random
import shutil
import subprocess
import tomllib

import pytest

from advisory_support import advisory, write_advisories
from cratehouse import CratehouseError
from cratehouse.common.crates_io import INDEX
from cratehouse.common.registries import registry_at
from cratehouse.ingest.index import planning
from manual_dump import write_dump
from registry_server import Registry
from support import ROOT, GitRegistry, Warehouse, cli, dep, in_process, needs_cargo, release, write_files, write_index

pytestmark = pytest.mark.slow

CASE = ROOT / "tests/fixtures/cases/two-registries"
URL, PRIVATE = "sparse+https://registry.example/index/", "registry.example/index"
LOCKED = "SELECT crate || ' ' || version FROM lockfiles WHERE root = ? ORDER BY ALL"


def public(name, req="^1", **fields):
    return dep(name, req, registry=INDEX, **fields)


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    data = tmp_path_factory.mktemp("two") / "data"
    options = ("--advisories", "advisories", "--registry", f"{URL}=private", "--data", data)
    done = cli("build", "--direct", "private", "public", *options, cwd=CASE)
    assert f"{CASE}/private was taken for {PRIVATE}.\n{CASE}/public was taken for crates.io." in done.stdout, (
        done.stderr
    )
    return Warehouse(data)


@pytest.mark.parametrize(
    ("url", "registry"),
    [
        (INDEX, "crates.io"),
        (f"registry+{INDEX}.git/", "crates.io"),
        ("sparse+https://index.crates.io/", "crates.io"),
        ("sparse+https://me:secret@Registry.Example:8443/index/?token=1", "registry.example:8443/index"),
        ("git@registry.example:team/index.git", "registry.example/team/index"),
        ("ssh://git@registry.example/team/index", "registry.example/team/index"),
        ("sparse+http://[::1]:8000/", "[::1]:8000"),
        (f"{INDEX}-fork", "github.com/rust-lang/crates.io-index-fork"),
    ],
)
def test_a_registry_is_known_by_any_spelling_of_its_address(url, registry):
    assert registry_at(url) == registry


def test_a_dependency_resolves_in_the_registry_that_it_names(case):
    assert case.value("SELECT status FROM resolutions WHERE crate = 'billing'") == "exact"
    assert case.column(LOCKED, ["billing"]) == ["billing 1.0.0", "clock 1.0.0", "ledger 1.2.0", "rates 2.0.0"]
    assert case.column("SELECT crate || ' ' || version FROM resolve('billing') ORDER BY ALL") == case.column(
        LOCKED, ["billing"]
    )
    assert case.column("SELECT crate FROM dependents('clock')") == ["billing"]
    assert case.rows("FROM dependents('crates.io/ledger')") == []


def test_namesakes_never_mix(case):
    assert case.rows("FROM registries") == [(PRIVATE, URL, False, 3), ("crates.io", INDEX, True, 2)]
    assert case.rows("FROM shared_names") == [
        ("ledger", [PRIVATE, "crates.io"], ["ledger", "crates.io/ledger"], ["1.2.0", "1.9.0"])
    ]
    assert case.rows(
        "SELECT registry, index_path, crate_file FROM versions WHERE crate = 'crates.io/ledger' LIMIT 1"
    ) == [("crates.io", "le/dg/ledger", "ledger-1.0.0.crate")]
    assert case.rows("SELECT root, advisory FROM exposure") == [("billing", "RUSTSEC-2099-0001")]
    assert case.column("SELECT crate FROM affected_versions ORDER BY 1") == ["clock", "crates.io/ledger"]


def test_a_private_source_is_recognised_by_its_lines_and_gets_no_advisory(warehouse):
    warehouse.build(CASE / "private", advisories=CASE / "advisories")
    assert warehouse.rows("SELECT url, is_crates_io FROM registries") == [(None, False)]
    assert warehouse.rows("FROM affected_versions") == []
    assert warehouse.value("SELECT status FROM resolutions WHERE crate = 'billing'") == "approximate"


def test_a_proxied_release_is_affected_and_the_dump_describes_only_crates_io(warehouse, tmp_path):
    proxied = release("time", "0.1.45", cksum="1" * 64)
    private = write_index(tmp_path / "private", [proxied, release("time", "0.3.36", cksum="2" * 64)])
    official = write_index(tmp_path / "public", [proxied, release("time", "0.3.36")])
    advisories = write_advisories(tmp_path / "advisories", advisory("RUSTSEC-2099-0001", "time"))
    dump = write_dump(tmp_path / "dump.tar.gz")
    warehouse.build(private, official, advisories=advisories, dump=dump, registries=[f"{URL}={private}"])
    assert warehouse.column("SELECT crate || ' ' || version FROM affected_versions") == [
        "crates.io/time 0.1.45",
        "crates.io/time 0.3.36",
        "time 0.1.45",
    ]
    assert warehouse.column("SELECT DISTINCT crate FROM versions WHERE published_at IS NOT NULL") == ["crates.io/time"]
    assert warehouse.column("SELECT crate FROM crates JOIN crate_metadata USING (crate)") == ["crates.io/time"]


def test_a_wrong_declaration_is_named(warehouse):
    with pytest.raises(CratehouseError, match="not among the sources"):
        warehouse.build(CASE / "public", registries=[f"{URL}={CASE / 'private'}"])
    assert in_process("build", "--registry", "private", "--data", warehouse.data).returncode == 2


def test_a_refresh_equals_a_rebuild_as_namesakes_come_and_go(warehouse, tmp_path, monkeypatch):
    monkeypatch.setattr(planning, "PARTITION_SIZE", 300)
    private, app = GitRegistry(tmp_path / "private"), release("app", "1.0.0", dep("log"), public("zip"))
    official = [release("log", "1.5.0"), release("zip", "1.0.0", dep("log"), dep("absent", optional=True))]
    sources = (private.path, write_index(tmp_path / "public", official))
    advisories = write_advisories(tmp_path / "advisories", advisory("RUSTSEC-2099-0001", "log"))
    options = {"advisories": advisories, "registries": [f"{URL}={private.path}"]}
    private.commit(app)
    warehouse.build(*sources, **options)
    assert warehouse.value("SELECT status FROM resolutions WHERE crate = 'app'") == "unresolvable"
    for number, records in enumerate([[app, release("log")], [app, release("log"), release("absent")], [app]]):
        private.commit(*records)
        assert warehouse.build().tables() == Warehouse(tmp_path / str(number)).build(*sources, **options).tables()
        if number == 0:
            assert warehouse.column(LOCKED, ["app"]) == ["app 1.0.0", "crates.io/log 1.5.0", "log 1.0.0", "zip 1.0.0"]
    assert warehouse.events() == [
        "published log 1.0.0",
        "published absent 1.0.0",
        "deleted absent 1.0.0",
        f"deleted {PRIVATE}/log 1.0.0",
    ]


def test_declaring_a_registry_later_is_no_event(warehouse, tmp_path):
    one, two = write_index(tmp_path / "one", [release("a")]), write_index(tmp_path / "two", [release("a")])
    assert warehouse.build(one, two).releases() == ["a 1.0.0"]
    assert warehouse.build(registries=[f"{URL}={one}"]).releases() == ["a 1.0.0", "crates.io/a 1.0.0"]
    shutil.rmtree(warehouse.data / "parquet/current/_internal/records")
    assert warehouse.build().events() == []


def test_a_crawl_follows_a_local_private_registry_into_a_mirror(warehouse):
    with Registry() as mirror:
        mirror.hold(release("clock"), release("unused"))
        warehouse.build(
            CASE / "private", mirror.source, registries=[f"{URL}={CASE}/private", f"crates.io={mirror.source}"]
        )
        assert mirror.crates_asked() == {"clock"}
    assert "clock 1.0.0" in warehouse.column(LOCKED, ["billing"])


def random_releases(draw, names, others):
    """`others` pairs each name that a release may depend on with its `registry`. Names only depend on later ones."""
    for name in names:
        for version in draw.sample(["1.0.0", "1.1.0", "1.2.0", "2.0.0"], 3):
            later = [each for each in others if each[0] > name]
            deps = [
                dep(f"alias{number}", draw.choice(["^1", "^1", "*", "<1.2", ">=1.1"]), package=other, registry=registry)
                for number, (other, registry) in enumerate(draw.sample(later, min(len(later), draw.randint(0, 3))))
            ]
            yield release(name, version, *deps, cksum=draw.randbytes(32).hex())


def cargos_lockfile(folder, mirror, private, crate):
    """Each package with its registry, or None where Cargo fails."""
    config = f"""
        registries.private.index = "{private.source}"
        source.crates-io.replace-with = "mirror"
        source.mirror.registry = "{mirror.source}"
    """
    manifest = f"""
        package = {{ name = "probe", version = "0.0.0", edition = "2021" }}
        dependencies.{crate[0]} = {{ version = "={crate[1]}", registry = "private" }}
    """
    write_files(folder, {"home/config.toml": config, "Cargo.toml": manifest, "src/lib.rs": ""})
    environment = os.environ | {"CARGO_HOME": str(folder / "home"), "no_proxy": "127.0.0.1"}
    done = subprocess.run(["cargo", "generate-lockfile"], cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        assert "failed to select a version" in done.stderr or "no matching package" in done.stderr, done.stderr
        return None
    packages = tomllib.loads((folder / "Cargo.lock").read_text())["package"]
    return {(registry_at(each["source"]), each["name"], each["version"]) for each in packages if "source" in each}


@needs_cargo
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_two_registries_on_loopback_give_cargos_lockfiles(warehouse, tmp_path, seed):
    draw, names = random.Random(seed), [f"crate{letter}" for letter in "abcdefghijkl"]
    ours, theirs = sorted(draw.sample(names, 9)), sorted(draw.sample(names, 9))
    with Registry() as mirror, Registry() as private:
        mirror.hold(*random_releases(draw, theirs, [(name, None) for name in theirs]))
        own = [(name, draw.choice([None, private.source])) for name in [*ours, names[-1]]]
        private.hold(*random_releases(draw, ours, [*own, *((name, INDEX) for name in theirs)]))
        sources = draw.sample([private.source, mirror.source], 2)
        warehouse.build(*sources, crates=ours[:6], registries=[f"crates.io={mirror.source}"])
        found = warehouse.rows(
            """SELECT string_split(root, '/')[-1], root_version, status,
                list((locked.registry, string_split(locked.crate, '/')[-1], locked.version))
            FROM lockfiles
            JOIN versions AS locked USING (crate, version)
            JOIN resolutions ON resolutions.crate = root
            WHERE root IN (SELECT crate FROM crates WHERE registry <> 'crates.io')
            GROUP BY ALL"""
        )
        assert len(found) >= 6
        assert any(len({registry for registry, *_ in packages}) == 2 for *_, packages in found)
        for *root, status, packages in found:
            expected = cargos_lockfile(tmp_path / "cargo", mirror, private, root)
            assert (status, set(packages) if expected else None) == ("exact" if expected else "unresolvable", expected)
