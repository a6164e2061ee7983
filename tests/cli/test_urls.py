"""Whatever takes a path refuses a URL that it cannot open, and leaves no folder such as `s3:` behind."""

import inspect
import re
from pathlib import Path

import duckdb
import pytest
import typer

import cratehouse
from cratehouse import CratehouseError
from cratehouse.builder.options import BuildOptions, check
from cratehouse.cli import app
from cratehouse.flows import run_build
from support import in_process, write_files

URL = "s3://me:s3cret@wh/data.duckdb"
NO_STORE = URL.replace("s3:", "hdfs:")
# The arguments without which a command stops before it looks at its paths.
REQUIRED = {"folder": ["out"], "file": ["out.duckdb"], "output": ["-o", "out.html"], "release": ["serde"]}


def path_parameters(command=None, words=()):
    """The command line that gives `URL` to each parameter whose type or help says that it takes a path."""
    command = command or typer.main.get_command(app)
    for name, below in getattr(command, "commands", {}).items():
        yield from path_parameters(below, (*words, name))
    declared = inspect.signature(command.callback).parameters if words and command.callback else {}
    for each in (each for each in command.params if each.name in declared):
        if "pathlib" in str(declared[each.name]) or re.search("PATH|DIR|FILE|SOURCE", each.metavar or ""):
            others = [word for one in command.params if one.required and one is not each for word in REQUIRED[one.name]]
            flag = [each.opts[0]] if each.opts[0].startswith("-") else []
            value = f"https://127.0.0.1/={URL}" if flag == ["--registry"] else URL
            value = NO_STORE if flag == ["--data"] else value
            yield pytest.param([*words, *others, *flag, value], id=" ".join([*words, each.opts[0]]))


@pytest.fixture(autouse=True)
def nothing_is_written(tmp_path, monkeypatch):
    (here := tmp_path / "here").mkdir()
    monkeypatch.chdir(here)
    yield
    assert list(here.iterdir()) == []


def test_the_list_of_parameters_is_whole():
    known = {"build sources", "serve --models", "sql --output", "export index --lockfile", "audit paths", "fix --data"}
    assert known <= {each.id for each in path_parameters()}


@pytest.mark.parametrize("arguments", list(path_parameters()))
def test_each_path_of_each_command(arguments):
    done = in_process(*arguments)
    scheme = "hdfs" if NO_STORE in arguments else "s3"
    said = " ".join(done.stderr.replace("│", " ").split())
    assert (done.returncode, f"cannot open {scheme}://wh/data.duckdb" in said, "s3cret" in said) == (2, True, False)


@pytest.mark.parametrize("command", [["build", "sample", "--direct"], ["serve"], ["status"], ["sql", "SELECT 1"]])
def test_the_variable(monkeypatch, command):
    monkeypatch.setenv("CRATEHOUSE_DATA", "hdfs://wh/data")
    done = in_process(*command)
    assert (done.returncode, "CRATEHOUSE_DATA cannot open hdfs://wh/data" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    "data", ["hdfs://wh/data", Path("hdfs://wh/data"), "ssh://localhost/data", "me@localhost:data"]
)
def test_the_python_interface(data):
    for call in (
        cratehouse.connect,
        lambda data: cratehouse.attach(duckdb.connect(), data),
        lambda data: run_build(BuildOptions(["sample"], data)),
    ):
        with pytest.raises(CratehouseError, match=r"cannot open .*Give a path on this machine, or a URL .* s3://"):
            call(data)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (URL, "takes no password and no query"),
        ("s3://wh/data?token=s3cret", "takes no password and no query"),
        (Path("s3://wh/data"), "lacks a slash"),
        ("s3://", "Write it like s3://NAME/PREFIX"),
        ("s3://wh/../data", "Write it like s3://NAME/PREFIX"),
        ("file://data", "Write it like file:///PATH"),
    ],
)
def test_a_wrong_url_of_a_store(data, message):
    for call in (cratehouse.connect, lambda data: run_build(BuildOptions(["sample"], data))):
        with pytest.raises(CratehouseError, match=message) as raised:
            call(data)
        assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["build", "sample", "--data", "https://127.0.0.1/crates"], "cannot open https://127.0.0.1/crates"),
        (["build", "sample", "--data", ""], "--data is empty"),
        (["build", "sample", "--http-url", "https://me:s3cret@127.0.0.1/"], "takes no password"),
        (["build", "sample", "--http-url", "s3://wh/data"], "starts with https://"),
        (["copy", "data", "https://127.0.0.1/crates"], "TO cannot open"),
        (["copy", NO_STORE, "data"], "FROM cannot open"),
    ],
)
def test_a_place_that_cannot_be_written_or_shared(arguments, message):
    done = in_process(*arguments)
    assert (done.returncode, message in done.stderr, "s3cret" in done.stderr) == (2, True, False)


@pytest.mark.parametrize("name", ["sources", "advisories", "dump", "models", "projects"])
def test_a_build_that_no_command_has_checked(tmp_path, name):
    value = "az://wh/input" if name in ("dump", "models") else [Path("az://wh/input")]
    with pytest.raises(CratehouseError, match="cannot open az://wh/input"):
        run_build(BuildOptions(data=tmp_path / "data", **{name: value}))


@pytest.mark.parametrize(
    ("name", "opened", "refused"),
    [
        ("sources", "sparse+https://127.0.0.1/", "gs://wh/index"),
        ("advisories", "git@localhost:advisories", "sparse+https://127.0.0.1/"),
        ("projects", "ssh://localhost/app", Path("ssh://localhost/app")),
        ("dump", "https://127.0.0.1/dump.tar.gz", "ssh://localhost/dump.tar.gz"),
        ("models", "/srv/s3:/models", "https://127.0.0.1/models"),
    ],
)
def test_each_option_takes_what_its_reader_opens(name, opened, refused):
    check(name, opened)
    with pytest.raises(CratehouseError):
        check(name, refused)


def test_git_opens_a_scheme_for_which_a_helper_is_installed(tmp_path, monkeypatch):
    (write_files(tmp_path, {"git-remote-s3": ""}) / "git-remote-s3").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    check("projects", ["s3://wh/app"])
    with pytest.raises(CratehouseError):
        check("models", "s3://wh/app")
