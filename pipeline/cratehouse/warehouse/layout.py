"""The places inside a data folder, and inside one snapshot."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from cratehouse.common.errors import CratehouseError
from cratehouse.common.locations import HTTP, STORES, Schemes, store_url

DATA_VARIABLE, CACHE_VARIABLE = "CRATEHOUSE_DATA", "CRATEHOUSE_CACHE"
# The value of `--data`: a path, a URL, or None for the default.
NamedData = str | os.PathLike[str] | None


def cache_folder() -> Path:
    """Returns the folder that holds this user's copies of what lies in stores."""
    return Path(os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_path("cratehouse")).expanduser().resolve()


@dataclass(frozen=True)
class DataFolder:
    root: Path
    # For a warehouse in a store, the store's URL. `root` is then the folder in the cache where its builds run.
    url: str | None = None

    @classmethod
    def at(cls, data: NamedData, opens: Schemes = STORES + HTTP) -> "DataFolder":
        named = data or os.environ.get(DATA_VARIABLE) or "data"
        if url := store_url(named, "--data" if data else DATA_VARIABLE, opens):
            root = cache_folder() / "builds" / hashlib.sha256(url.encode()).hexdigest()[:16]
        else:
            root = Path(named).expanduser().resolve()
        if "?" in str(root):
            raise CratehouseError(f"DuckDB cannot write under {root}, because of the `?`. Choose another data folder.")
        return cls(root, url)

    @property
    def location(self) -> str:
        """The URL or the path by which users know the warehouse."""
        return self.url or str(self.root)

    @property
    def raw(self) -> Path:
        return self.root / "raw"

    @property
    def has_raw(self) -> bool:
        return self.raw.is_dir() and any(not entry.name.startswith(".") for entry in self.raw.iterdir())

    @property
    def catalog(self) -> Path:
        return self.root / "warehouse.duckdb"

    @property
    def current(self) -> Path:
        return self.root / "parquet" / "current"

    @property
    def snapshots(self) -> Path:
        return self.root / "parquet" / "snapshots"

    @property
    def state(self) -> Path:
        """The folder of locks, copies of remote sources and the last run's outcome. No table depends on it."""
        return self.root / "state"

    @property
    def scratch(self) -> Path:
        """The folder of a running build's files. Whatever is here when a build starts was left by a killed one."""
        return self.root / "parquet" / ".scratch"

    @property
    def is_own(self) -> bool:
        """Whether the current user owns the whole data folder, so that a reader may write there.

        The right to write is not enough. Root has it, but the owner's builds can neither link nor replace root's files.
        """
        with suppress(PermissionError):
            folders = (self.root, self.snapshots.parent, self.snapshots, self.state)
            return all(folder.stat().st_uid == os.geteuid() for folder in folders if folder.exists())
        return False

    def make_state(self) -> None:
        """Creates the data folder and its `state`, if they are missing."""
        if self.url:
            # The warehouse in a store may be private, so its copy in the cache is for this user alone.
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.state.mkdir(parents=True, exist_ok=True)

    def portable(self, location: str) -> str:
        """Makes a path inside the data folder relative, so that it is still right after the folder is moved."""
        return str(Path(location).relative_to(self.root)) if Path(location).is_relative_to(self.root) else location


def table_folder(snapshot: Path, table: str) -> Path:
    """The folder of a table's files. Internal tables lie one level deeper, so `current/*/*.parquet` misses them."""
    schema, _, name = table.rpartition(".")
    return snapshot / f"_{schema}" / name if schema else snapshot / name


def part_path(snapshot: Path, table: str, part: int = 0) -> Path:
    return table_folder(snapshot, table) / f"part-{part:05}.parquet"


def new_part(snapshot: Path, table: str, part: int = 0) -> Path:
    """Returns the path at which to write a table's Parquet file number `part`, and deletes any file that is there.

    That file may be a hard link into an older snapshot, which writing over it would change.
    """
    path = part_path(snapshot, table, part)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    return path


def parts(snapshot: Path, table: str) -> list[Path]:
    return sorted(table_folder(snapshot, table).glob("*.parquet"), key=str)


def recent_files(snapshot: Path, table: str, range_count: int) -> list[Path]:
    """Returns the file of recent rows, if the table has one. It follows the files of the ranges of crate names."""
    return [path] if (path := part_path(snapshot, table, range_count)).exists() else []


def changes_folder(work: Path) -> Path:
    """The folder of Parquet files in which a build lists the releases whose index line has changed."""
    return work / "changes"
