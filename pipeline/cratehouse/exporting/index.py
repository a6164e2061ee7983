"""Writes a registry index: `config.json`, and one file of JSON lines for each crate."""

import json
from pathlib import Path

import polars as pl

from cratehouse.common.files import writing
from cratehouse.common.index_layout import CRATES_IO_DOWNLOADS, crate_url, is_crates_io
from cratehouse.common.terminal import log
from cratehouse.exporting.selection import ORDER, Selection
from cratehouse.warehouse.manifest import Manifest

_CRATES_IO = {"dl": CRATES_IO_DOWNLOADS, "api": "https://crates.io"}


def write_index(selection: Selection, folder: Path, dl: str | None = None) -> None:
    # Names that differ only by case share a file, and may lie in different batches.
    is_shared = pl.col("index_path").is_in(
        selection.crates.filter(pl.col("index_path").is_duplicated())["index_path"].implode()
    )
    shared = []
    sources: set[int] = set()
    for batch in selection.batches():
        _write_files(batch.filter(~is_shared), folder)
        # Through Arrow, the rows stop pointing into the batch's text, which can then be freed.
        shared.append(pl.DataFrame(batch.filter(is_shared).to_arrow()))
        sources.update(batch["source"].unique())
    _write_files(pl.concat(shared).sort(ORDER), folder)
    config = {"dl": dl} if dl else _config(selection, sources)
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")
    if selection.locked:
        _write_downloads(selection, folder / "downloads.csv", dl)


def _write_downloads(selection: Selection, path: Path, dl: str | None) -> None:
    """Writes a CSV file that says where to get each `.crate` file, and where Cargo will ask the mirror for it."""
    query = "SELECT plain_name AS crate, version, crate_file, crate_url, checksum FROM exported WHERE fits ORDER BY ALL"
    releases = selection.db.sql(query).pl()
    releases.with_columns(mirror_url=crate_url(dl) if dl else pl.col("crate_url")).write_csv(path)


def _write_files(releases: pl.DataFrame, folder: Path) -> None:
    for name, text in releases.group_by("index_path").agg(pl.col("record").str.join("\n")).iter_rows():
        path = folder / name
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode() + b"\n")


def _config(selection: Selection, sources: set[int]) -> dict[str, str]:
    states = Manifest.load(selection.snapshot).sources
    addresses = [states[source].download for source in sorted(sources)]
    first, *others = [{"dl": dl} if dl and not is_crates_io(dl) else _CRATES_IO for dl in addresses]
    if any(config != first for config in others):
        log.warning(f"The sources have different download addresses. config.json names the first: {first['dl']}")
    return first
