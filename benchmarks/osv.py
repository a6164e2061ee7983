"""Writes an archive like osv.dev's: RustSec's real export, and made-up records of GitHub's about the same crates."""

import json
import zipfile
from itertools import cycle, islice
from pathlib import Path

RECORDS = 3_000


def generate(path: Path, export: Path) -> Path:
    """Each of RustSec's records that names one of GitHub's gets that twin. The rest are flaws of their own."""
    real = [json.loads(file.read_bytes()) for file in sorted(export.rglob("*.json"))]
    twins = {
        alias: record | {"id": alias, "aliases": []}
        for record in real
        for alias in record.get("aliases", ())
        if alias.startswith("GHSA-")
    }
    others = (record | {"id": f"GHSA-made-up-{number}", "aliases": []} for number, record in enumerate(cycle(real)))
    records = [*real, *twins.values()]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for record in [*records, *islice(others, RECORDS - len(records))]:
            archive.writestr(f"{record['id']}.json", json.dumps(record, indent=2))
    return path
