import runpy
from pathlib import Path

import pytest

CHARTS = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "charts.py"))
charts, faults, redraw = CHARTS["charts"], CHARTS["faults"], CHARTS["redraw"]
PAGE = """
| Work | Ours | Peer | Rate |
|---|--:|--:|--:|
| `submit` | **114 µs** | 1.3 ms | 9,000 a second |
| Nothing | | | |
| A scan | 1,200 µs | | 25 |

![Times](charts/times.svg)
<!-- chart: Work | Time | effectgate = Ours | Peer -->
"""


def test_each_chart_shows_its_tables_current_figures():
    assert faults(CHARTS["PAGE"]) == [], "Run `make charts`."


def test_figures_are_read_as_written_and_put_in_one_unit():
    [chart] = charts(PAGE)
    assert (chart.axis, chart.labels) == ("Time (µs)", ["submit", "A scan"])
    assert chart.series == {
        "effectgate": [(0, 114, "114 µs"), (1, 1200, "1,200 µs")],
        "Peer": [(0, 1300, "1.3 ms")],
    }


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("Peer -->", "Pear -->", "'Pear' has to be exactly one of"),
        ("Peer -->", "Rate -->", "all or none of them times"),
        ("<!-- chart", "<!-- note", "needs a table above it, and below it"),
    ],
)
def test_a_chart_that_does_not_fit_its_table_is_refused(old, new, cause):
    with pytest.raises(ValueError, match=cause):
        list(charts(PAGE.replace(old, new)))


def test_a_chart_goes_stale_with_its_figures_and_is_drawn_the_same_each_time(tmp_path):
    page, drawn = tmp_path / "page.md", tmp_path / "charts" / "times.svg"
    page.write_text(PAGE, "utf-8")
    assert faults(page) == ["times.svg"]
    redraw(page)
    first = drawn.read_bytes()
    redraw(page)
    assert (faults(page), drawn.read_bytes()) == ([], first)
    assert b">1.3 ms<" in first
    for changed in PAGE.replace("114", "115"), "No charts.\n":
        page.write_text(changed, "utf-8")
        assert faults(page) == ["times.svg"]
    redraw(page)
    assert not drawn.exists()
