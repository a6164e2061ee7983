"""Fixes and plans that Cargo accepts, and that would still mislead."""

import shlex
import shutil
from functools import partial

import pytest

from advisory_support import advisory, write_advisories
from cratehouse.common import shipped
from cratehouse.resolution.engine.solver import Solver
from plan_support import check_plans, fix_json, locked_project, registry_then_and_now
from project_support import Cargo, audit_json, built_case, findings, write_project
from support import dep, in_process, needs_cargo, release, write_files

pytestmark = [needs_cargo, pytest.mark.slow]

PARTS = [f"part{number}" for number in range(12)]
BEFORE = [
    *map(release, ("spare", "weak", "late", "dead", "tls", "macros", "big", "pinned", "shaky")),
    *(release(name, "1.0.1") for name in ("pulled", "pinned")),
    release("pulled"),
    release("split", "0.1.0"),
    release("split"),
    release("web", "1.0.0", dep("dead")),
    release("frame", "1.0.0", dep("macros", "=1.0.0")),
    release("holder", "1.0.0", dep("pulled", "^1.0.1")),
    release("middle", "1.0.0", dep("dead")),
    release("top", "1.0.0", dep("middle")),
    release("ancient", "1.0.0", dep("split", "^0.1")),
]
AFTER = [
    *(each | {"yanked": each["vers"] == "1.0.1"} for each in BEFORE),
    *(release(name, "1.1.0") for name in ("weak", "split", "macros")),
    release("macros", "1.2.0"),
    release("late", "2.0.0"),
    release("web", "1.1.0", dep("tls")),
    release("web", "1.2.0", dep("wrapper")),
    release("wrapper", "1.0.0", dep("tls")),
    release("web", "2.0.0"),
    *(release("frame", version, dep("macros", f"={version}")) for version in ("1.1.0", "1.2.0")),
    release("middle", "2.0.0"),
    release("big", "1.1.0", *map(dep, PARTS)),
    *(
        release(part, version, rust_version=rust)
        for part in PARTS
        for version, rust in (("1.0.0", "1.50"), ("1.1.0", "1.80"))
    ),
    release("shaky", "2.0.0"),
]
ADVISORIES = [
    *(advisory(name.upper(), name, [">= 1.1.0"]) for name in ("frame", "big", "split")),
    advisory("WEAK", "weak", [">= 1.1.0"], aliases=["CVE-2099-1"]),
    advisory("LATE", "late", [">= 2"]),
    advisory("DEAD", "dead", informational="unmaintained"),
    advisory("SHAKY", "shaky", [">= 2", ">= 1.0.3, < 2"]),
]


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    return registry_then_and_now(tmp_path_factory.mktemp("wrong"), BEFORE, AFTER, ADVISORIES)


@pytest.fixture
def uses(registry, tmp_path):
    return partial(locked_project, registry, tmp_path / "app")


def confirmed_plan(registry, folder, *options):
    [plan], wrong = check_plans(registry, registry.cargo.attempt, [folder], folder.with_name("copies"), *options)
    assert wrong == []
    return plan


def case(name, folder):
    warehouse = built_case(name, folder)
    warehouse.cargo = Cargo(folder / "home", folder / "index")
    return warehouse, folder / "project"


def raises(plan):
    return [(each["dependency"], each["to"], each["breaking"]) for each in plan["manifest_changes"]]


def only_fix(warehouse, folder):
    [found] = findings(audit_json(warehouse, folder))
    return found["fix"]


def text_of(registry, folder, *options):
    return in_process("fix", folder, *options, "--data", registry.data).stdout


def test_a_raise_that_closes_nothing_is_left_out(tmp_path):
    warehouse, project = case("needless-raise", tmp_path)
    assert only_fix(warehouse, project)["summary"] == "Raise twig to 2.0.0 in Cargo.toml"
    plan = confirmed_plan(warehouse, project, "--manifests")
    assert (raises(plan), plan["remains"]) == ([("twig", "2.0.0", True)], [])


def test_a_direct_dependency_that_would_be_held_twice_is_named(tmp_path):
    warehouse, project = case("raise-splits-shared-crate", tmp_path)
    note = "The project would hold its direct dependency gauge twice: 1.0.0 and 2.0.0."
    assert only_fix(warehouse, project)["summary"].endswith(note)
    assert confirmed_plan(warehouse, project, "--manifests")["notes"] == [note]


