import pytest

from advisory_support import advisory, write_advisories
from cratehouse.builder.summary import PartlyFailed
from cratehouse.common.crates_io import INDEX
from cratehouse.common.errors import CratehouseError
from cratehouse.common.index_layout import CRATES_IO_DOWNLOADS
from project_support import manifest, package, project, write_project
from registry_server import Registry
from support import Warehouse, dep, release, write_files, write_index

pytestmark = pytest.mark.slow

PUBLIC = [
    release("app", "1.0.0", dep("lib", "=1.0.0")),
    release("app", "1.1.0", dep("lib", "^1.1", features=["fast"])),
    release("app", "2.0.0"),
    release("lib"),
    release("lib", "1.1.0", dep("helper", optional=True), features={"fast": ["helper"]}),
    release("helper"),
    release("log", yanked=True),
    release("other"),
]
BOTH_OPTIONS = "with --crate, or give --projects"


@pytest.fixture
def mirror():
    with Registry() as registry:
        yield registry.hold(*PUBLIC)


@pytest.fixture
def private():
    with Registry() as registry:
        yield registry.hold(release("billing"), release("log", "9.0.0", cksum="9" * 64))


@pytest.fixture
def mine(tmp_path):
    return tmp_path / "mine"


def crates(warehouse):
    return set(warehouse.column("SELECT crate FROM crates"))


def registries(warehouse):
    return warehouse.column("SELECT registry FROM registries")


def name_of(registry):
    return registry.url.removeprefix("http://").rstrip("/")


def write_mixed(folder, private):
    """A lockfile with one package each from a private registry, crates.io, git and a path."""
    packages = [
        project("billing", "log", "forked", "local"),
        package("billing", source=private.source),
        package("log"),
        package("forked", source="git+https://git.example.invalid/forked#" + "a" * 40, checksum=None),
        package("local", source=None),
    ]
    return write_files(folder, {"Cargo.lock": "".join(packages)})


@pytest.mark.parametrize("state", ["locked", "stale", "not locked"])
def test_findings_fixes_and_plans_equal_those_from_the_whole_index(mirror, warehouse, mine, tmp_path, state):
    wants = {"locked": 'app = "1"\nlog = "1"', "stale": 'app = "1"\n[dev-dependencies]\nother = "1"'}
    files = {"Cargo.toml": manifest("[dependencies]\n" + wants.get(state, 'app = "=1.0.0"'))}
    if state != "not locked":
        files["Cargo.lock"] = project("app", "log") + package("app", "1.0.0", "lib") + package("lib") + package("log")
    advisories = write_advisories(tmp_path / "advisories", advisory("RUSTSEC-2099-0001", "lib", [">= 1.1.0"]))
    options = {"projects": [write_files(mine, files)], "advisories": advisories}
    whole = Warehouse(tmp_path / "whole").build(write_index(tmp_path / "index", PUBLIC), **options)
    warehouse.build(mirror.source, **options)
    for rows in ("SELECT * EXCLUDE first_seen_at FROM project_findings", "FROM project_plans", "FROM project_packages"):
        assert warehouse.rows(rows) == whole.rows(rows)
    fix = warehouse.value("SELECT fix.kind FROM project_findings WHERE crate = 'lib'")
    assert fix == ("manifest" if state == "not locked" else "update")
    extra = {"locked": {"log"}, "stale": {"log", "other"}}.get(state, set())
    assert mirror.crates_asked() == {"app", "lib", "helper"} | extra
    assert warehouse.build().value("SELECT count(*) FROM events") == 0
    assert not warehouse.summary.published


def test_named_crates_count_too_and_a_bare_build_follows_the_lockfile(mirror, warehouse, mine):
    warehouse.build(mirror.source, crates=["other"], projects=[write_project(mine, "log 1.0.0")])
    assert crates(warehouse) == {"other", "log"}
    write_project(mine, "log 1.0.0", "lib 1.0.0")
    assert crates(warehouse.build()) == {"other", "log", "lib", "helper"}
    assert warehouse.events() == []


def test_only_the_dependencies_on_its_own_registry_are_sent_from_a_manifest(mirror, private, warehouse, mine):
    body = f"""
        [dependencies]
        log = "1"
        renamed = {{ package = "other", version = "1" }}
        helper = {{ version = "1", registry = "crates-io" }}
        billing = {{ version = "1", registry = "company" }}
        ledger = {{ version = "1", registry = "not-configured" }}
        forked = {{ git = "{mirror.url}" }}
        local = {{ path = "local", version = "0.1" }}
        patched = "0.1"
        [patch.crates-io]
        patched = {{ path = "patched" }}
    """
    files = {"Cargo.toml": manifest(body), "Cargo.lock": project()}
    files |= {f"{name}/Cargo.toml": manifest(name=name) for name in ("local", "patched")}
    files[".cargo/config.toml"] = f'[registries.company]\nindex = "{private.source}"'
    options = {"projects": [write_files(mine, files)], "registries": [f"crates.io={mirror.source}"]}
    warehouse.build(mirror.source, private.source, **options)
    assert (mirror.crates_asked(), private.crates_asked()) == ({"log", "other", "helper"}, {"billing"})


