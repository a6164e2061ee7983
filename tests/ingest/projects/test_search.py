import pytest

from cratehouse.ingest.projects.search import projects_at_all
from project_support import manifest, project
from support import write_files

LOCK = project()


def found(folder, files, below=""):
    return {each.name: each for each in projects_at_all([write_files(folder / "top", files) / below])}


def test_a_project_is_a_lockfile_or_a_manifest_that_belongs_to_none(tmp_path):
    projects = found(
        tmp_path,
        {
            "Cargo.lock": LOCK,
            "Cargo.toml": '[workspace]\nmembers = ["crates/*"]\nexclude = ["crates/apart"]',
            "crates/a/Cargo.toml": manifest('[dependencies]\nb = { path = "../../b" }', "a"),
            "b/Cargo.toml": manifest(name="b"),
            "crates/apart/Cargo.toml": manifest(name="apart"),
            "crates/apart/fuzz/Cargo.lock": LOCK,
            "target/package/x/Cargo.lock": LOCK,
            "vendor/x/Cargo.lock": LOCK,
            "vendor/x/.cargo-checksum.json": "{}",
            ".git/Cargo.lock": LOCK,
        },
    )
    assert {name: bool(each.lockfile) for name, each in projects.items()} == {
        "top": True,
        "crates/apart": False,
        "crates/apart/fuzz": True,
    }
    assert [each.name for each in projects["top"].workspace.members] == ["a", "b"]


def test_a_member_inherits_from_its_workspace(tmp_path):
    shared = '{ package = "real", version = "2", default-features = false, features = ["a"] }'
    files = {
        "Cargo.toml": f'[workspace]\nmembers = ["m"]\nresolver = "3"\npackage.rust-version = "1.70"\n'
        f"dependencies.alias = {shared}",
        "m/Cargo.toml": '[package]\nname = "m"\nrust-version.workspace = true\n'
        "[target.'cfg(unix)'.dev-dependencies]\nalias = {\n workspace = true,\n features = ['b'],\n}",
    }
    workspace = found(tmp_path, files, "m")["m"].workspace
    [each] = workspace.members[0].declarations
    assert (each.crate, each.alias, each.req, each.kind, each.target) == ("real", "alias", "2", "dev", "cfg(unix)")
    assert (each.features, each.default_features, workspace.rust_version) == (("a", "b"), False, "1.70")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "neither a [package] nor a [workspace]"),
        (manifest("[dependencies"), "line 7"),
        (manifest("[dependencies]\nlog = 1"), "in the dependency `log`"),
        (manifest("[dependencies]\nlog = {}"), "`log` has no version"),
        (manifest("[dependencies]\nlog.workspace = true"), "which no workspace gives"),
        (b"#" * (33 << 20), "longer than 32 MiB"),
    ],
    ids=range(6),
)
def test_a_broken_manifest_is_named_with_its_cause(tmp_path, text, cause):
    error = found(tmp_path, {"Cargo.toml": text})["top"].error
    assert ("top/Cargo.toml" in error, cause in error) == (True, True)


def test_a_folder_without_a_project_is_an_error(tmp_path):
    assert "holds no Cargo.lock" in found(tmp_path, {"README": ""})["top"].error
