"""The registries of an open warehouse, as Cargo names them."""

from cratehouse.common import crates_io
from cratehouse.common.database import Connection
from cratehouse.common.errors import CratehouseError
from cratehouse.common.locations import OFFICIAL
from cratehouse.common.registries import registry_at


class Registries:
    def __init__(self, db: Connection) -> None:
        self.urls: dict[str, str | None] = dict(db.execute("SELECT registry, url FROM registries").fetchall())

    def find(self, name_or_url: str) -> str | None:
        """The registry with this name, index address or `source` in a lockfile."""
        wanted = {name_or_url, registry_at(name_or_url)}
        return next((name for name, url in self.urls.items() if wanted & {name, url and registry_at(url)}), None)

    def source_id(self, registry: str) -> str:
        """The `source` of its packages in a lockfile."""
        if registry == OFFICIAL:
            return f"registry+{crates_io.INDEX}"
        if not (url := self.urls[registry]):
            raise CratehouseError(
                f"A Cargo.lock names the address of {registry}, which is not known. Build with --registry URL=SOURCE."
            )
        return url.rstrip("/") + "/" if url.startswith("sparse+") else "registry+" + url.removeprefix("registry+")


def plain_name(crate: str) -> str:
    """The name that Cargo knows, without the `REGISTRY/` that tells a crate from its namesake."""
    return crate.rpartition("/")[2]
