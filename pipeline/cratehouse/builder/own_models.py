"""Finds the models and tests of the folder that `--models` names."""

from cratehouse.common.errors import CratehouseError
from cratehouse.models.folder import UsersFile, read_users_files, sql_files_in
from cratehouse.models.sql_files import our_models
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import Snapshot
from cratehouse.warehouse.schema import TABLES


def read_folder(data: DataFolder, location: str | None, published: Snapshot | None) -> list[UsersFile]:
    """If a remembered folder is gone, each of its models fails and keeps its rows."""
    if not location:
        return []
    folder, entries = data.root / location, published.manifest.entries if published else []
    is_remembered = published and published.manifest.settings.get("models") == location
    if folder.is_dir():
        paths = sql_files_in(folder)
    elif not (is_remembered and (paths := {entry.file: folder / entry.file for entry in entries if entry.file})):
        raise CratehouseError(f"The models folder {folder} does not exist. Check the path given to --models.")
    return read_users_files(paths, [*TABLES, *(model.name for model in our_models())], entries)
