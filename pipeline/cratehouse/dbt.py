"""A plugin for dbt-duckdb that attaches a warehouse. Its `config` has the `data` and `alias` of `attach`."""

from typing import Any

from dbt.adapters.duckdb.plugins import BasePlugin

from cratehouse.attaching import attach
from cratehouse.common.database import Connection
from cratehouse.common.errors import CratehouseError


class Plugin(BasePlugin):  # type: ignore[misc]
    def initialize(self, plugin_config: dict[str, Any]) -> None:
        if unknown := plugin_config.keys() - {"data", "alias"}:
            raise CratehouseError(f"The plugin cratehouse.dbt takes `data` and `alias`, and not `{min(unknown)}`.")
        self._options = plugin_config

    def configure_connection(self, conn: Connection) -> None:
        """dbt runs each model on a cursor of this connection."""
        attach(conn, **self._options)
