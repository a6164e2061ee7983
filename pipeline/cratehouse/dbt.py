"""A plugin for dbt-duckdb that attaches a warehouse. Its `config` has the `data` and `alias` of `attach`."""

from typing import Any

from dbt.adapters.duckdb.plugins import BasePlugin

from cratehouse.attaching import ALIAS, add_to_path, attach
from cratehouse.common.database import Connection
from cratehouse.common.errors import CratehouseError

_OPTIONS = {"data", "alias"}


class Plugin(BasePlugin):  # type: ignore[misc]
    def initialize(self, plugin_config: dict[str, Any]) -> None:
        """dbt merges the `settings` of the profile into the `config` of each plugin."""
        settings = (self.creds and self.creds.settings) or {}
        if unknown := plugin_config.keys() - _OPTIONS - settings.keys():
            raise CratehouseError(f"The plugin cratehouse.dbt takes `data` and `alias`, and not `{min(unknown)}`.")
        self._options = {name: plugin_config[name] for name in plugin_config.keys() & _OPTIONS}

    def configure_connection(self, conn: Connection) -> None:
        """dbt runs each model on a cursor of this connection."""
        attach(conn, **self._options)

    def configure_cursor(self, cursor: Connection) -> None:
        """The settings have just been applied to the cursor, and may have replaced its search path."""
        add_to_path(cursor, self._options.get("alias", ALIAS))