@pytest.mark.parametrize("known_by", ["--registry", "its downloads"])
def test_each_locked_name_goes_to_its_own_registry(mirror, private, warehouse, mine, known_by):
    private.hold(release("billing"), release("billing", "1.1.0", dep("other", registry=INDEX)), release("log"))
    declared = [f"crates.io={mirror.source}"] if known_by == "--registry" else None
    if not declared:
        mirror.config["dl"] = CRATES_IO_DOWNLOADS
    warehouse.build(private.source, mirror.source, projects=[write_mixed(mine, private)], registries=declared)
    assert (mirror.crates_asked(), private.crates_asked()) == ({"log", "other"}, {"billing"})
    assert warehouse.rows("SELECT crate, kind FROM project_findings") == [("log", "yanked")]


def test_a_mirror_alone_gets_no_private_name(mirror, private, warehouse, mine):
    warehouse.build(mirror.source, projects=[write_mixed(mine, private)])
    assert mirror.crates_asked() == {"log"}
    assert registries(warehouse) == ["crates.io"]


def test_a_private_registry_alone_is_not_taken_for_a_mirror(private, warehouse, mine, caplog):
    warehouse.build(private.source, projects=[write_mixed(mine, private)])
    assert f"--registry crates.io={private.source}" in caplog.text
    assert registries(warehouse) == [name_of(private)]
    assert warehouse.rows("FROM project_findings") == []

    (mine / "Cargo.lock").write_text("<<<<<<<")
    with pytest.raises(PartlyFailed):
        warehouse.build()
    assert registries(warehouse) == [name_of(private)]
    write_project(mine, "log 1.0.0")
    assert registries(warehouse.build()) == [name_of(private)]
    assert private.crates_asked() == {"billing"}


@pytest.mark.parametrize(
    "namesake", [release("log", cksum="9" * 64), release("log", "1.0.0", dep("app", registry=INDEX, kind="dev"))]
)
def test_a_namesake_shows_that_a_registry_is_no_mirror(private, warehouse, mine, namesake):
    private.hold(release("billing", cksum="8" * 64), namesake)
    projects = [write_project(mine, "log 1.0.0")]
    with pytest.raises(CratehouseError, match=f"{BOTH_OPTIONS}.*--registry crates.io="):
        warehouse.build(private.source, projects=projects)
    warehouse.build(private.source, projects=projects, crates=["billing"])
    private.requests.clear()
    assert crates(warehouse.build()) == private.crates_asked() == {"billing"}
    assert registries(warehouse) == [name_of(private)]


def test_a_registry_that_is_declared_as_itself_is_never_asked_for_a_crate_of_crates_io(private, warehouse, mine):
    options = {"projects": [write_project(mine, "log 1.0.0")], "registries": [f"{private.source}={private.source}"]}
    warehouse.build(private.source, crates=["billing"], **options)
    assert private.crates_asked() == {"billing"}


def test_a_project_that_is_unreadable_or_shrinks_loses_no_crate(mirror, warehouse, mine):
    many = [f"many{number}" for number in range(120)]
    mirror.hold(*PUBLIC, release("big", "1.0.0", *map(dep, many)), *map(release, many))
    warehouse.build(mirror.source, projects=[write_project(mine, "big 1.0.0", "log 1.0.0")], crates=["other"])
    everything = {"big", "log", "other", *many}

    mine.rename(away := mine.with_name("away"))
    for allow_shrink in (False, True):
        with pytest.raises(PartlyFailed):
            warehouse.build(allow_shrink=allow_shrink)
        assert crates(warehouse) == everything
    write_project(away.rename(mine), "log 1.0.0")
    assert crates(warehouse.build()) == everything
    assert warehouse.column("SELECT event FROM project_events WHERE crate = 'log'") == ["opened"]

    with pytest.raises(CratehouseError, match="--allow-shrink"):
        warehouse.build(forget=["projects"])
    assert crates(warehouse.build(allow_shrink=True)) == {"log", "other"}
    assert crates(warehouse.build(forget=["projects"])) == {"other"}
    assert warehouse.events() == []


def test_a_locked_crate_that_the_registry_deletes_is_a_finding(mirror, warehouse, mine):
    warehouse.build(mirror.source, projects=[write_project(mine, "other 1.0.0", "helper 1.0.0")])
    mirror.hold(release("helper"))
    assert warehouse.build().rows("SELECT crate, kind FROM project_findings") == [("other", "deleted")]


def test_projects_that_need_nothing_from_the_registry_are_an_error(mirror, warehouse, mine):
    with pytest.raises(CratehouseError, match=f"{BOTH_OPTIONS}.*mine does not exist"):
        warehouse.build(mirror.source, projects=[mine])
    with pytest.raises(CratehouseError, match=BOTH_OPTIONS):
        warehouse.build(mirror.source, projects=[write_project(mine)])
    assert not mirror.requests
