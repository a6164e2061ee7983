"""A plugin for dbt-duckdb that attaches a warehouse. Its `config` takes `data` and `alias`, as `attach` does."""

from typing import Any

from dbt.adapters.duckdb.plugins import BasePlugin

from cratehouse.attaching import ALIAS, add_to_path, attach
from cratehouse.common.database import Connection
from cratehouse.common.errors import CratehouseError

_OPTIONS = {"data", "alias"}


class Plugin(BasePlugin):  # type: ignore[misc]
    def initialize(self, plugin_config: dict[str, Any]) -> None:
        """Checks the plugin's `config`. dbt merges the profile's `settings` into it, so those keys are allowed too."""
        settings = (self.creds and self.creds.settings) or {}
        if unknown := plugin_config.keys() - _OPTIONS - settings.keys():
            raise CratehouseError(f"The plugin cratehouse.dbt takes `data` and `alias`, and not `{min(unknown)}`.")
        self._options = {name: plugin_config[name] for name in plugin_config.keys() & _OPTIONS}

    def configure_connection(self, conn: Connection) -> None:
        """Attaches the warehouse to dbt's connection. dbt runs each model on a cursor of that connection."""
        attach(conn, **self._options)

    def configure_cursor(self, cursor: Connection) -> None:
        """Puts the warehouse back on a cursor's search path, which the profile's settings may have replaced."""
        add_to_path(cursor, self._options.get("alias", ALIAS))
