"""Builders for small advisory databases."""

import json
import shutil


def advisory(id, package, patched=(), unaffected=(), title="A flaw", **fields):
    """The path and text of an advisory's file."""
    about = {"id": id, "package": package, "date": "2024-05-06"} | fields
    toml = "".join(f"{key} = {json.dumps(value)}\n" for key, value in about.items())
    versions = f"patched = {json.dumps(patched)}\nunaffected = {json.dumps(unaffected)}\n"
    text = f"```toml\n[advisory]\n{toml}\n[versions]\n{versions}```\n\n# {title}\n\nWhat goes wrong.\n"
    return f"crates/{package}/{id}.md", text


def write_advisories(folder, *files):
    shutil.rmtree(folder / "crates", ignore_errors=True)
    for name, content in files:
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder
