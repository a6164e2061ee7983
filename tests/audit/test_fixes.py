"""Each project is locked by the real Cargo before the fixes were published. Then Cargo runs the fix that we give."""

import shutil

import pytest

from advisory_support import advisory
from plan_support import locked_project, registry_then_and_now
from project_support import audit_json, findings, locked_packages, manifest, raise_requirements
from support import dep, needs_cargo, release, write_files

pytestmark = [needs_cargo, pytest.mark.slow]

_OPTIONAL = {"features": {"default": [], "clock": ["dep:old"]}}
BEFORE = [
    *(release(name) for name in ("weak", "old", "dead", "twice", "pulled", "late", "mixed")),
    release("relapse", "0.1.0"),
    release("wide", "1.0.0", dep("weak")),
    *(release(name, "1.0.0", dep("old")) for name in ("mover", "breaker", "breaker2", "stuck", "fresh")),
    release("dropper", "1.0.0", dep("dead")),
    release("above", "1.0.0", dep("stuck")),
    release("over", "1.0.0", dep("mover", "=1.0.0")),
    release("gated", "1.0.0", dep("old", optional=True), **_OPTIONAL),
    release("detour", "1.0.0", dep("old")),
    release("pair", "1.0.0", dep("half", "=1.0.0")),
    release("other", "1.0.0", dep("half", "=1.0.0")),
    release("half"),
    release("spare"),
]
AFTER = [
    *(each | {"yanked": each["name"] == "pulled"} for each in BEFORE),
    release("weak", "1.1.0", yanked=True),
    *(release("weak", version) for version in ("1.2.0", "1.3.0")),
    *(release("twice", version) for version in ("1.1.0", "1.2.0")),
    *(release("relapse", version) for version in ("0.2.0", "0.2.1", "0.2.2")),
    *(release("mixed", version) for version in ("1.1.0", "2.0.0")),
    release("pulled", "0.9.0"),
    release("pulled", "1.0.1"),
    release("late", "2.0.0"),
    release("old", "2.0.0"),
    release("spare", "1.1.0"),
    release("mover", "1.1.0", dep("old")),
    *(release("mover", version, dep("old", "^2")) for version in ("1.2.0", "1.3.0")),
    release("over", "1.1.0", dep("mover", "=1.2.0")),
    release("dropper", "1.1.0"),
    release("breaker", "2.0.0", dep("old")),
    *(release(name, version, dep("old", "^2")) for name in ("breaker", "breaker2") for version in ("3.0.0", "4.0.0")),
    release("stuck", "2.0.0", dep("old")),
    release("above", "2.0.0", dep("stuck", "^2")),
    release("gated", "1.1.0", dep("old", optional=True), **_OPTIONAL),
    release("gated", "1.2.0"),
    release("gated", "1.3.0", dep("old", "^2", optional=True), **_OPTIONAL),
    release("between", "1.0.0", dep("old")),
    release("detour", "2.0.0", dep("between")),
    release("detour", "3.0.0"),
    release("half", "1.1.0"),
    *(release(name, "1.1.0", dep("half", "=1.1.0")) for name in ("pair", "other")),
    release("fresh", "1.1.0", dep("added")),
    *(release("added", version) for version in ("1.0.0", "1.1.0")),
]
ADVISORIES = [
    advisory("WEAK", "weak", [">= 1.1.0"]),
    advisory("OLD", "old", [">= 2"]),
    advisory("DEAD", "dead", informational="unmaintained"),
    advisory("TWICE", "twice", [">= 1.1.0"]),
    advisory("SECOND", "twice", [">= 1.2.0"], ["< 1.1.0"]),
    advisory("MIXED", "mixed", [">= 1.1.0"]),
    advisory("MIXED-TOO", "mixed", [">= 2"], ["< 1.1.0"]),
    advisory("RELAPSE", "relapse", [">= 0.2.2"], ["= 0.2.0"]),
    advisory("LATE", "late", [">= 2"]),
    advisory("HALF", "half", [">= 1.1.0"]),
    advisory("ADDED", "added", [], ["< 1.1.0"]),
]


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    return registry_then_and_now(tmp_path_factory.mktemp("fixes"), BEFORE, AFTER, ADVISORIES)


