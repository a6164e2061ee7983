"""`cratehouse resolve`, compared with what the real Cargo prints and writes."""

import json

import pytest
from typer.testing import CliRunner

from cargo_project import CargoProject
from cratehouse import CratehouseError
from cratehouse.cli import app
from support import Warehouse, cli, dep, needs_cargo, release

pytestmark = pytest.mark.slow

LINUX, WINDOWS = "x86_64-unknown-linux-gnu", "x86_64-pc-windows-msvc"


def dated(*arguments, year=2020, **fields):
    return release(*arguments, pubtime=f"{year}-01-01T00:00:00Z", **fields)


RELEASES = [
    dated(
        "app",
        "1.0.0",
        dep("core", features=["fast"], default_features=False),
        dep("old", "^0.9", package="core"),
        dep("older", "^0.10", package="core", optional=True),
        dep("codec", optional=True),
        dep("Win", target="cfg(windows)"),
        dep("console", target="cfg(windows)", optional=True),
        dep("tool", kind="build"),
        dep("only-on-windows", kind="build", target="cfg(windows)"),
        dep("tester", kind="dev"),
        features={
            "default": ["weak", "console/colour"],
            "weak": ["codec?/zip"],
            "all": ["dep:codec", "dep:older"],
        },
    ),
    dated("core", "0.9.0"),
    dated("core", "0.10.0+meta"),
    dated("core", "1.0.0", dep("leaf"), features={"default": ["std"], "std": [], "fast": [], "win": []}),
    dated(
        "codec",
        "1.0.0",
        dep("core", default_features=False),
        dep("leaf", optional=True),
        features={"zip": ["dep:leaf"]},
    ),
    dated("Win", "1.0.0", dep("core", default_features=False, features=["win"])),
    dated("console", "1.0.0", features={"colour": []}),
    dated("tool", "1.0.0", dep("core"), dep("unix", target="cfg(unix)")),
    dated("leaf", "1.0.0"),
    dated("leaf", "1.1.0", year=2024, rust_version="1.80"),
    *map(dated, ["only-on-windows", "tester", "unix"]),
    dated("broken", "1.0.0", dep("core", "^7")),
]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return Warehouse(tmp_path_factory.mktemp("resolve") / "data").load(*RELEASES)


@pytest.fixture
def resolve(built):
    return lambda *arguments: CliRunner().invoke(
        app, ["resolve", "--data", str(built.data), *arguments], catch_exceptions=False
    )


def packages(done):
    return {f"{each['crate']} {each['version']}": each for each in json.loads(done.stdout)["packages"]}


def test_the_tree(resolve):
    assert resolve("app").stdout.splitlines() == [
        "app v1.0.0",
        "├── Win v1.0.0",
        "│   └── core v1.0.0",
        "│       └── leaf v1.1.0",
        "├── codec v1.0.0",
        "│   ├── core v1.0.0 (*)",
        "│   └── leaf v1.1.0",
        "├── console v1.0.0",
        "├── core v0.9.0",
        "└── core v1.0.0 (*)",
        "[build-dependencies]",
        "├── only-on-windows v1.0.0",
        "└── tool v1.0.0",
        "    ├── core v1.0.0 (*)",
        "    └── unix v1.0.0",
    ]


def test_why(resolve):
    assert (
        resolve("app", "--why", "unix").stdout
        == "unix v1.0.0\n└── tool v1.0.0\n    [build-dependencies]\n    └── app v1.0.0\n"
    )
    assert resolve("app", "--why", "core").stdout.startswith("core v0.9.0\n└── app v1.0.0\n\ncore v1.0.0\n")
    narrowed = packages(resolve("app", "--why", "core@0.9.0", "--format", "json"))
    assert {name: each["dependencies"] for name, each in narrowed.items()} == {
        "app 1.0.0": ["core 0.9.0"],
        "core 0.9.0": [],
    }


def test_json(resolve):
    assert json.loads(resolve("core@1.0.0", "-F", "fast, win", "--no-default-features", "--format", "json").stdout) == {
        "status": "exact",
        "reason": None,
        "reason_code": None,
        "packages": [
            {
                "crate": "core",
                "version": "1.0.0",
                "depth": 0,
                "features": ["fast", "win"],
                "dependencies": ["leaf 1.1.0"],
            },
            {"crate": "leaf", "version": "1.1.0", "depth": 1, "features": [], "dependencies": []},
        ],
    }


