"""Builders for small registries. A fixture names only what matters to its test."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from cratehouse import connect
from cratehouse.index_layout import index_path_of
from cratehouse.request import Request
from cratehouse.stages import build_directly

ROOT = Path(__file__).parent.parent
SAMPLE = ROOT / "data" / "raw"
HISTORY_TABLES = ("events", "removed_versions")


def dep(name, req="^1", **fields):
    plain = {"features": [], "optional": False, "default_features": True, "target": None, "kind": "normal"}
    return {"name": name, "req": req} | plain | fields


def release(name, vers="1.0.0", *deps, **fields):
    return {"name": name, "vers": vers, "deps": list(deps), "cksum": "0" * 64, "features": {}, "yanked": False} | fields


def line(record):
    return json.dumps(record, separators=(",", ":"), ensure_ascii=False)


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


def cli(*arguments, **options):
    command = [sys.executable, "-m", "cratehouse", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


class Warehouse:
    def __init__(self, data):
        self.data = data

    def build(self, *sources, **options):
        self.summary = build_directly(Request.of(sources, self.data, **options))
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

    def tables(self, without=HISTORY_TABLES):
        """The rows of each public table, in stored order."""
        return {name: self.rows(f"FROM {name}") for name in self.summary.row_counts if name not in without}
