"""Tells a finding that was fixed from one that is gone only because it can no longer be checked."""

import polars as pl

from cratehouse.common.columns import RELEASE
from cratehouse.common.database import Connection
from cratehouse.common.locations import OFFICIAL
from cratehouse.common.registries import registry_at

_RELEASE = list(RELEASE)
# A crate whose name stands in several registries is spelled `REGISTRY/NAME`.
_KNOWN_RELEASES = """
    SELECT DISTINCT crate, version
    FROM (
        SELECT regexp_extract(crate, '[^/]*$') AS crate, version
        FROM (SELECT crate, version FROM versions UNION ALL SELECT crate, version FROM removed_versions)
        WHERE version IN (SELECT unnest($versions::TEXT[]))
    )
    WHERE crate IN (SELECT unnest($crates::TEXT[]))
"""


def unwatched_among(
    ended: pl.DataFrame,
    db: Connection,
    projects_before: pl.DataFrame,
    projects: pl.DataFrame,
    packages: pl.DataFrame,
    damaged: list[str],
) -> pl.DataFrame:
    """Those of `ended` whose project is gone or `damaged`, or whose package is still locked and was not checked."""
    if ended.is_empty():
        return ended
    # Another project may have taken the name of one that is no longer given.
    folder = pl.col("path").str.replace(r"Cargo\.(lock|toml)$", "")
    places, places_before = (each.select("project", folder) for each in (projects, projects_before))
    replaced = places_before.join(places, on=["project", "path"], how="anti")["project"]
    is_gone = ~pl.col("project").is_in(projects["project"].implode()) | pl.col("project").is_in(replaced.implode())
    is_gone |= pl.col("project").is_in(damaged)

    locked = ended.filter(~is_gone, pl.col("kind") != "stale_lockfile").join(
        packages.select("project", *_RELEASE, "source"), on=["project", *_RELEASE], maintain_order="left"
    )
    unchecked = _unchecked(db, locked) if len(locked) else locked
    return pl.concat([ended.filter(is_gone), unchecked.select(ended.columns)]).unique(maintain_order=True)


def _unchecked(db: Connection, locked: pl.DataFrame) -> pl.DataFrame:
    parameters = {"crates": locked["crate"].to_list(), "versions": locked["version"].to_list()}
    releases = db.execute(_KNOWN_RELEASES, parameters).fetchall()
    known = pl.DataFrame(releases, RELEASE, orient="row").with_columns(is_known=True)
    advisories = [advisory for (advisory,) in db.execute("SELECT advisory FROM advisories").fetchall()]
    # Advisories are matched with a package of crates.io by its name, and with one of a proxy only by its checksum.
    proxies = [
        source
        for source in locked["source"].drop_nulls().unique()
        if not source.startswith("git+") and registry_at(source.removeprefix("registry+")) != OFFICIAL
    ]
    needs_release = pl.col("advisory").is_null() | pl.col("source").is_in(proxies)
    return locked.join(known, on=_RELEASE, how="left", maintain_order="left").filter(
        ~pl.col("advisory").is_in(advisories) | (needs_release & pl.col("is_known").is_null())
    )
