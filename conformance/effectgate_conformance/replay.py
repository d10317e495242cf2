"""Gives traces to an implementation, and compares its verdicts with the model's."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from effectgate_conformance.vectors import Step

# Large enough to spread the cost of a journal, small enough for progress to show.
_BATCH_STEPS = 10_000


class Implementation(Protocol):
    """`effectgate.scratch.Scratch` is one, and so is a `Program`."""

    def answer(
        self, traces: Sequence[list[tuple[int, dict[str, Any]]]], /
    ) -> list[list[dict[str, Any]]]:
        """The verdicts of each trace of timed commands, each starting from an empty gate."""


@dataclass(frozen=True)
class Difference:
    """A trace up to its first wrong verdict. The last step has the one that was expected."""

    trace: int
    steps: list[Step]
    got: dict[str, Any]

    def lines(self) -> list[str]:
        lines = []
        for number, (time, command, verdict) in enumerate(self.steps, 1):
            lines.append(f"{number:>3}. t={time} {_words(command, 'op')}")
            if number < len(self.steps):
                lines.append(f"       -> {_words(verdict, 'code')}")
        return [
            *lines,
            f"       expected: {_words(self.steps[-1].verdict, 'code', whole=True)}",
            f"       got:      {_words(self.got, 'code', whole=True)}",
        ]


def _words(fields: dict[str, Any], first: str, *, whole: bool = False) -> str:
    words = [str(fields.get(first))]
    for name in sorted(fields.keys() - {first}, key=lambda n: (n != "run", n != "key", n)):
        value = fields[name]
        if whole or not (value is None or value is False or value in ([], "none")):
            text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
            words.append(f"{name}={text}")
    return " ".join(words)


def _batches(traces: Sequence[list[Step]]) -> Iterator[range]:
    start = steps = 0
    for end, trace in enumerate(traces, 1):
        steps += len(trace) + 1
        if steps >= _BATCH_STEPS or end == len(traces):
            yield range(start, end)
            start, steps = end, 0


def differences(
    implementation: Implementation,
    traces: Sequence[list[Step]],
    on_progress: Callable[[int], object] = lambda steps: None,
) -> Iterator[Difference]:
    """The first difference of each trace that has one. What follows it says nothing more."""
    for batch in _batches(traces):
        asked = [[(time, command) for time, command, _ in traces[number]] for number in batch]
        for number, verdicts in zip(batch, implementation.answer(asked), strict=True):
            trace = traces[number]
            for at, (step, got) in enumerate(zip(trace, verdicts, strict=True)):
                if got != step.verdict:
                    yield Difference(number, trace[: at + 1], got)
                    break
        on_progress(sum(map(len, asked)))