def update(*steps):
    return " && ".join("cargo update -p {} --precise {}".format(*step.split()) for step in steps)


@pytest.mark.parametrize(
    ("dependencies", "kind", "summary"),
    [
        ('weak = "1"', "update", update("weak@1.0.0 1.2.0")),
        ('wide = "1"', "update", update("weak@1.0.0 1.2.0")),
        ('twice = "1"', "update", update("twice@1.0.0 1.2.0")),
        ('mixed = "1"', "update", update("mixed@1.0.0 1.1.0") + "  # mixed 1.1.0 has MIXED-TOO."),
        ('pulled = "1"', "update", update("pulled@1.0.0 1.0.1")),
        ('pulled = ">=0.9, <=1.0.0"', "manifest", "Raise pulled to 1.0.1 in Cargo.toml"),
        ('mover = "1"', "update", update("mover@1.0.0 1.2.0")),
        ('over = "1"', "update", update("over@1.0.0 1.1.0")),
        ('dropper = "1"', "update", update("dropper@1.0.0 1.1.0")),
        ('gated = { version = "1", features = ["clock"] }', "update", update("gated@1.0.0 1.3.0")),
        ('fresh = "1"', "update", update("fresh@1.0.0 1.1.0", "added@1.1.0 1.0.0")),
        ('pair = "1"\nother = "1"', "update", "cargo update -p other@1.0.0 -p pair@1.0.0"),
        ('late = "1"', "manifest", "Raise late to 2.0.0 in Cargo.toml"),
        ('weak = "=1.0.0"', "manifest", "Raise weak to 1.2.0 in Cargo.toml"),
        ('relapse = "0.1"', "manifest", "Raise relapse to 0.2.2 in Cargo.toml"),
        ('breaker = "1"', "manifest", "Raise breaker to 3.0.0 in Cargo.toml"),
        ('detour = "1"', "manifest", "Raise detour to 3.0.0 in Cargo.toml"),
        ('breaker = "1"\nbreaker2 = "1"', "manifest", "Raise breaker to 3.0.0 and breaker2 to 3.0.0 in Cargo.toml"),
        (
            'breaker = "1"\nmover = "1"',
            "manifest",
            "Raise breaker to 3.0.0 in Cargo.toml, then: cargo update --workspace && " + update("mover@1.0.0 1.2.0"),
        ),
    ],
)
def test_cargo_runs_the_fix_and_the_finding_is_gone(registry, tmp_path, dependencies, kind, summary):
    [found] = findings(audit_json(registry, locked_project(registry, tmp_path, dependencies)))
    fix = found["fix"]
    assert (fix["kind"], fix["summary"], fix["certain"]) == (kind, summary, True)
    raise_requirements(tmp_path, fix)
    for command in fix["commands"]:
        registry.cargo.run(tmp_path, *command)
    left = [each["advisory"] for each in findings(audit_json(registry, tmp_path))]
    assert left == (["MIXED-TOO"] if "mixed" in dependencies else [])
    assert ("spare", "1.0.0") in locked_packages(tmp_path)


@pytest.mark.parametrize(
    ("dependencies", "kind", "blocker"),
    [
        ('stuck = "1"', "blocked", "stuck"),
        ('above = "1"', "blocked", "stuck"),
        ('stuck = "1"\nmover = "1"\nbreaker = "1"', "blocked", "stuck"),
        ('dead = "1"', "none", None),
    ],
)
def test_without_a_fix_a_full_update_does_not_help_either(registry, tmp_path, dependencies, kind, blocker):
    [found] = findings(audit_json(registry, locked_project(registry, tmp_path, dependencies)))
    assert (found["fix"]["kind"], found["fix"]["blocker"], found["fix"]["commands"]) == (kind, blocker, [])
    registry.cargo.run(tmp_path, "cargo", "update")
    assert [each["advisory"] for each in findings(audit_json(registry, tmp_path))] == [found["advisory"]]


