"""Builds a user's models as a build does, but without the registry around them, which takes a fraction of the time."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest

from cratehouse.common.database import open_database
from cratehouse.models.folder import read_users_models, sql_files_in
from cratehouse.models.last_good import restore_failed_models
from cratehouse.models.resetting import tables_to_reset
from cratehouse.models.runner import Runner
from cratehouse.warehouse import catalog
from cratehouse.warehouse.manifest import Manifest, Snapshot
from cratehouse.warehouse.staging import Staging
from support import write_files


class Project:
    """A models folder. Build number N has the time of day N o'clock."""

    def __init__(self, root):
        self.root, self.folder, self.published, self.count = root, root / "my [models], 1", None, 0

    def build(self, files, reset=()):
        """Makes the folder hold these files, and returns the error of each model or test that failed."""
        shutil.rmtree(self.folder, ignore_errors=True)
        write_files(self.folder, files)
        self.count += 1
        now, snapshot = datetime(2030, 1, 1, tzinfo=UTC) + timedelta(hours=self.count), self.root / str(self.count)
        staging = Staging(snapshot / "tables", self.published, sources=[], code="")
        staging.stamp, entries = now, staging.published_entries.values()
        staging.reset_tables = tables_to_reset(reset, entries)
        with open_database() as db:
            self.runner = runner = Runner(db, staging)
            models = read_users_models(sql_files_in(self.folder), {"versions": "table"}, entries, staging.reset_tables)
            with runner.users_models(models):
                runner.build_ready()
            restore_failed_models(runner, self.connect)
        entries, self.failures = staging.with_parts(runner.entries.values()), staging.failures
        manifest = Manifest(str(self.count), now, {}, entries=entries, failures=self.failures)
        self.published = Snapshot(staging.snapshot, manifest)
        return {failure.name: failure.error for failure in self.failures}

    def connect(self):
        catalog.define(db := open_database(), self.published.manifest.entries, self.published.path)
        return db

    def rows(self, query):
        with self.connect() as db:
            return db.execute(query).fetchall()

    def names(self):
        return sorted(entry.name for entry in self.published.manifest.entries if "." not in entry.name)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
