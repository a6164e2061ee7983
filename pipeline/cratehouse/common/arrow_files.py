"""Arrow files in a build's work folder. They are not compressed, so reading a part of one costs only that part."""

from pathlib import Path

import pyarrow as pa

from cratehouse.common.files import writing


def write_arrow(rows: pa.Table, path: Path) -> None:
    with writing(path):
        path.parent.mkdir(exist_ok=True)
        with pa.ipc.new_file(str(path), rows.schema) as writer:
            writer.write_table(rows.combine_chunks())


def map_arrow(path: Path) -> pa.Table:
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).read_all()
