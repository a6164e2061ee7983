"""The crates.io index as a columnar warehouse.

The Python interface is `cratehouse.connect`, `cratehouse.CratehouseError` and `cratehouse.flows.build`.
Every other module is internal and may change.
"""

from typing import TYPE_CHECKING

from cratehouse.common.errors import CratehouseError

__all__ = ["CratehouseError", "connect"]

if TYPE_CHECKING:
    from cratehouse.connection import connect
else:

    def __getattr__(name):
        """DuckDB loads on first use, so that the command can prepare for Ctrl-C before it imports anything slow."""
        if name != "connect":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from cratehouse.connection import connect

        return connect
