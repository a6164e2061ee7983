"""Builders for small registries. A fixture names only what matters to its test."""

import io
import json
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from cratehouse import CratehouseError, connect
from cratehouse.builder.options import BuildOptions
from cratehouse.cli import app
from cratehouse.common import terminal
from cratehouse.common.index_layout import index_path_of
from cratehouse.parsing.scanner import Scanner
from cratehouse.sources.archives import unpack
from cratehouse.warehouse.schema.history import HISTORIES
from cratehouse.warehouse.schema.index import OF_RELEASES

ROOT = Path(__file__).parent.parent
SAMPLE = ROOT / "data" / "raw"
HISTORY_TABLES = ("events", "removed_versions", *HISTORIES)

needs_cargo = pytest.mark.skipif(not shutil.which("cargo"), reason="Cargo is not installed")


def dep(name, req="^1", **fields):
    plain = {"features": [], "optional": False, "default_features": True, "target": None, "kind": "normal"}
    return {"name": name, "req": req} | plain | fields


def release(name, vers="1.0.0", *deps, **fields):
    return {"name": name, "vers": vers, "deps": list(deps), "cksum": "0" * 64, "features": {}, "yanked": False} | fields


def line(record):
    return json.dumps(record, separators=(",", ":"), ensure_ascii=False)


def lines(*records):
    return "".join(line(record) + "\n" for record in records).encode()


def sidecar(record):
    extra = {"crate_file": f"{record['name']}-{record['vers']}.crate", "index_path": index_path_of(record["name"])}
    return json.dumps(record | extra, indent=2, sort_keys=True).encode()


def scan(content, path="file"):
    """The records and rejects of one file, in its order, without the cost of a build."""
    documents = ((0, document) for document in unpack(path, path, io.BytesIO(content)))
    batches = [batch.scan()[:2] for batch in Scanner().batches(documents)]
    return [pl.concat(frames).sort("path", "line", maintain_order=True) for frames in zip(*batches, strict=True)]


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def cache_file(*records, header=b"\x03\x02\0\0\0"):
    """A crate's file as Cargo caches it."""
    return header + b'etag: "1"\0' + "".join(f"{each['vers']}\0{line(each)}\0" for each in records).encode()


def index_files(records):
    """The text of each crate's file, by its path in an index."""
    files = defaultdict(str)
    for record in records:
        files[index_path_of(record["name"])] += line(record) + "\n"
    return dict(files)


def write_index(folder, records):
    """Makes `folder` hold these records and no others. Unchanged files are not touched."""
    files = index_files(records)
    for old in folder.glob("[!.]*/**/*"):
        if old.is_file() and str(old.relative_to(folder)) not in files:
            old.unlink()
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists() or path.read_bytes() != text.encode():
            path.write_bytes(text.encode())
    return folder


def git(repository, *arguments, time=None):
    identity = ["-c", "user.name=index", "-c", "user.email=index@example.invalid", "-c", "commit.gpgsign=false"]
    dates = {"GIT_AUTHOR_DATE": f"{time} +0000", "GIT_COMMITTER_DATE": f"{time} +0000"} if time else {}
    command = ["git", "-C", repository, *identity, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True, env=os.environ | dates).stdout.strip()


