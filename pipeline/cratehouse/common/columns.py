"""The column types that parsers and tables share."""

import polars as pl
from polars.datatypes import DataTypeClass

Columns = dict[str, pl.DataType | DataTypeClass]

TEXT = pl.String
TEXTS = pl.List(pl.String)
FLAG = pl.Boolean
TIME = pl.Datetime("us")
RELEASE: Columns = {"crate": TEXT, "version": TEXT}
# Where a record was read. A unit is the least that a source can read again: a file, or a whole archive.
ORIGIN: Columns = {"source": pl.Int32, "unit": TEXT, "path": TEXT, "line": pl.Int64}
REJECT: Columns = ORIGIN | {"reason": TEXT, "raw": TEXT}