def test_one_crate_is_never_given_two_names(tmp_path):
    warehouse, project = case("one-crate-two-names", tmp_path)
    [plan] = fix_json(warehouse, project, "--manifests", "--write")
    [fix] = [each["fix"] for each in plan["remains"]]
    assert (plan["written"], fix["kind"], fix["blocker"]) == (False, "blocked", "app")
    assert fix["summary"].endswith("So `leaf_old` must go.")
    for package in tmp_path.glob("*.crate"):
        shutil.copy(package, tmp_path / "home")
    warehouse.cargo.run(project, "cargo", "metadata", "--locked", "--format-version=1")


def test_a_backport_that_the_warehouse_lacks_is_named(tmp_path):
    fix = only_fix(*case("backport-missing", tmp_path))
    assert (fix["kind"], fix["certain"], "names leaf 1.0.1, which the warehouse lacks" in fix["summary"]) == (
        "none",
        False,
        True,
    )


def test_a_missing_backport_is_named_beside_a_raise(registry, uses):
    summary = only_fix(registry, uses('shaky = "1"'))["summary"]
    assert summary.startswith("Raise shaky to 2.0.0 in Cargo.toml  # The advisory names shaky 1.0.3")


def test_blocked_names_the_projects_own_feature(tmp_path):
    fix = only_fix(*case("blocked-names-wrong-party", tmp_path))
    summary = "twig 2.0.0 lacks the feature `fast`, which app 0.1.0 asks for in its feature `quick`."
    assert (fix["kind"], fix["blocker"], fix["summary"]) == ("blocked", "app", summary)


def test_a_later_release_of_a_parent_is_a_way_out_even_if_the_project_cannot_take_it(registry, uses):
    fix = only_fix(registry, uses('top = "1"'))
    assert (fix["kind"], fix["summary"]) == (
        "blocked",
        "top 1.0.0 requires middle ^1, and no later release of it lets go.",
    )


@pytest.mark.parametrize(
    ("dependency", "kind", "blocker", "words"),
    [
        ('pulled = "1"', "update", None, "This is a downgrade of pulled 1.0.1 to 1.0.0."),
        ('pinned = "1.0.1"', "blocked", "mine", "requires pinned 1.0.1. pinned 1.0.0 is free of it, as a downgrade."),
        ('holder = "1"', "blocked", "holder", "pulled 1.0.0 is free of it, as a downgrade."),
    ],
)
def test_a_lower_release_is_named_when_the_highest_is_yanked(registry, uses, dependency, kind, blocker, words):
    fix = only_fix(registry, uses(dependency))
    assert (fix["kind"], fix["blocker"], fix["summary"].endswith(words)) == (kind, blocker, True), fix


def test_a_raise_takes_along_the_pin_of_its_sibling_and_breaking_raises_stand_apart(registry, uses):
    folder = uses('frame = "=1.0.0"\nmacros = "=1.0.0"\nlate = "1"')
    for format in ("table", "markdown"):
        compatible, _, breaking = (
            text_of(registry, folder, "--manifests", "--format", format).lower().partition("breaking raises")
        )
        assert (
            "macros" in compatible.partition("compatible raises")[2],
            "late" in breaking.splitlines()[1:5][-1 if format == "markdown" else 0],
        ) == (True, True)
    expected = [("frame", "=1.1.0", False), ("late", "2.0.0", True), ("macros", "=1.1.0", False)]
    assert sorted(raises(confirmed_plan(registry, folder, "--manifests"))) == expected


@pytest.mark.parametrize(
    ("bans", "summary"),
    [
        ("", "cargo update -p web@1.0.0 --precise 1.1.0"),
        ('deny = ["tls@2.0.0", "dead"]', "cargo update -p web@1.0.0 --precise 1.1.0"),
        ('deny = [{ crate = "tls", deny-multiple-versions = true }]', "cargo update -p web@1.0.0 --precise 1.1.0"),
        ('deny = [{ crate = "tls", wrappers = ["web"] }]', "cargo update -p web@1.0.0 --precise 1.1.0"),
        ('deny = [{ crate = "tls", wrappers = ["wrapper"] }]', "cargo update -p web@1.0.0 --precise 1.2.0"),
        ('deny = ["tls"]', "Raise web to 2.0.0 in Cargo.toml"),
        ('deny = [{ name = "tls", version = "<2", reason = "We use another." }]', "Raise web to 2.0.0 in Cargo.toml"),
        ('allow = ["web", "spare", "dead"]', "Raise web to 2.0.0 in Cargo.toml"),
        ('deny = ["tls", "web:>=2"]', "The way out would do harm: deny.toml bans tls 1.0.0."),
    ],
)
def test_no_fix_brings_in_a_banned_crate(registry, uses, bans, summary):
    folder = write_files(uses('web = "1"'), {"deny.toml": f"[bans]\n{bans}"})
    assert only_fix(registry, folder)["summary"] == summary
    assert bool(fix_json(registry, folder)[0]["commands"]) == summary.startswith("cargo")


