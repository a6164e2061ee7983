"""Reconstructs a damaged or missing Parquet file of `internal.records`, the index lines of the last build.

A build needs those lines to find out which releases have changed since.
"""

from pathlib import Path

import polars as pl

from cratehouse.common.errors import CratehouseError
from cratehouse.warehouse.integrity import checksum
from cratehouse.warehouse.layout import part_path
from cratehouse.warehouse.recovery import HOW_TO_ACCEPT_LOSS
from cratehouse.warehouse.schema.index import KEY, RECORDS, VERSIONS


def restore_records(today: pl.DataFrame, repaired: Path, part: int, lost_checksum: str) -> None:
    """Reconstructs the lost Parquet file number `part` of `internal.records` in the `repaired` snapshot.

    It takes today's index lines, leaves out the releases published since, and puts back each earlier `yanked` flag.
    Raises unless the file then has the checksum of the lost one, which proves that no other change is overlooked.
    """
    if part_path(repaired, VERSIONS.name, part).exists():
        records = today.join(VERSIONS.read(repaired, part).select(*KEY, "yanked"), on=KEY, maintain_order="left")
        line = pl.col("record").str.replace('"yanked":(true|false)', pl.format('"yanked":{}', "yanked"))
        RECORDS.write(records.with_columns(record=line, size=line.str.len_bytes()), repaired, part)
    if checksum(path := part_path(repaired, RECORDS.name, part)) != lost_checksum:
        raise CratehouseError(
            f"{path.relative_to(repaired)} of the published snapshot is damaged. Without it, what changed since the "
            f"last build cannot be added to `events`. {HOW_TO_ACCEPT_LOSS}"
        )
