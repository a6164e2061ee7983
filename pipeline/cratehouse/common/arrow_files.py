"""Writes and reads a build's temporary Arrow files. They are not compressed, so a few rows can be read alone."""

from pathlib import Path

import pyarrow as pa

from cratehouse.common.files import writing


def write_arrow(rows: pa.Table, path: Path) -> None:
    with writing(path):
        path.parent.mkdir(exist_ok=True)
        with pa.ipc.new_file(str(path), rows.schema) as writer:
            writer.write_table(rows.combine_chunks())


def map_arrow(path: Path) -> pa.Table:
    """Opens an Arrow file as a memory-mapped table, whose rows are read from the disk only when they are used."""
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).read_all()
