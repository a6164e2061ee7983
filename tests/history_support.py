"""Compares the shipped histories with the tables that each build published."""

from cratehouse.connection import published_snapshot
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import Manifest
from support import git

KEPT = {
    "crates": "crate, default_version, dependent_count",
    "resolutions": "crate, version, status, reason_code",
    "exposure": "root, advisory, crate, version",
    "project_packages": "project, crate, version, source, scope",
    "advisories": "advisory, crate, kind, withdrawn",
}


def digest(warehouse, table, source):
    """It ignores order, and a repeated row changes it."""
    return warehouse.rows(f"SELECT count(*), sum(hash(row({KEPT[table]})::VARCHAR)) FROM ({source})")[0]


def replay(warehouse, index, steps, **options):
    """Builds at the first commit of a bare repository, and then in `steps` steps up to its last.

    Returns the digest of each table, by the time of the build that published it.
    """
    commits, published = git(index, "rev-list", "--first-parent", "--reverse", "HEAD").split(), {}
    for step in range(steps + 1):
        git(index, "update-ref", "HEAD", commits[(len(commits) - 1) * step // steps])
        assert warehouse.build(index, **options).summary.published
        time = Manifest.load(published_snapshot(DataFolder.at(warehouse.data))).created_at.replace(tzinfo=None)
        assert time not in published
        published[time] = {table: digest(warehouse, table, f"FROM {table}") for table in KEPT}
    return published


def from_history(warehouse, times):
    """What `replay` returns, but read from today's histories."""
    standing = "FROM {0}_history WHERE valid_from <= '{1}' AND (valid_to IS NULL OR valid_to > '{1}')"
    return {time: {table: digest(warehouse, table, standing.format(table, time)) for table in KEPT} for time in times}
