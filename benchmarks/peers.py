"""Loads index lines into DuckDB with dlt, as someone without Cratehouse might.

python benchmarks/peers.py lines.jsonl OUT_DIR
"""

import json
import os
import sys
from pathlib import Path


def load_with_dlt(lines: Path, out: Path) -> None:
    os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
    import dlt

    # Left alone, dlt would make a table of every feature name.
    maps = {name: {"data_type": "json"} for name in ("features", "features2")}
    with lines.open() as file:
        releases = dlt.resource(map(json.loads, file), name="releases", columns=maps)
        destination = dlt.destinations.duckdb(str(out / "peer.duckdb"))
        dlt.pipeline("registry", pipelines_dir=str(out / "state"), destination=destination).run(releases)


if __name__ == "__main__":
    load_with_dlt(Path(sys.argv[1]), Path(sys.argv[2]))
