"""Finds the local paths that a snapshot mentions, so that an exported file does not reveal them."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from cratehouse.common.database import literal
from cratehouse.common.locations import advisory_databases
from cratehouse.warehouse.manifest import Manifest

# Python and DuckDB read this pattern alike. Its group keeps `/data` from matching inside `https://host/data`.
_BEFORE_A_PATH = r"(^|[^\w/.:%*-])(?:[\w+]*file://)?"
_LOCATION = re.compile(r"(?:[\w+]*file://)?(/[^{]+)")
_PATH_IN_PROSE = re.compile(_BEFORE_A_PATH + r"""(/[^\s'"`,;()]+)""")
_QUOTED_DATA_FILE = re.compile(
    r"""['"](?:file://)?(/[^'"\n]+\.(?:[ct]sv|txt|\w*json\w*|parquet|xlsx|duckdb|gz|zst))['"]"""
)


class LocalPaths:
    """Finds the local paths that a snapshot mentions in a text, or shortens them, as `/home/me/index` to `index`."""

    def __init__(self, manifest: Manifest, data: Path) -> None:
        found = {*map(_path_of, [str(data), *_locations(manifest)])}
        for entry in (entry for entry in manifest.entries if entry.is_users):
            found.update(_paths_in(" ".join([entry.sql, entry.description, *entry.columns.values()])))
        # The longest goes first, because a shorter one may be its folder.
        paths = sorted(filter(None, found), key=lambda path: (-len(path), path))
        self._replacements = [
            (_BEFORE_A_PATH + re.escape(path), Path(path).name.replace("\\", "\\\\")) for path in paths
        ]
        self.pattern = f"{_BEFORE_A_PATH}(?:{'|'.join(map(re.escape, paths))})"

    def are_in(self, text: str) -> bool:
        return bool(re.search(self.pattern, text))

    def shortened(self, text: str) -> str:
        for pattern, name in self._replacements:
            text = re.sub(pattern, rf"\g<1>{name}", text)
        return text

    def shortened_in_sql(self, expression: str) -> str:
        for pattern, name in self._replacements:
            replacement = literal(rf"\1{name}")
            expression = f"regexp_replace({expression}, {literal(pattern)}, {replacement}, 'g')"
        return expression


def _locations(manifest: Manifest) -> Iterable[str]:
    settings = manifest.settings
    yield from (*advisory_databases(settings), *settings.get("projects", ()))
    yield from (settings.get(name) or "" for name in ("dump", "models"))
    yield from (text or "" for source in manifest.sources for text in (source.name, source.download, source.url))
    yield from (name for change in manifest.input_changes for name in (*change.before, *change.after))


def _path_of(location: str) -> str:
    """Returns the absolute path in a location, or `""` if the location is remote or relative."""
    found = _LOCATION.match(location)
    return found[1].rstrip("/") if found else ""


def _paths_in(text: str) -> Iterable[str]:
    """Yields the local paths in a model's SQL or descriptions.

    A text such as `/api/v1` is no path, so a text counts only if it names a data file or its first two folders exist.
    """
    yield from _QUOTED_DATA_FILE.findall(text)
    for _, path in _PATH_IN_PROSE.findall(text):
        if len(names := Path(path).parts) > 2 and os.path.lexists(Path(*names[:3])):
            yield path.rstrip("/.")
