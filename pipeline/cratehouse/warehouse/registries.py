"""The registries of an open warehouse, and the names of their crates.

Where several registries have a crate of one name, the warehouse tells them apart by spelling it `REGISTRY/NAME`. In
Python, only this module takes such a name apart.
"""

from functools import cached_property

from cratehouse.common import crates_io
from cratehouse.common.database import Connection
from cratehouse.common.errors import CratehouseError
from cratehouse.common.locations import OFFICIAL
from cratehouse.common.registries import registry_at


class Registries:
    """Looks up the registries of an open warehouse by their names, addresses and crates."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        # The address of each registry's index, if it is known.
        self.urls: dict[str, str | None] = dict(db.execute("SELECT registry, url FROM registries").fetchall())

    def find(self, name_or_url: str) -> str | None:
        """Returns the name of the registry that has this name, index address or `source` in a lockfile, if any does."""
        wanted = {name_or_url, registry_at(name_or_url)}
        return next((name for name, url in self.urls.items() if wanted & {name, url and registry_at(url)}), None)

    def source_id(self, registry: str) -> str:
        """Returns the `source` that a lockfile gives the packages of this registry."""
        if registry == OFFICIAL:
            return f"registry+{crates_io.INDEX}"
        if not (url := self.urls[registry]):
            raise CratehouseError(
                f"A Cargo.lock names the address of {registry}, which is not known. Build with --registry URL=SOURCE."
            )
        return url.rstrip("/") + "/" if url.startswith("sparse+") else "registry+" + url.removeprefix("registry+")

    def registry_of(self, crate: str) -> str:
        """Returns the registry of a crate, given its name in the warehouse, which is `NAME` or `REGISTRY/NAME`.

        An unknown name without a prefix counts as a crate of crates.io.
        """
        return crate.rpartition("/")[0] or self._other_registries.get(crate, OFFICIAL)

    def crate_in(self, registry: str, name: str) -> str:
        """Returns the warehouse's name for a crate of this registry. The warehouse need not have the crate.

        That is `NAME`, or `REGISTRY/NAME` if `NAME` alone means a crate of another registry.
        """
        return name if registry == self.registry_of(name) else f"{registry}/{name}"

    @cached_property
    def _other_registries(self) -> dict[str, str]:
        """The registry of each crate that is not from crates.io."""
        if self.urls.keys() == {OFFICIAL}:
            return {}
        return dict(
            self._db.execute("SELECT DISTINCT crate, registry FROM versions WHERE registry <> ?", [OFFICIAL]).fetchall()
        )


def plain_name(crate: str) -> str:
    """Returns a crate's name as Cargo knows it, without the `REGISTRY/` that the warehouse may put before it."""
    return crate.rpartition("/")[2]
