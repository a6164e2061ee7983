"""A registry index: `config.json`, and one file of lines per crate."""

import json
from pathlib import Path

import polars as pl

from cratehouse.common.index_layout import CRATES_IO_DOWNLOADS, is_crates_io
from cratehouse.common.terminal import log
from cratehouse.exporting.selection import ORDER, Selection
from cratehouse.warehouse.manifest import Manifest

_CRATES_IO = {"dl": CRATES_IO_DOWNLOADS, "api": "https://crates.io"}


def write_index(selection: Selection, folder: Path) -> None:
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
    (folder / "config.json").write_text(json.dumps(_config(selection, sources), indent=2) + "\n", encoding="utf-8")


def _write_files(releases: pl.DataFrame, folder: Path) -> None:
    for name, text in releases.group_by("index_path").agg(pl.col("record").str.join("\n")).iter_rows():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode() + b"\n")


def _config(selection: Selection, sources: set[int]) -> dict[str, str]:
    states = Manifest.load(selection.snapshot).sources
    addresses = [states[source].download for source in sorted(sources)]
    first, *others = [{"dl": dl} if dl and not is_crates_io(dl) else _CRATES_IO for dl in addresses]
    if any(other != first for other in others):
        log.warning(f"The sources have different download addresses. config.json names the first: {first['dl']}")
    return first
