"""Runs every vector and scenario of every family, and gathers the results as plain data."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from effectgate import GateError, Tls, scratch
from effectgate.extras import install_command
from effectgate_conformance import promises, scenarios, vectors
from effectgate_conformance.program import Program
from effectgate_conformance.replay import Difference, Implementation, differences
from effectgate_conformance.scenarios.changing import has_prover

DATA = Path(__file__).parent
# Given a label and an amount of work, a context in which each piece done is reported.
Progress = Callable[[str, int], AbstractContextManager[Callable[[int], object]]]
NOT_RUN = f"not run: it needs the prover ({install_command('changes')})"
_MakeScratch = Callable[[], scratch.BaseScratch]


class NothingToCheck(GateError):
    """The vectors or the scenarios are missing."""


@dataclass
class VectorResult:
    file: str
    source: str
    implementation: str
    traces: int
    steps: int
    failed_traces: int = 0
    shortest: Difference | None = None


@dataclass
class ScenarioResult:
    name: str
    implementation: str
    difference: list[str]  # empty if it passed


@dataclass
class PromiseResult:
    promise: promises.Promise
    family: str
    steps: int = 0  # that bear on it, each counted once however many implementations answered it
    wrong_steps: int = 0
    scenarios: list[str] = field(default_factory=list)


@dataclass
class Results:
    implementations: list[str]
    passed: bool = False
    promises: list[PromiseResult] = field(default_factory=list)
    vectors: list[VectorResult] = field(default_factory=list)
    scenarios: list[ScenarioResult] = field(default_factory=list)
    not_run: list[str] = field(default_factory=list)  # scenarios, for want of the prover
    scripts: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    hashes: dict[str, str] = field(default_factory=dict)

    def failures(self) -> list[str]:
        """The shortest failing trace of all, and the difference of each scenario that failed."""
        lines = []
        failed = [(each.shortest, each) for each in self.vectors if each.shortest]
        if failed:
            shortest, where = min(failed, key=lambda pair: len(pair[0].steps))
            place = f"trace {shortest.trace} of {where.file}, on {where.implementation}"
            lines += ["", f"The shortest failing trace is {place}:", *shortest.lines()]
        for each in self.scenarios:
            if each.difference:
                lines += ["", f"Scenario {each.name}, on {each.implementation}:", *each.difference]
        return lines


def _quietly(label: str, total: int) -> AbstractContextManager[Callable[[int], object]]:
    return nullcontext(lambda done: None)


def check_kernel(progress: Progress = _quietly, postgres: str | None = None) -> Results:
    """Vectors and scenarios, on each path that this installation has."""
    make = partial(scratch.Scratch, postgres=postgres) if postgres else scratch.Scratch
    makers = {f"the {p.capitalize()} path": partial(make, p) for p in scratch.paths()}
    return _check(makers, progress)


def check_sidecar(
    url: str,
    token: str | None,
    tls: Tls | None,
    timeout_seconds: float,
    progress: Progress = _quietly,
) -> Results:
    """Vectors and scenarios, on the path that the sidecar serves with, for an admin's token."""
    make = partial(scratch.SidecarScratch, url, token=token, tls=tls, deadline=timeout_seconds)
    return _check({"the sidecar": make}, progress)


def _check(makers: Mapping[str, _MakeScratch], progress: Progress) -> Results:
    results = _start(list(makers))
    for name, make in makers.items():
        with make() as gate:
            _replay(results, name, gate, progress)
            about = gate.describe()
        _play(results, name, make, progress)
        results.versions |= about["versions"]
        results.hashes |= about["hashes"]
    results.passed = not results.failures()
    return results


def check_program(command: str, timeout_seconds: float, progress: Progress = _quietly) -> Results:
    """The vectors only: scenarios need the Gate API, which the line protocol lacks."""
    results = _start([command])
    with Program(command, timeout_seconds) as program:
        _replay(results, command, program, progress)
    results.passed = not results.failures()
    return results


def _start(implementations: list[str]) -> Results:
    listed = [
        PromiseResult(promise, file.stem)
        for file in _files("promises/*.toml")
        for promise in promises.read(file)
    ]
    return Results(implementations, promises=listed, versions={"suite": version("effectgate")})


def _files(pattern: str) -> list[Path]:
    if not (files := sorted(DATA.glob(pattern))):
        raise NothingToCheck(f"There is no {pattern} in {DATA}. Reinstall effectgate.")
    return files


def _replay(results: Results, name: str, gate: Implementation, progress: Progress) -> None:
    for file in _files("vectors/*/*.jsonl"):
        family, content = file.parent.name, file.read_bytes()
        label = f"{family}/{file.name}"
        header, traces = vectors.parse(content, label)
        result = VectorResult(label, header.source, name, len(traces), sum(map(len, traces)))
        if not result.steps:
            raise NothingToCheck(f"{file} has no steps. Reinstall effectgate.")
        own = [each for each in results.promises if each.family == family]
        if f"vectors/{label}" not in results.hashes:
            results.hashes[f"vectors/{label}"] = sha256(content).hexdigest()
            _count_steps(own, traces)
        with progress(f"{label} on {name}", result.steps) as advance:
            for difference in differences(gate, traces, advance):
                _note(difference, result, own)
        results.vectors.append(result)


def _count_steps(own: list[PromiseResult], traces: list[list[vectors.Step]]) -> None:
    # Equal commands and verdicts are one object, and far fewer than the steps.
    pairs = {(id(s.command), id(s.verdict)): s for trace in traces for s in trace}
    counts = Counter((id(s.command), id(s.verdict)) for trace in traces for s in trace)
    for pair, (_, command, verdict) in pairs.items():
        for each in own:
            if each.promise.is_touched_by(command, verdict):
                each.steps += counts[pair]


def _note(difference: Difference, result: VectorResult, own: list[PromiseResult]) -> None:
    result.failed_traces += 1
    if result.shortest is None or len(difference.steps) < len(result.shortest.steps):
        result.shortest = difference
    _, command, expected = difference.steps[-1]
    for each in own:
        if any(each.promise.is_touched_by(command, v) for v in (expected, difference.got)):
            each.wrong_steps += 1


def _play(results: Results, name: str, make: _MakeScratch, progress: Progress) -> None:
    scripts = [scenarios.read(file) for file in _files("scenarios/*/*.txt")]
    results.not_run = [s.name for s in scripts if s.needs_prover and not has_prover()]
    playable = [script for script in scripts if script.name not in results.not_run]
    with progress(f"scenarios on {name}", len(playable)) as advance:
        for script in playable:
            with make() as gate:
                difference = scenarios.play(script, gate)
            results.scenarios.append(ScenarioResult(script.name, name, difference))
            digest = sha256(script.text.encode()).hexdigest()
            results.hashes[f"scenarios/{script.name}.txt"] = digest
            advance(1)
    results.scripts = {script.name: script.text for script in scripts}
    for each in results.promises:
        each.scenarios = [script.name for script in scripts if each.promise.name in script.promises]
