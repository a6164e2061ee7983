"""Works out how a result's table fits the page, from the lengths of its texts. A report has no script to measure."""

from dataclasses import dataclass

# A cell of up to this many characters stays on one line, and a column with a longer one is at least this wide.
_ONE_LINE = 18
# The characters that fit across a section, with room to spare, and the class of `page.css` for a table within that.
_ROOM = {34: "", 72: "cards-below-medium", 124: "cards-below-wide"}
_PADDING = 2


@dataclass(frozen=True)
class TableLayout:
    # The class that turns the rows into a list on a screen that is too narrow for the columns.
    css_class: str
    # For each column whose texts may wrap, its least width in characters.
    wrapping: dict[str, int]


def layout_of(texts: dict[str, list[str]]) -> TableLayout:
    """Lays out a table from the texts in each of its columns."""
    longest = {name: max(map(len, cells), default=0) for name, cells in texts.items()}
    # A column's title may wrap between its words.
    widths = {name: max(min(length, _ONE_LINE), *map(len, name.split("_"))) for name, length in longest.items()}
    total = sum(widths.values()) + _PADDING * len(widths)
    return TableLayout(
        next((css_class for room, css_class in _ROOM.items() if total <= room), "cards-always"),
        {name: widths[name] for name, length in longest.items() if length > _ONE_LINE},
    )