@pytest.mark.parametrize("options", [["--as-of", "2023-01-01"], ["--rust-version", "1.70"]])
def test_a_date_or_a_rust_version_chooses_an_older_release(resolve, options):
    assert resolve("core", *options).stdout == "core v1.0.0\n└── leaf v1.0.0\n"


def test_a_build_keeps_the_host_apart(resolve):
    build = packages(resolve("app", "--target", LINUX, "--host", WINDOWS, "--format", "json"))
    assert {name: each["scope"] for name, each in build.items()} == {
        "app 1.0.0": "normal",
        "core 0.9.0": "normal",
        "core 1.0.0": "normal",
        "only-on-windows 1.0.0": "build",
        "tool 1.0.0": "build",
        "leaf 1.1.0": "normal",
    }
    assert (build["core 1.0.0"]["features"], build["core 1.0.0"]["build_features"]) == (["fast"], ["default", "std"])


@needs_cargo
@pytest.mark.parametrize("features", [[], ["all"]])
@pytest.mark.parametrize("target", [LINUX, WINDOWS])
def test_a_build_is_drawn_as_cargo_tree_draws_it(resolve, tmp_path, target, features):
    project = CargoProject.on_stubs(tmp_path, RELEASES).depending_on("app", "1.0.0", features)
    tree = project.cargo("tree", "--target", target, "--format", "{p} {f}", "--charset", "utf8")
    expected = [
        " ".join(filter(None, [line[4:].removesuffix("(*)").rstrip(), "(*)" * line.endswith("(*)")]))
        for line in tree.splitlines()[1:]
    ]
    assert resolve("app", "--target", target, "--features", ",".join(features)).stdout.splitlines() == expected


@needs_cargo
@pytest.mark.parametrize("rust_version", [None, "1.40", "1.41", "1.52", "1.53", "1.82", "1.83"])
def test_the_lockfile_is_cargos_byte_for_byte(built, resolve, tmp_path, rust_version):
    project = CargoProject(tmp_path, built.data.with_name("data-index")).depending_on(
        "app", "1.0.0", ["all"], rust_version
    )
    ours = resolve(
        "app", "-F", "all", "--format", "lock", *["--rust-version", rust_version] * bool(rust_version)
    ).stdout
    project.cargo("generate-lockfile")
    assert ours == project.lockfile.read_text()
    project.cargo("update", "--workspace", "--locked")


@needs_cargo
def test_the_lockfile_of_a_package_named_like_its_dependency(built, resolve, tmp_path):
    project = CargoProject(tmp_path, built.data.with_name("data-index")).depending_on("core", "1.0.0", own="leaf@1.1.0")
    project.cargo("generate-lockfile")
    assert resolve("core", "--format", "lock", "--package", "leaf@1.1.0").stdout == project.lockfile.read_text()


def test_no_solution_exits_1_with_the_reason(built):
    done = cli("resolve", "broken", "--format", "json", "--data", built.data)
    assert (done.returncode, json.loads(done.stdout)["status"], "^7" in done.stderr) == (1, "unresolvable", True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["broken", "--format", "lock"], "no lockfile for `broken`"),
        (["nothing"], "no crate named `nothing`"),
        (["app@2.0.0"], "no version `2.0.0`"),
        (["app", "-F", "nothing"], "no feature `nothing`"),
        (["app", "--target", "linux"], "tier 1"),
        (["app", "--why", "tester"], "lockfile does not hold `tester`"),
        (["app", "--why", "core@2.0.0"], "It holds 0.9.0, 1.0.0"),
        (["app", "--why", "Win", "--target", LINUX], "build does not hold `Win`"),
    ],
)
def test_refusal(resolve, arguments, message):
    with pytest.raises(CratehouseError, match=message):
        resolve(*arguments)


@pytest.mark.parametrize(
    "arguments", [["app@"], ["app", "--host", LINUX], ["app", "--format", "lock", "--target", LINUX]]
)
def test_wrong_usage(resolve, arguments):
    assert resolve(*arguments).exit_code == 2
