"""Fills the Jinja templates that lay out a command's output. Each template lies beside the module that uses it."""

import shlex

from jinja2 import Environment, PackageLoader, StrictUndefined

from cratehouse.common import markdown
from cratehouse.common.advisory_pages import page_of
from cratehouse.common.terminal import printable, time_and_age

TEMPLATES = Environment(
    loader=PackageLoader("cratehouse", ""),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    # No value can add a line to the output, or send a terminal a control character.
    finalize=lambda value: printable(str(value)),
)
TEMPLATES.filters |= {
    "markdown": markdown.escaped,
    "number": "{:,}".format,
    "page_of": page_of,
    "shell": shlex.join,
    "time_and_age": time_and_age,
}


def render(template: str, **values: object) -> str:
    """Fills a template, which is named by its path in the package. The text has no empty line at either end."""
    return TEMPLATES.get_template(template).render(values).strip("\n")
