"""Times the rows at both sizes, and prints them as Markdown."""

import gc
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.wide.features import FEATURES, Feature
from benchmarks.wide.places import INTERFACES, Places

MAX_RATIO = 12
Clock = Callable[[], float]
Times = dict[str, float]  # seconds, by row


class Line(NamedTuple):
    cells: Sequence[str]
    is_met: bool = True

    def __str__(self) -> str:
        return f"| {' | '.join(self.cells)} |"


def chosen(only: Sequence[str], *kinds: Sequence[str]) -> list[Sequence[str]]:
    """Of each kind of name, those that are in `only`, or all if none is."""
    known = dict.fromkeys(name for names in kinds for name in names)
    if unknown := [name for name in only if name not in known]:
        raise SystemExit(f"--only {unknown[0]}: this group has {', '.join(known)}.")
    return [[name for name in names if name in only] or names for names in kinds]


def heading(labels: Sequence[str], columns: Sequence[str]) -> list[Line]:
    return [Line([*labels, *columns]), Line(["---"] * len(labels) + ["--:"] * len(columns))]


def compared(labels: Sequence[str], pairs: Iterable[tuple[float, float] | None]) -> Line:
    """Each pair is the seconds at the usual size and at ten times that."""
    cells, is_met = list(labels), True
    for pair in pairs:
        if pair is None:
            cells.append("")
            continue
        millis, ratio = pair[0] * 1000, pair[1] / pair[0]
        growth = f"{ratio:.1f}×" if ratio <= MAX_RATIO else f"**{ratio:.0f}×**"  # noqa: RUF001
        cells.append(f"{millis:,.{int(millis < 10)}f} ms, {growth}")
        is_met &= ratio <= MAX_RATIO
    return Line(cells, is_met)


def _pass(places: Places, feature: Feature, interface: str, clock: Clock, size: int) -> Times:
    times = {}
    with places.new(interface) as place:
        for row, jobs in feature.rows(place, size):
            gc.collect()  # what the set-up left is not this row's
            start = clock()
            INTERFACES[interface](place.gate, jobs)
            times[row] = clock() - start
    return times


def features(folder: Path, only: Sequence[str], cpu: bool) -> Iterator[Line]:
    """Each feature: the time at the usual size, and how many times that at ten times the size"""
    print()
    columns, names = chosen(only, [*INTERFACES], [each.name for each in FEATURES])
    yield from heading(["Usual size", "Work"], columns)
    clock = time.process_time if cpu else time.perf_counter
    with Places(folder) as places:
        for feature in (each for each in FEATURES if each.name in names):
            results = []
            for column in columns:
                timed = partial(_pass, places, feature, column, clock)
                before, large, after = (timed(feature.size * n) for n in (1, 10, 1))
                usual = {row: statistics.mean((before[row], after[row])) for row in large}
                results.append({row: (usual[row], large[row]) for row in large})
            for at, row in enumerate(results[0]):
                label = "" if at else f"{feature.size:,} {feature.unit}"
                yield compared([label, row], (each[row] for each in results))
