"""Tries the user's SQL models on the published data. It makes only temporary objects, and so needs no lock."""

from difflib import get_close_matches
from pathlib import Path

from cratehouse.common.database import Connection, qualified
from cratehouse.common.errors import CratehouseError
from cratehouse.common.graphs import distances
from cratehouse.common.parquet_types import write_rows
from cratehouse.models.folder import read_users_models, sql_files_in
from cratehouse.models.runner import Runner
from cratehouse.models.sql_files import HISTORY_SUFFIX, Model
from cratehouse.warehouse import stored_files
from cratehouse.warehouse.layout import new_part
from cratehouse.warehouse.manifest import Manifest, Snapshot
from cratehouse.warehouse.staging import Staging


def try_models(
    db: Connection, manifest: Manifest, snapshot: Path | None, scratch: Path, paths: list[Path], selected: list[str]
) -> Runner:
    """Builds and tests the models at `paths`, or only the `selected` ones, in `scratch`. The runner has the outcome.

    `snapshot` is the folder of the published Parquet files. An exported file has none.
    """
    ours = {entry.name: entry for entry in manifest.entries if not entry.is_users}
    models = read_users_models(_by_file(paths), {name: entry.kind for name, entry in ours.items()}, manifest.entries)
    models = _needed(models, selected, manifest) if selected else models
    incremental = [model.name for model in models if model.header.is_incremental]
    if snapshot:
        stored_files.fetch(db, manifest.parts_of(incremental + [model.name + HISTORY_SUFFIX for model in models]))
    else:
        snapshot = scratch / "exported"
        for name in (entry.name for entry in manifest.entries if entry.kind == "table" and entry.name in incremental):
            write_rows(db, f"FROM {qualified(name)}", new_part(snapshot, name))
    staging = Staging(scratch / "tables", Snapshot(snapshot, manifest), Path.symlink_to)
    runner = Runner(db, staging, is_preview=True)
    runner.entries |= ours
    with runner.users_models(models):
        runner.build_ready()
    return runner


def _by_file(paths: list[Path]) -> dict[str, Path]:
    found: dict[Path, str] = {}
    for path in paths:
        if not path.exists():
            raise CratehouseError(
                f"{path} does not exist. Name a `.sql` file or a folder. A model's name needs --select."
            )
        for name, file in (sql_files_in(path) if path.is_dir() else {path.name: path}).items():
            found.setdefault(file.absolute(), str(file) if name in found.values() else name)
    if not found:
        raise CratehouseError(f"There is no `.sql` file in {', '.join(map(str, paths))}.")
    return {name: file for file, name in found.items()}


def _needed(models: list[Model], selected: list[str], manifest: Manifest) -> list[Model]:
    """Returns the `selected` models, the tests that read them, and their upstream models that have to be rebuilt.

    An upstream model is rebuilt if it, or a model that it reads, has changed or failed since it was last published.
    """
    known = [model.name for model in models]
    for name in selected:
        if name.lower() not in known:
            alike = get_close_matches(name, known, n=1)
            hint = f" Did you mean `{alike[0]}`?" if alike else ""
            raise CratehouseError(f"No model or test is named `{name}`.{hint}")
    chosen = {model.id for model in models if model.name in map(str.lower, selected)}
    chosen |= {model.id for model in models if model.is_test and model.inputs & chosen}
    failed = {failure.name for failure in manifest.failures if failure.kind == "model"}
    published = {entry.name: entry.fingerprint for entry in manifest.entries if entry.name not in failed}
    changed: set[str] = set()
    for model in models:
        if published.get(model.id) != model.fingerprint or model.inputs & changed:
            changed.add(model.id)
    needed = distances(chosen, {model.id: (model.inputs | model.tested_against) & changed for model in models})
    return [model for model in models if model.id in needed]
