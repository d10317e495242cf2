"""Draws the charts of docs/performance.md from that page's own tables.

A chart is two lines, anywhere below its table:

    ![TITLE](charts/NAME.svg)
    <!-- chart: LABEL COLUMN | AXIS TITLE | VALUE COLUMN | LEGEND = VALUE COLUMN | log -->

It has bars from zero or, with the field `log`, dots on a logarithmic axis.
"""

import re
import textwrap
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
_PARTS = re.compile(
    r"^(?P<table>(?:\|.*\n)+)"
    r"|^!\[(?P<title>.*)\]\((?P<file>charts/[\w-]+\.svg)\)(?:\s*<!-- chart:(?P<fields>.*)-->)?",
    re.MULTILINE,
)
_FIGURE = re.compile(r"(\d+(?:,\d{3})*(?:\.\d+)?)(?: (ns|µs|ms|s)\b|[×%])?")  # noqa: RUF001
_SECONDS = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1.0}
_COLOURS = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9"  # distinct to the colour-blind


class Point(NamedTuple):
    row: int
    value: float
    text: str


class Chart(NamedTuple):
    file: str
    title: str
    axis: str
    is_log: bool
    heading: str
    labels: list[str]
    series: dict[str, list[Point]]

    @property
    def digest(self) -> str:
        """Kept in the SVG, so that a test can tell a stale one with no need to draw it."""
        return sha256(repr(self).encode()).hexdigest()


def charts(page: str) -> Iterator[Chart]:
    table = ""
    for part in _PARTS.finditer(page):
        if part["table"]:
            table = part["table"]
        elif not table or (part["fields"] or "").count("|") < 2:
            raise ValueError(
                f"{part['file']} needs a table above it, and below it"
                " <!-- chart: LABEL COLUMN | AXIS TITLE | VALUE COLUMN -->"
            )
        else:
            yield _chart(part["file"], part["title"], _cells(part["fields"]), table)


def _cells(line: str) -> list[str]:
    return [re.sub(r"[*`]", "", cell).strip() for cell in line.strip("|").split("|")]


def _chart(file: str, title: str, fields: list[str], table: str) -> Chart:
    headings, _, *rows = map(_cells, table.splitlines())
    is_log = fields[-1] == "log"
    label, axis, *wanted = fields[: len(fields) - is_log]

    def column(heading: str) -> list[str]:
        if headings.count(heading) != 1:
            raise ValueError(f"{file}: {heading!r} has to be exactly one of {headings}")
        return [row[headings.index(heading)] for row in rows]

    found = {
        field.split(" = ")[0]: [*map(_FIGURE.search, column(field.split(" = ")[-1]))]
        for field in wanted
    }
    kept = [n for n in range(len(rows)) if any(figures[n] for figures in found.values())]
    units = {figure[2] for figures in found.values() for figure in figures if figure}
    if not units or (None in units and len(units) > 1):
        raise ValueError(f"{file}: the columns have to hold figures, and all or none of them times")
    unit = min(units, key=lambda each: _SECONDS.get(each, 1))

    def point(row: int, figure: re.Match[str]) -> Point:
        scale = round(_SECONDS[figure[2]] / _SECONDS[unit]) if unit else 1
        return Point(row, float(figure[1].replace(",", "")) * scale, figure[0])

    series = {
        name: [point(row, figure) for row, n in enumerate(kept) if (figure := figures[n])]
        for name, figures in found.items()
    }
    axis += f" ({unit})" * bool(unit) + ", log scale" * is_log
    return Chart(file, title, axis, is_log, label, [column(label)[n] for n in kept], series)


def draw(chart: Chart, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update(
        {"svg.fonttype": "none", "svg.hashsalt": "chart", "font.size": 9, "text.parse_math": False}
    )
    count, rows = len(chart.series), len(chart.labels)
    # It has a white ground of its own, so that it reads the same on a dark page.
    figure = Figure((7.5, 1.2 + rows * (0.2 + 0.17 * count)), layout="constrained")
    axes, width = figure.subplots(), 0.8 / count
    for n, (name, points) in enumerate(chart.series.items()):
        places = [point.row + (n - (count - 1) / 2) * width for point in points]
        values, colour = [point.value for point in points], _COLOURS[n % len(_COLOURS)]
        if chart.is_log:
            axes.plot(values, places, "o", color=colour, label=name)
        else:
            axes.barh(places, values, width * 0.9, color=colour, label=name)
        for point, place in zip(points, places, strict=True):
            at = point.value, place
            axes.annotate(point.text, at, (5, 0), textcoords="offset points", va="center")
    axes.set_xscale("log" if chart.is_log else "linear")
    axes.margins(x=0.14)
    axes.xaxis.set_major_formatter("{x:,.10g}")
    axes.xaxis.set_minor_formatter("")
    axes.set_yticks(range(rows), [textwrap.fill(label, 40) for label in chart.labels])
    axes.set(xlabel=chart.axis, ylabel=chart.heading, ylim=(rows - 0.5, -0.5), axisbelow=True)
    axes.grid(axis="x", color="#e5e5e5")
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(chart.title, fontweight="bold")
    if count > 1:
        figure.legend(loc="outside lower center", ncols=count, frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None, "Identifier": chart.digest})


def faults(page: Path) -> list[str]:
    """The files that are missing, stale or no longer on the page."""
    wanted = {page.parent / chart.file: chart.digest for chart in charts(page.read_text("utf-8"))}
    drawn = {path: path.read_text("utf-8") for path in page.parent.glob("charts/*.svg")}
    current = {path for path, digest in wanted.items() if digest in drawn.get(path, "")}
    return sorted(path.name for path in {*wanted, *drawn} - current)


def redraw(page: Path) -> None:
    wanted = {page.parent / chart.file: chart for chart in charts(page.read_text("utf-8"))}
    for path in {*page.parent.glob("charts/*.svg")} - wanted.keys():
        path.unlink()
    for path, chart in wanted.items():
        path.parent.mkdir(exist_ok=True)
        draw(chart, path)


if __name__ == "__main__":
    redraw(PAGE)
