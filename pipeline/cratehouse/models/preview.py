"""Tries models on the published snapshot. All that it makes is temporary, so it needs no lock."""

from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from cratehouse.common.errors import CratehouseError
from cratehouse.common.graphs import distances
from cratehouse.models.folder import UsersFile, read_users_files, sql_files_in
from cratehouse.models.target import Target
from cratehouse.models.trial import Trial
from cratehouse.warehouse.manifest import Manifest


def try_models(target: Target, manifest: Manifest, paths: list[Path], selected: list[str]) -> Trial:
    ours = [entry.name for entry in manifest.entries if not entry.is_users]
    files = read_users_files(_by_file(paths), ours, manifest.entries)
    return Trial(target, _needed(files, selected, manifest) if selected else files, ours).run()


def _by_file(paths: list[Path]) -> dict[str, Path]:
    found: dict[Path, str] = {}
    for path in paths:
        if not path.exists():
            raise CratehouseError(
                f"{path} does not exist. Name a `.sql` file or a folder. A model's name needs --select."
            )
        for file, each in (sql_files_in(path) if path.is_dir() else {path.name: path}).items():
            found.setdefault(each.absolute(), str(each) if file in found.values() else file)
    if not found:
        raise CratehouseError(f"There is no `.sql` file in {', '.join(map(str, paths))}.")
    return {file: path for path, file in found.items()}


def _needed(files: list[UsersFile], selected: list[str], manifest: Manifest) -> list[UsersFile]:
    """The selected models, the tests that name them, and what these read unless it is published just as it is now."""
    known = [each.model.name for each in files]
    for name in selected:
        if name.lower() not in known:
            alike = "".join(f" Did you mean `{each}`?" for each in get_close_matches(name, known, n=1))
            raise CratehouseError(f"No model or test is named `{name}`.{alike}")
    chosen = {each.name for each in files if each.model.name in map(str.lower, selected)}
    chosen |= {each.name for each in files if each.is_test and each.inputs & chosen}

    failed = {each.name for each in manifest.failures}
    published = {entry.name: entry.fingerprint for entry in manifest.entries if entry.name not in failed}
    changed: set[str] = set()
    for each in files:
        if published.get(each.name) != each.fingerprint or each.inputs & changed:
            changed.add(each.name)
    chosen = set(distances(chosen, {each.name: (each.inputs | each.tested_against) & changed for each in files}))
    return [
        replace(each, inputs=each.inputs & chosen, tested_against=each.tested_against & chosen)
        for each in files
        if each.name in chosen
    ]
