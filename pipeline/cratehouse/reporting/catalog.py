"""Makes the page of `report --catalog`, which describes each table, view and macro, and shows none of their rows."""

import base64
import hashlib
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from markupsafe import Markup

from cratehouse.common import credentials
from cratehouse.common.database import Connection, literal, records
from cratehouse.common.errors import CratehouseError
from cratehouse.common.graphs import distances
from cratehouse.common.terminal import printable_lines
from cratehouse.connection import connect
from cratehouse.exporting.local_paths import LocalPaths
from cratehouse.querying.contents import public_items
from cratehouse.querying.describing import columns_by_name, example_about
from cratehouse.querying.provenance import manifest_of
from cratehouse.reporting.html_files import HTML_TEMPLATES, page_written_to
from cratehouse.warehouse.exported import is_exported_file
from cratehouse.warehouse.layout import DataFolder, NamedData
from cratehouse.warehouse.manifest import Manifest

# The library for stores is slow to load.
if TYPE_CHECKING:
    from cratehouse.storage.client import Store
    from cratehouse.storage.outline import SnapshotOutline
    from cratehouse.storage.records import Record


@dataclass(frozen=True)
class _Place:
    """Where readers find a warehouse."""

    # The value of `--data`, and the file that plain DuckDB attaches.
    data: str
    catalog: str

    @property
    def ways_to_connect(self) -> dict[str, str]:
        """The code that opens the warehouse, by the name of the tool."""
        query = "FROM crates LIMIT 10"
        return {
            "The command line": shlex.join(["cratehouse", "sql", "--data", self.data, query]),
            "Python": f"import cratehouse\n\ndb = cratehouse.connect({self.data!r})\nprint(db.sql({query!r}))",
            "DuckDB": f"ATTACH {literal(self.catalog)} AS warehouse (READ_ONLY);\nUSE warehouse;\n{query};",
        }


def write_catalog(data: NamedData, output: Path) -> None:
    """Writes the page for a data folder, an exported file or a store. That of a store equals its `index.html`."""
    folder = DataFolder.at(data)
    with page_written_to(output) as write:
        if folder.url:
            write(_page_at(folder.url))
            return
        place = _Place(str(folder.root), str(folder.root if is_exported_file(data) else folder.catalog))
        with connect(data) as db:
            write(_render(db, manifest_of(db, data), place, credentials.redact))


def page_of_store(store: "Store", record: "Record", outline: "SnapshotOutline") -> str:
    """Returns the page for the snapshot that a store's record publishes, made only from what the store holds."""
    paths = LocalPaths(outline.manifest, DataFolder.at(store.url).root)
    # Those who read over HTTP need not learn the name of the bucket.
    place = _Place(record.settings.get("http_url") or store.url, f"{record.address}/warehouse.duckdb")
    with outline.opened() as db:
        return _render(db, outline.manifest, place, lambda text: paths.shortened(credentials.redact(text)))


def _page_at(url: str) -> str:
    from cratehouse.storage.client import Store
    from cratehouse.storage.outline import outline_of
    from cratehouse.storage.records import existing_record

    record = existing_record(store := Store(url))
    if not record.published:
        raise CratehouseError(f"No build has succeeded at {url} yet. `cratehouse status` has the cause.")
    with outline_of(store, record.published) as outline:
        return page_of_store(store, record, outline)


def _render(db: Connection, manifest: Manifest, place: _Place, without_secrets: Callable[[str], str]) -> str:
    """Returns the page's HTML. Each text from the warehouse is passed through `without_secrets`."""
    items = public_items(db, manifest)
    reads, read_by = {item.name: item.reads for item in items}, {item.name: item.read_by for item in items}
    script = Path(__file__).with_name("catalog.js").read_text(encoding="utf-8")
    return HTML_TEMPLATES.get_template("reporting/catalog.html").render(
        manifest=manifest,
        items=items,
        by_name={item.name: item for item in items},
        columns=columns_by_name(db, items),
        tests=records(db, "FROM test_results ORDER BY model, test"),
        place=place,
        example=example_about,
        upstream=lambda name: _further(name, reads),
        downstream=lambda name: _further(name, read_by),
        shown=cache(lambda text: printable_lines(without_secrets(text).expandtabs(4))),
        id_of=lambda name: quote(name, safe=""),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _further(name: str, edges: dict[str, list[str]]) -> list[str]:
    """Lists the objects that are two or more steps away from `name`."""
    return sorted(other for other, steps in distances([name], edges).items() if steps > 1)