def test_an_advisory_that_remains_for_another_copy_is_not_called_closed(registry, uses):
    folder = uses('split = "1"\nancient = "1"')
    for format in ("table", "markdown"):
        text = text_of(registry, folder, "--format", format)
        assert ("Closes" in text, "closes 1 of 2" in text, "The plan does rid split 1" in text) == (False, True, True)
    plan = confirmed_plan(registry, folder)
    assert [[each["version"] for each in plan[key]] for key in ("closes", "closes_in_part", "remains")] == [
        [],
        ["1.0.0"],
        ["0.1.0"],
    ]


def test_an_old_rust_costs_one_setting_and_no_command_for_each_package(registry, uses):
    plan = confirmed_plan(registry, uses('big = "1"', "1.60"))
    setting = ["--config", 'resolver.incompatible-rust-versions="fallback"']
    assert plan["commands"] == [["cargo", "update", "-p", "big@1.0.0", "--precise", "1.1.0", *setting]]
    assert ({each["to"] for each in plan["changes"] if each["crate"] in PARTS}, plan["notes"]) == ({"1.0.0"}, [])


def test_a_command_in_the_tables_can_be_pasted_into_a_shell(registry, uses, warehouse):
    folder = uses('big = "1"', "1.60")
    warehouse.build(registry.data.with_name("data-index"), advisories=registry.data.with_name("db"), projects=[folder])
    for query in (
        "SELECT change FROM project_changes",
        f"SELECT commands[1] FROM ({shipped.query('report/projects/plans').rstrip().rstrip(';')})",
    ):
        assert [shlex.split(warehouse.value(query))] == only_fix(registry, folder)["commands"]
    words = ["it's", "$HOME", "", "a b", "plain@1.0.0+x"]
    assert warehouse.value("SELECT internal.shell_line(?)", [words]) == shlex.join(words)


@pytest.mark.parametrize(
    ("names", "closed"),
    [(["weak"], ["WEAK"]), (["cve-2099-1"], ["WEAK"]), (["LATE", "Split"], ["LATE", "SPLIT"]), (["typo"], [])],
)
def test_only_plans_for_one_advisory_or_crate(registry, uses, names, closed):
    folder, options = uses('weak = "1"\nlate = "1"\nsplit = "1"'), [f"--only={name}" for name in names]
    text = text_of(registry, folder, "--manifests", *options)
    assert (text.count("Left out by --only"), "matches no open finding" in text) == (3 - len(closed), not closed)
    plan = confirmed_plan(registry, folder, "--manifests", *options)
    assert ([each["advisory"] for each in plan["closes"]], len(plan["changes"])) == (closed, len(closed))


@pytest.fixture
def solves(monkeypatch):
    """Counts the solver's calls."""
    calls, real = [], Solver.solve
    monkeypatch.setattr(Solver, "solve", lambda *given, **named: calls.append(1) or real(*given, **named))
    return calls


@pytest.mark.parametrize(
    ("dependency", "most"),
    [
        ('weak = "1"', 2),
        ('late = "1"', 3),
        ('big = "1"', 3),
        ('dead = "1"', 3),
        ('top = "1"', 6),
        ('frame = "=1.0.0"\nmacros = "=1.0.0"', 6),
    ],
)
def test_a_finding_takes_few_solves(registry, uses, solves, dependency, most):
    only_fix(registry, uses(dependency, "1.60"))
    # One more tells whether the lockfile is stale.
    assert 1 < len(solves) <= 1 + most


def test_ten_times_the_packages_take_ten_times_the_solves(warehouse, tmp_path, solves):
    names = [f"crate{number}" for number in range(400)]
    advisories = write_advisories(
        tmp_path / "db", *(advisory(name.upper(), name, [">= 1.0.1"]) for name in names[::20])
    )
    warehouse.load(*(release(name, version) for name in names for version in ("1.0.0", "1.0.1")), advisories=advisories)
    for count in (40, 400):
        solves.clear()
        [plan] = fix_json(warehouse, write_project(tmp_path / str(count), *(f"{name} 1.0.0" for name in names[:count])))
        # Each fix is a search and a replay. The plan is one search, and a replay of each of its commands.
        assert (len(plan["closes"]), len(solves) <= 2 + 3 * len(plan["closes"])) == (count // 20, True)
