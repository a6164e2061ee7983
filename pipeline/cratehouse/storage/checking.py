"""Finds the files of a snapshot that a store has lost or damaged, for `status`."""

from cratehouse.common.parallel import threaded
from cratehouse.common.terminal import progress
from cratehouse.storage.client import TRANSFERS, DamagedFile, Store
from cratehouse.storage.records import StoredSnapshot, listed_files, names_of
from cratehouse.warehouse.manifest import Manifest
from cratehouse.warehouse.stored_files import stored_name


def find_damaged_files(store: Store, snapshot: StoredSnapshot, manifest: Manifest, verify: bool) -> list[str]:
    """Returns a phrase for each file that is missing or has a wrong size. With `verify`, it reads each file instead.

    Over HTTP there is no listing, so only `verify` finds anything.
    """
    names = sorted(names_of(snapshot, manifest))
    if verify:
        return _with_wrong_checksums(store, names)
    if store.is_http:
        return []
    listed, sizes = listed_files(store), {stored_name(part.sha256): part.size for part in manifest.parts}
    return [
        f"{store.url}/{name} " + ("has a wrong size" if name in listed else "is missing")
        for name in names
        if name not in listed or listed[name].size != sizes.get(name, listed[name].size)
    ]


def _with_wrong_checksums(store: Store, names: list[str]) -> list[str]:
    def problem(name: str) -> str | None:
        try:
            for _ in store.checked_pieces(name):
                pass
        except DamagedFile as error:
            return str(error)
        return None

    found = []
    with progress("files checked", len(names)) as advance:
        for phrase in threaded(problem, names, TRANSFERS):
            found += [phrase] if phrase else []
            advance(1)
    return found