def in_process(*arguments, input=None):
    """Runs a command as `cli` does, without the second that a new process takes to load its libraries."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(terminal.log, "handlers", [])
        patch.setattr(terminal.log, "propagate", True)
        level = terminal.log.level
        terminal.show_messages()
        result = CliRunner().invoke(app, [*map(str, arguments)], input, prog_name="cratehouse")
        terminal.log.setLevel(level)
    stderr = result.stderr
    if isinstance(result.exception, CratehouseError | OSError):
        stderr += terminal.printable_lines(f"error: {result.exception}\n")
    elif result.exception and not isinstance(result.exception, SystemExit):
        raise result.exception
    return subprocess.CompletedProcess(arguments, result.exit_code, result.stdout, stderr)


def cli(*arguments, **options):
    command = [sys.executable, "-m", "cratehouse", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


@contextmanager
def read_only(folder):
    # Root may write whatever the permissions say.
    if os.geteuid():
        lock, unlock = ["chmod", "-R", "a-w", folder], ["chmod", "-R", "u+w", folder]
    else:
        lock, unlock = ["mount", "--bind", "-o", "ro", folder, folder], ["umount", "--lazy", folder]
    if not shutil.which(lock[0]) or subprocess.run(lock).returncode:
        pytest.skip("mounting is not allowed")
    try:
        yield folder
    finally:
        subprocess.run(unlock, check=True)


def differing_tables(one, other, tables=None):
    """Compares by a hash that ignores order, for tables too large to fetch. By default, all but the histories."""
    query = "SELECT count(*), sum(hash(each)) FROM {} AS each"
    names = tables or [name for name in one.summary.row_counts if name not in HISTORIES]
    return [name for name in names if one.rows(query.format(name)) != other.rows(query.format(name))]


def internal_rows(warehouse):
    """The rows of the internal tables that a refresh carries on, or of the views that show them."""
    internal = "searches crate_files uses crate_summaries release_lags picks records duplicates"
    internal += " default_dependencies forwarded_features"
    names = ["lockfile_edges", "duplicate_packages", "reach", *(f"internal.{name}" for name in internal.split())]
    with connect(warehouse.data) as db:
        return {name: db.sql(f"FROM {name} ORDER BY ALL").fetchall() for name in names}


class GitRegistry:
    """A git index whose commits are a minute apart."""

    def __init__(self, path):
        self.path, self.url, self.time = path, path.as_uri(), 1_700_000_000
        git(path.parent, "init", "-b", "master", path)

    def commit(self, *records, files=None):
        """Makes the index hold these records, then these files. Returns the commit's time."""
        write_files(write_index(self.path, records), files or {})
        self.time += 60
        git(self.path, "add", "--all")
        git(self.path, "commit", "--allow-empty", "-m", "Update", time=self.time)
        return datetime.fromtimestamp(self.time, UTC).replace(tzinfo=None)

    def squash(self):
        self.time += 60
        git(self.path, "reset", git(self.path, "commit-tree", "-m", "Collapse", "HEAD^{tree}", time=self.time))
        git(self.path, "reflog", "expire", "--expire=now", "--all")
        git(self.path, "gc", "--prune=now")


@contextmanager
def before_publishing(action):
    """Has a build call `action` when everything is staged."""
    from cratehouse import flows

    publish = flows.publish_staged
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(flows, "publish_staged", lambda *arguments: (action(), publish(*arguments)))
        yield


class Warehouse:
    def __init__(self, data):
        self.data = data

    def build(self, *sources, **options):
        # Prefect reads its home when it is imported, and `conftest.py` imports this module before it has set that.
        from cratehouse.flows import run_build

        self.summary = run_build(BuildOptions(list(sources), self.data, **options))
        return self

    def load(self, *records, **options):
        return self.build(write_index(self.data.with_name(self.data.name + "-index"), records), **options)

    def rows(self, query, parameters=None):
        with connect(self.data) as db:
            return db.execute(query, parameters).fetchall()

    def column(self, query, parameters=None):
        return [row[0] for row in self.rows(query, parameters)]

    def value(self, query, parameters=None):
        [(value,)] = self.rows(query, parameters)
        return value

    def events(self):
        return self.column("SELECT concat_ws(' ', event, crate, version) FROM events")

    def releases(self):
        return self.column("SELECT crate || ' ' || version FROM versions ORDER BY crate, version")

    def tables(self, without=HISTORY_TABLES):
        """The rows of each public table, in stored order, but with the recent releases sorted in among the others."""
        order = {table.name: f" ORDER BY {', '.join(table.key)}" for table in OF_RELEASES}
        names = [name for name in self.summary.row_counts if name not in without]
        with connect(self.data) as db:
            return {name: db.sql(f"FROM {name}{order.get(name, '')}").fetchall() for name in names}
