"""What all pages share: templates that escape every value, and the way in which a page is saved."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
from markupsafe import Markup, escape

from cratehouse.common.errors import CratehouseError
from cratehouse.common.files import replacing
from cratehouse.common.templates import TEMPLATES
from cratehouse.common.terminal import printable_lines


def _prose(text: str) -> Markup:
    """Escapes a text for HTML, and marks what stands in backquotes as code."""
    return Markup(re.sub("`(.*?)`", r"<code>\1</code>", str(escape(text))))


HTML_TEMPLATES = TEMPLATES.overlay(autoescape=True, finalize=None)
HTML_TEMPLATES.filters = TEMPLATES.filters | {"prose": _prose, "sql": printable_lines}


@contextmanager
def page_written_to(output: Path) -> Iterator[Callable[[str], None]]:
    """Checks the name of a page's file before the block makes the page, and yields the function that saves it."""

    def write(html: str) -> None:
        with replacing(output) as draft:
            draft.write_text(html, encoding="utf-8")

    if output.is_dir() or not output.parent.is_dir():
        raise CratehouseError(f"Cannot write {output}. Give -o the name of a file in a folder that exists.")
    try:
        yield write
    except duckdb.Error as error:
        raise CratehouseError(str(error).removeprefix("Invalid Input Error: ")) from error
