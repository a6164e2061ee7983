"""The crates.io index as a columnar warehouse.

The Python interface is `cratehouse.connect`, `cratehouse.attach`, `cratehouse.CratehouseError`,
`cratehouse.flows.build` and the plugin `cratehouse.dbt`. Every other module is internal and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from cratehouse.common.errors import CratehouseError

__all__ = ["CratehouseError", "attach", "connect"]

if TYPE_CHECKING:
    from cratehouse.attaching import attach
    from cratehouse.connection import connect
else:
    _MODULES = {"attach": "attaching", "connect": "connection"}

    def __getattr__(name):
        """DuckDB loads on first use, so that the command can prepare for Ctrl-C before it imports anything slow."""
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
