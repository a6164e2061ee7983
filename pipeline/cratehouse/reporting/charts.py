"""Draws the result of a query as a chart, in SVG that can stand inside an HTML page."""

import io
import math
import re
import warnings
from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib import dates, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from cratehouse.common.terminal import printable
from cratehouse.reporting.outline import Section

# The values of each column of a result, by the column's name.
Columns = dict[str, list[Any]]

_BLUE, _AMBER, _RED = "#2f6690", "#d9922e", "#c0392b"
_LEVEL_COLOURS = {
    "critical": "#7b1d14",
    "high": _RED,
    "not_scored": "#8d77ad",
    "medium": _AMBER,
    "low": _BLUE,
    "warnings": "#b9c4ce",
}
_MOST_BARS, _MOST_LANES = 15, 18
_DAYS = (date(1970, 1, 1).toordinal(), date(2200, 1, 1).toordinal())
_STYLE = Path(__file__).with_name("charts.mplstyle")


class Size(NamedTuple):
    """How wide a chart is, and how much fits across it."""

    inches: float
    most_ticks: int
    most_dates: int
    longest_label: int
    legend_columns: int
    panels_abreast: int


_WIDE, _NARROW = Size(9.6, 18, 9, 44, 6, 3), Size(3.9, 7, 5, 24, 3, 1)


def as_svg(section: Section, rows: Columns) -> str:
    """Draws a section's chart for a wide screen and for a narrow one, and returns two `<svg>` elements."""
    return _drawn(section, rows, _WIDE) + _drawn(section, rows, _NARROW)


def _drawn(section: Section, rows: Columns, size: Size) -> str:
    # The salt keeps the identifiers of one chart apart from those of the page's other charts.
    with style.context(["default", _STYLE, {"svg.hashsalt": f"{section.title} {size}"}]), warnings.catch_warnings():
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = _CHARTS[section.chart](size, rows, **section.chart_columns)
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = text.getvalue()
    return re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])


def bars(size: Size, rows: Columns, label: str, value: str, flag: str | None = None) -> Figure:
    """Draws the first rows as horizontal bars. A row in which the column `flag` is true gets another colour."""
    values = _numbers(rows[value][:_MOST_BARS])
    figure, axes = _figure(size, 0.55 + 0.25 * len(values))
    flags = rows[flag][:_MOST_BARS] if flag else [False] * len(values)
    drawn = axes.barh(range(len(values)), values, height=0.68, color=[_AMBER if is_set else _BLUE for is_set in flags])
    axes.bar_label(drawn, fmt="{:,.0f}", padding=4)
    if flag and True in flags:
        figure.legend([drawn[flags.index(True)]], [flag], loc="outside upper right")
    axes.margins(x=0.8 / size.inches)
    _label_bars(size, axes, rows[label], _words(value))
    return figure


def bars_by_severity(size: Size, rows: Columns, label: str) -> Figure:
    """Draws the first rows as horizontal bars, each stacked from its counts of findings by severity."""
    labels = rows[label][:_MOST_BARS]
    figure, axes = _figure(size, 0.65 + 0.2 * len(_LEVEL_COLOURS) / size.legend_columns + 0.27 * len(labels))
    ends = [0] * len(labels)
    for level, colour in _LEVEL_COLOURS.items():
        counts = rows[level][:_MOST_BARS]
        drawn = axes.barh(range(len(labels)), counts, left=ends, height=0.68, color=colour, label=_words(level))
        ends = [end + count for end, count in zip(ends, counts, strict=True)]
    axes.bar_label(drawn, [f"{end:,}" for end in ends], padding=4)
    axes.set_xlim(0, max(*ends, 1) * (1 + 0.8 / size.inches))
    _label_bars(size, axes, rows[label], "Open findings")
    figure.legend(loc="outside upper right", ncols=size.legend_columns, handlelength=1, columnspacing=1.2)
    return figure


def columns(size: Size, rows: Columns, label: str, value: str) -> Figure:
    """Draws every row as a vertical bar, whose height is the column `value`."""
    figure, axes = _figure(size, 2.8)
    count = len(rows[label])
    axes.bar(range(count), rows[value], width=0.8, color=_BLUE)
    ticks = _thinned(count, size.most_ticks)
    axes.set_xticks(ticks, [_label(rows[label][tick], size.longest_label) for tick in ticks])
    # A few columns keep their width, in the middle.
    spare = max(0.8, (size.most_ticks - 2 - count) / 2)
    axes.set(xlim=(-spare, count - 1 + spare), title=_words(value))
    _count_upwards(axes)
    return figure


def by_month(size: Size, rows: Columns, values: list[str]) -> Figure:
    """Draws a step chart over the column `month` for each of the columns `values`. The rows come newest first."""
    # The latest month needs an end to have a width.
    starts = [rows["month"][0] + timedelta(days=30), *rows["month"]]
    figure = _steps(size, starts, {value: _numbers([rows[value][0], *rows[value]]) for value in values})
    for axes in figure.axes:
        _dates_across(size, axes, starts)
    return figure


def by_day(size: Size, rows: Columns, values: list[str]) -> Figure:
    """Draws a step chart over the column `day` for each of the columns `values`. The rows come newest first."""
    days = rows["day"]
    figure = _steps(size, days, {value: rows[value] for value in values}, marker="o", markersize=3.5, clip_on=False)
    for axes in figure.axes:
        _dates_across(size, axes, [days[-1] - timedelta(days=2), days[0]])
        # Nothing is known of any later day.
        axes.set_xlim(right=days[0])
    return figure


