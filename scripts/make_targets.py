"""Writes resolution/targets.toml from the installed rustc. It needs no target's standard library."""

import json
import os
import subprocess

from cratehouse.resolution.platforms import CFG_FILE


def rustc(*arguments: str, **environment: str) -> str:
    done = subprocess.run(["rustc", *arguments], env=os.environ | environment, check=True, capture_output=True)
    return done.stdout.decode()


def targets_file() -> str:
    # Only an unstable option tells the tiers. The values are read without it, or unstable ones would be among them.
    specs = json.loads(rustc("-Zunstable-options", "--print", "all-target-specs-json", RUSTC_BOOTSTRAP="1"))
    triples = sorted(triple for triple, spec in specs.items() if spec["metadata"]["tier"] in (1, 2))
    version = rustc("--version").split()[1]
    lines = [
        f"# `rustc --print cfg` of Rust {version} for each tier 1 and 2 target. scripts/make_targets.py writes it."
    ]
    for triple in triples:
        lines.append(f"\"{triple}\" = '{' '.join(rustc('--print', 'cfg', '--target', triple).split())}'")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    CFG_FILE.write_text(targets_file(), encoding="utf-8")
