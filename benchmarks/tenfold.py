"""Writes a synthetic index: renamed copies of a real one, with made-up publish times, streamed into an archive.

python benchmarks/tenfold.py DATA_FOLDER out.tar.zst [COPIES]
"""

import io
import sys
import tarfile
from datetime import datetime
from pathlib import Path

import polars as pl
import pyarrow as pa

from cratehouse.common.index_layout import index_path

_FIRST_RELEASE = datetime(2015, 1, 1)
_SPAN_SECONDS = 10 * 365 * 86400
_MARK = "\t"


def generate(data: Path, archive: Path, copies: int = 10) -> Path:
    """Copy 0 keeps the real names. In copy N every crate is called `cN-name` and depends only on its own copy."""
    parts = sorted((data / "parquet" / "current" / "_internal" / "records").glob("*.parquet"))
    with (
        pa.output_stream(archive, compression="zstd", buffer_size=1 << 20) as packed,
        tarfile.open(fileobj=packed, mode="w|", format=tarfile.GNU_FORMAT, bufsize=1 << 16) as tar,
    ):
        for part in parts:
            lines = _dated(pl.read_parquet(part).filter("winner").sort("crate", "line"))
            for copy in range(copies):
                for path, text in _files(lines, f"c{copy}-" if copy else "").iter_rows():
                    member = tarfile.TarInfo(f"index/{path}")
                    member.size = len(text)
                    tar.addfile(member, io.BytesIO(text))
            tar.members.clear()
    return archive


def _dated(records: pl.DataFrame) -> pl.DataFrame:
    """Spreads each crate's releases over ten years."""
    share = pl.int_range(pl.len()).over("crate") * _SPAN_SECONDS // pl.len().over("crate")
    pubtime = (pl.lit(_FIRST_RELEASE) + pl.duration(seconds=share)).dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    record = pl.col("record")
    schema_version = record.str.extract(r'(,"v":\d)\}$').fill_null("")
    dated = record.str.replace(r'(,"v":\d)?\}$', "") + ',"pubtime":"' + pubtime + '"' + schema_version + "}"
    return records.select("crate", plain=dated).with_columns(marked=_marked(pl.col("plain")))


def _marked(line: pl.Expr) -> pl.Expr:
    """Puts `_MARK` before each crate's name. An alias that a feature may use stays, and gets a `package` instead."""

    def aliased(optional: str) -> pl.Expr:
        dependency = rf'(\{{"name":"([^"]*)","req":[^{{}}]*"optional":{optional}[^{{}}]*"kind":"[^"]*")\}}'
        return line.str.replace_all(dependency, '${1},"package":"${2}"}')

    return (
        pl.when(line.str.contains("/", literal=True))
        .then(aliased(""))
        .otherwise(aliased("true"))
        .str.replace_all(r'\{"name":"([^{}]*"kind":"[^"]*"\})', '{"name":"' + _MARK + "${1}")
        .str.replace_all('"package":"', '"package":"' + _MARK, literal=True)
        .str.replace('{"name":"', '{"name":"' + _MARK, literal=True)
    )


def _files(lines: pl.DataFrame, prefix: str) -> pl.DataFrame:
    line = pl.col("marked").str.replace_all(_MARK, prefix, literal=True) if prefix else pl.col("plain")
    return (
        lines.select(path=index_path(prefix + pl.col("crate")), text=line + "\n")
        .group_by("path", maintain_order=True)
        .agg(pl.col("text").str.join("").cast(pl.Binary))
    )


if __name__ == "__main__":
    generate(Path(sys.argv[1]), Path(sys.argv[2]), *map(int, sys.argv[3:4]))
