"""A framework's report as lines of text."""

from collections.abc import Iterator
from itertools import groupby

from effectgate_conformance.probes import Report
from effectgate_conformance.probes.running import Probe
from effectgate_conformance.probes.scenarios import SCENARIOS

_WORDS = {
    "clean": "ok",
    "violated": "VIOLATED",
    "lost": "LOST",
    "error": "ERROR",
    "not_applicable": "n/a",
}


def lines(report: Report) -> Iterator[str]:
    if report.missing is not None:
        yield f"{report.framework} was not probed. {report.missing}"
        return
    yield ", ".join(f"{name} {version}" for name, version in report.versions.items())
    rows = [["", "gate", *(each.name.replace("_", " ") for each in SCENARIOS)]]
    for shape, group in groupby(report.probes, lambda each: each.shape):
        probes = list(group)
        rows.append([shape, "without", *(_WORDS[each.without_gate.outcome] for each in probes)])
        rows.append(["", "with", *(_WORDS[each.with_gate.outcome] for each in probes)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
    yield ""
    for each in report.probes:
        yield from _notes(each)


def _notes(probe: Probe) -> Iterator[str]:
    place = f"{probe.shape}, {probe.scenario.replace('_', ' ')}"
    findings = "; ".join(probe.without_gate.findings) or "no violation"
    if probe.without_gate.outcome == "not_applicable":
        yield f"{place}: does not apply, since {findings}."
        return
    yield f"{place}: without the gate, {findings}."
    if probe.with_gate.findings:
        yield f"{place}: WITH THE GATE, {'; '.join(probe.with_gate.findings)}."
