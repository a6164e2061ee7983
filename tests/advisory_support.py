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


def affected(name, *events, type="ECOSYSTEM", ecosystem="crates.io", **fields):
    """An entry of an OSV record. An event is written like `fixed 1.2.0`."""
    ranges = [{"type": type, "events": [dict([event.split(" ")]) for event in events]}] if events else []
    return {"package": {"ecosystem": ecosystem, "name": name}, "ranges": ranges} | fields


def osv(id, *entries, **fields):
    """The path and text of an OSV record."""
    record = {"id": id, "modified": "2024-05-07T00:00:00Z", "summary": "A flaw", "affected": entries} | fields
    return f"{id}.json", json.dumps(record, indent=2, ensure_ascii=False)
