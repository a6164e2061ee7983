"""`fix --write` changes all of a project's files or none, and only their content."""

import errno
import os
import shutil
import signal
import subprocess
import sys

import pytest

from cratehouse.audit.fixes.fixer import Fixer
from cratehouse.exporting import project_files
from project_support import built_case
from support import in_process

pytestmark = pytest.mark.slow

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    return built_case("fix-half-written", tmp_path_factory.mktemp("writing"))


@pytest.fixture
def app(registry, tmp_path):
    return shutil.copytree(registry.data.with_name("project"), tmp_path / "app")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def fix(registry, app, *options):
    return in_process("fix", app, "--manifests", "--write", *options, "--data", registry.data)


@pytest.mark.parametrize("format", ["table", "json", "markdown"])
def test_each_written_file_is_named(registry, app, format):
    before, done = contents(app), fix(registry, app, "--format", format)
    assert [name for name, content in sorted(contents(app).items()) if content != before[name]] == [
        "Cargo.lock",
        "Cargo.toml",
    ]
    assert all(
        f"app/{name}" in done.stdout.partition("written_files" if format == "json" else "Wrote")[2] for name in before
    )


@pytest.mark.parametrize(("call", "count"), [("fsync", 4), ("replace", 2)])
def test_a_full_disk_at_any_step_changes_nothing(registry, app, monkeypatch, call, count):
    before, real = contents(app), getattr(os, call)
    for failing in range(1, count + 1):
        calls = []

        def full(*arguments, calls=calls, failing=failing):
            calls.append(arguments)
            if len(calls) == failing:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return real(*arguments)

        monkeypatch.setattr(os, call, full)
        done = fix(registry, app)
        assert (done.returncode, "The disk is full" in done.stderr, contents(app)) == (2, True, before), failing


SIGNALLED = """
import os, sys
from cratehouse.__main__ import main
number, name, calls = int(sys.argv.pop(1)), sys.argv.pop(1), []
real = getattr(os, name)
def signalled(*arguments):
    real(*arguments)
    calls.append(name)
    if len(calls) == 1:
        os.kill(os.getpid(), number)
setattr(os, name, signalled)
main()
"""


@pytest.mark.parametrize(
    ("number", "call"), [(signal.SIGTERM, "fsync"), (signal.SIGINT, "replace"), (signal.SIGHUP, "replace")]
)
def test_a_signal_waits_until_all_files_are_written(registry, app, tmp_path, number, call):
    whole = shutil.copytree(app, tmp_path / "whole")
    fix(registry, whole)
    arguments = [int(number), call, "fix", app, "--manifests", "--write", "--data", registry.data]
    done = subprocess.run([sys.executable, "-c", SIGNALLED, *map(str, arguments)], capture_output=True, text=True)
    assert (done.returncode in (128 + number, -number), contents(app)) == (True, contents(whole)), done.stderr
    assert number == signal.SIGHUP or done.stderr.count("Wrote ") == 2


@needs_root
def test_files_keep_their_owner_and_mode(registry, app, tmp_path):
    page = tmp_path / "page.html"
    page.touch()
    files = [app / "Cargo.toml", app / "Cargo.lock", page]
    for file in files:
        os.chown(file, 1234, 4321)
        file.chmod(0o640)
    assert fix(registry, app).returncode == in_process("report", "-o", page, "--data", registry.data).returncode == 0
    assert {(each.st_uid, each.st_gid, each.st_mode & 0o777) for each in map(os.stat, files)} == {(1234, 4321, 0o640)}


def test_a_file_that_would_lose_its_owner_is_refused(registry, app, monkeypatch):
    before = contents(app)
    monkeypatch.setattr(project_files.os, "geteuid", lambda: os.getuid() + 1)
    done = fix(registry, app)
    assert (done.returncode, "would lose its owner" in done.stderr, contents(app)) == (2, True, before)


@pytest.mark.parametrize("name", ["Cargo.toml", "Cargo.lock"])
def test_a_read_only_file_is_refused(registry, app, name):
    before = contents(app)
    (app / name).chmod(0o444)
    done = fix(registry, app)
    assert (done.returncode, name in done.stderr, "read-only" in done.stderr, contents(app)) == (2, True, True, before)


@pytest.mark.parametrize("when", ["during the search", "while the drafts are written"])
@pytest.mark.parametrize("name", ["Cargo.toml", "Cargo.lock"])
def test_a_file_that_changed_since_it_was_read_is_refused(registry, app, monkeypatch, name, when):
    expected = contents(app)
    expected[name] += b"# An edit.\n"
    owner, attribute = (Fixer, "fix") if when == "during the search" else (os, "fsync")
    real = getattr(owner, attribute)

    def editing(*arguments):
        (app / name).write_bytes(expected[name])
        return real(*arguments)

    monkeypatch.setattr(owner, attribute, editing)
    done = fix(registry, app)
    assert (done.returncode, f"{name} has changed since it was read" in done.stderr, contents(app)) == (
        2,
        True,
        expected,
    )
