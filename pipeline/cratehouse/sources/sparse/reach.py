"""Decides which crates a sparse crawl needs: all that resolution could ask for, whichever versions it picks.

It starts from every release and feature of the named crates, and from the default release of each other crate, which
gets a lockfile too. A requirement leads to every release that Cargo may pick for it, because a date or a conflict can
rule out the highest. An optional dependency is followed only if a feature that is reached names it.
"""

import re
from collections.abc import Iterable

from cratehouse.common.database import open_database
from cratehouse.common.shipped import query
from cratehouse.models.sql_files import create_macros
from cratehouse.parsing.document import Document
from cratehouse.parsing.releases import take_apart
from cratehouse.parsing.scanner import Scanner


def is_crate_name(name: str) -> bool:
    """Whether a text has the form of a crate's name.

    Any other text could lead out of the registry's address, or out of the folder of fetched files.
    """
    return bool(re.fullmatch(r"[\w-]+", name)) and len(name.encode()) <= 200


class Reach:
    """Tracks the crates that a crawl has fetched, and tells which ones it still needs.

    Crate names are in lower case here, as in the registry's paths.
    """

    def __init__(self, roots: list[str], kept: Iterable[str] = ()) -> None:
        """Starts from every release of the `roots`, and from the default release of each crate that is `kept`."""
        self.roots, self.kept = roots, set(kept)
        self.added: set[str] = set()
        self.db = create_macros(
            open_database(), "semver", "index/default_rank.sql", "index/is_candidate.sql", "features/feature_steps.sql"
        )
        self.db.execute(query("sources/create_crawl_graph"))

    def close(self) -> None:
        self.db.close()

    def missing(self) -> list[str]:
        reached = {
            crate for (crate,) in self.db.execute(query("sources/reached_crates"), {"roots": self.roots}).fetchall()
        }
        return sorted(filter(is_crate_name, reached.union(self.roots, self.kept) - self.added))

    def add(self, crates: list[str], documents: Iterable[Document]) -> None:
        self.added.update(crates)
        for batch in Scanner().batches((0, document) for document in documents):
            records, _, pieces = batch.scan()
            if records.is_empty():
                continue
            releases = take_apart(records.unique(["crate", "version"], keep="last", maintain_order=True), pieces)
            self.db.register("versions", releases.versions.to_arrow())
            self.db.register("dependencies", releases.table(releases.dependencies))
            self.db.register("feature_values", releases.table(releases.feature_values))
            self.db.execute(query("sources/extend_crawl_graph"))
