"""The crates.io index as a columnar warehouse.

The Python interface is `cratehouse.connect`, `cratehouse.CratehouseError` and `cratehouse.flows.build`.
Every other module is internal and may change.
"""

from cratehouse.common.errors import CratehouseError
from cratehouse.connection import connect

__all__ = ["CratehouseError", "connect"]