def timeline(size: Size, rows: Columns) -> Figure:
    """Draws a crate's releases as dots by publish time, with one line for each compatible range.

    The rows come newest first. If any lacks a publish time, all are placed in version order.
    """
    count = len(rows["version"])
    dated = None not in rows["published_at"]
    across = rows["published_at"] if dated else list(range(count - 1, -1, -1))
    lanes = {name: lane for lane, name in enumerate(dict.fromkeys(reversed(rows["version_range"])))}
    upwards = [lanes[name] for name in rows["version_range"]]
    figure, axes = _figure(size, 1.1 + 0.24 * min(len(lanes), _MOST_LANES))
    kinds = [
        "yanked" if yanked else "pre-release" if early else "release"
        for yanked, early in zip(rows["yanked"], rows["prerelease"], strict=True)
    ]
    for kind, marker, colour in (("release", "o", _BLUE), ("pre-release", "D", _AMBER), ("yanked", "X", _RED)):
        if points := [
            (x, y) for x, y, release_kind in zip(across, upwards, kinds, strict=True) if release_kind == kind
        ]:
            xs, ys = zip(*points, strict=True)
            points_across = 5.5 if marker == "D" else 7
            axes.plot(xs, ys, marker, color=colour, markersize=points_across, markeredgewidth=0, alpha=0.85, label=kind)
    names, ticks = list(lanes), _thinned(len(lanes), _MOST_LANES)
    axes.set_yticks(ticks, [_label(names[tick], size.longest_label) for tick in ticks])
    axes.set_ylim(-0.7, len(lanes) - 0.3)
    axes.grid(axis="y")
    figure.legend(loc="outside upper right", ncols=3, handletextpad=0.1)
    if dated:
        _dates_across(size, axes, rows["published_at"])
    else:
        ticks = _thinned(count, size.most_ticks // 2 - 1)
        axes.set_xticks(ticks, [_label(rows["version"][count - 1 - tick], 16) for tick in ticks])
    return figure


def _numbers(values: list[Any]) -> list[float]:
    """Returns a column as floats. A NULL becomes NaN, for which nothing is drawn."""
    return [math.nan if value is None else float(value) for value in values]


def _figure(size: Size, height: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(size.inches, height))
    return figure, figure.add_subplot()


def _steps(size: Size, times: list[Any], panels: Columns, **line_style: Any) -> Figure:
    """Draws each column of `panels` as a filled step chart of its own. The values come newest first."""
    abreast = min(len(panels), size.panels_abreast)
    down = -(-len(panels) // abreast)
    figure = Figure(figsize=(size.inches, 0.8 + 2 * down))
    for place, (name, counts) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(down, abreast, place, title=_words(name))
        axes.fill_between(times, counts, step="pre", color=_BLUE, alpha=0.14, linewidth=0)
        axes.step(times, counts, where="pre", color=_BLUE, linewidth=1.6, **line_style)
        _count_upwards(axes)
    return figure


def _label_bars(size: Size, axes: Axes, labels: list[str], title: str) -> None:
    """Labels a chart of horizontal bars, from the top down. The title says so if only the first rows are drawn."""
    shown = _labels(labels[:_MOST_BARS], size.longest_label)
    if len(labels) > len(shown):
        title += f", in the first {len(shown)} of {len(labels):,} rows"
    axes.set_yticks(range(len(shown)), shown)
    # The labels may leave too little room above the bars alone, so the title stands below the whole figure.
    axes.set(xticks=[], ylim=(len(shown) - 0.5, -0.5))
    axes.figure.supxlabel(title, fontsize="medium")
    axes.spines["bottom"].set_visible(False)


def _count_upwards(axes: Axes) -> None:
    # Counts that are all 0 would get an axis of fractions.
    axes.set_ylim(0, max(1, axes.get_ylim()[1]))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.grid(axis="y")


def _dates_across(size: Size, axes: Axes, times: list[date]) -> None:
    # A registry may write year 1 or 9999 for an unknown time, and matplotlib refuses a limit or tick beyond those.
    first, last = (min(max(time.toordinal(), _DAYS[0]), _DAYS[1]) for time in (min(times), max(times)))
    margin = min(max(3, (last - first) // 40), 300)
    axes.set(xlim=(date.fromordinal(first - margin), date.fromordinal(last + margin)))
    locator = dates.AutoDateLocator(minticks=size.most_dates // 3, maxticks=size.most_dates)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def _thinned(count: int, most: int) -> range:
    """Picks at most `most` evenly spaced positions out of `count`, for an axis's labels. The last is always picked."""
    step = -(-count // most)
    return range((count - 1) % step, count, step)


def _label(text: str, longest: int) -> str:
    text = printable(text)
    return text if len(text) <= longest else text[: longest - 1] + "…"


def _labels(texts: list[str], longest: int) -> list[str]:
    """Shortens labels at their ends. A path loses its start instead, since the projects of a repository share that."""
    return [
        "…" + text[1 - longest :]
        if len(text) > longest and re.fullmatch(r"[\w.-]+(/[\w.-]+)+", text)
        else _label(text, longest)
        for text in texts
    ]


def _words(column: str) -> str:
    return re.sub("(?<!_by)_count", "s", column).removesuffix("_count").replace("_", " ").capitalize()


_CHARTS: dict[str, Callable[..., Figure]] = {
    chart.__name__: chart for chart in (bars, bars_by_severity, columns, by_month, by_day, timeline)
}