def test_a_search_that_we_gave_up_is_not_called_blocked(registry, tmp_path, monkeypatch):
    monkeypatch.setattr("cratehouse.resolution.engine.solver.STEP_LIMIT", 1)
    [found] = findings(audit_json(registry, locked_project(registry, tmp_path, 'mover = "1"')))
    assert (found["fix"]["kind"], "search was stopped" in found["fix"]["summary"]) == ("unknown", True)


def test_the_fixed_version_is_patched_and_clean(registry, tmp_path):
    report = audit_json(registry, locked_project(registry, tmp_path, 'relapse = "0.1"\ntwice = "1"'))
    assert [each["fixed_version"] for each in findings(report)] == ["0.2.2", "1.2.0"]


def test_without_a_manifest_the_features_are_told_from_the_lockfile(registry, tmp_path):
    folder = locked_project(registry, tmp_path / "whole", 'gated = { version = "1", features = ["clock"] }')
    [found] = findings(audit_json(registry, shutil.copy(folder / "Cargo.lock", tmp_path)))
    assert (found["fix"]["summary"], found["fix"]["certain"]) == (update("gated@1.0.0 1.3.0"), False)


def test_an_inherited_requirement_is_raised_where_it_is_written(registry, tmp_path):
    files = {
        "Cargo.toml": '[workspace]\nmembers = ["crates/*"]\nresolver = "2"\n[workspace.dependencies]\nlate = "1"\n',
        "crates/app/Cargo.toml": manifest('[dependencies]\ncore = { path = "../core" }', "app"),
        "crates/core/Cargo.toml": manifest("[dependencies]\nlate.workspace = true", "core"),
    }
    registry.cargo_then.run(write_files(tmp_path, files), "cargo", "generate-lockfile")
    [found] = findings(audit_json(registry, tmp_path))
    place = {"file": "Cargo.toml", "table": "workspace.dependencies"}
    assert found["fix"]["changes"] == [{"package": "core", "dependency": "late", "version": "2.0.0"} | place]
    assert (found["fix"]["dependency"], found["fix"]["version"]) == ("late", "2.0.0")


def test_a_library_without_a_lockfile_is_solved(registry, tmp_path):
    body = '[dependencies]\nweak = "1"\ntool = { git = "https://git.example/tool" }\n[dev-dependencies]\nlate = "1"'
    report = audit_json(registry, write_files(tmp_path, {"Cargo.toml": manifest(body)}))
    assert [(each["advisory"], each["scope"], each["fix"]["kind"]) for each in findings(report)] == [
        ("LATE", "dev", "manifest")
    ]
    assert report["projects"][0]["locked"] is False
    assert "tool" in [each["crate"] for each in report["not_checked"]]
    assert not (tmp_path / "Cargo.lock").exists()


def test_many_projects_get_the_fixes_that_each_gets_alone(registry, tmp_path, monkeypatch):
    needs = [
        *('mover = "1"', 'over = "1"', 'gated = "1"\nold = "1"', 'gated = { version = "1", features = ["clock"] }'),
        *('breaker = "1"\nmover = "1"', 'detour = "1"', 'above = "1"', 'fresh = "1"', 'weak = "=1.0.0"', 'weak = "1"'),
    ]
    folders = [locked_project(registry, tmp_path / f"project-{number}", each) for number, each in enumerate(needs)]
    alone = {folder.name: findings(audit_json(registry, folder)) for folder in folders}
    assert all(alone.values())
    # Beyond this number of crates, they are loaded in another way.
    for module in ("reading", "loader"):
        monkeypatch.setattr(f"cratehouse.resolution.store.{module}.MOST_NAMES_LISTED", 1)
    together = findings(audit_json(registry, *folders))
    assert {name: [each for each in together if each["project"] == name] for name in alone} == alone
