"""Writes one JSON document for each release, in the folder layout of the Mirror-Crates tool."""

from pathlib import Path

from cratehouse.common.files import writing
from cratehouse.exporting.selection import Selection
from cratehouse.parsing.record import SIDECAR_KEYS, sidecar_document


def write_sidecars(selection: Selection, folder: Path) -> None:
    for batch in selection.batches():
        for crate in batch["plain_name"].unique():
            (folder / mirror_folder(crate)).mkdir(parents=True, exist_ok=True)
        for release in batch.iter_rows(named=True):
            # Two releases share a file name where the file system ignores case. That must not pass unseen.
            path = folder / mirror_folder(release["plain_name"]) / f"{release['crate_file']}.json"
            with writing(path), path.open("xb") as file:
                file.write(sidecar_document(release["record"], {key: release[key] for key in SIDECAR_KEYS}))


def mirror_folder(crate: str) -> str:
    if len(crate) <= 3:
        return crate
    first = 2 if crate[1] == "-" and crate[0] not in "123" else 1
    return f"{crate[:first]}/{crate[first : first + 2]}"
