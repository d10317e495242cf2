"""A turn's keys are hashes of its arguments. Where those hold a secret, the gate keys the hash."""

from collections.abc import Iterable

from effectgate import Gate
from effectgate_adapters._steps import Steps, ask


class Concealer:
    """One invocation's. Keys are made in code that cannot await, so asking the gate blocks.

    After `learn`, a gate with no secrets is not asked.
    """

    def __init__(self, gate: Gate, run: str) -> None:
        self._gate, self._run = gate, run
        self._has_secrets: bool | None = None

    def learn(self) -> Steps[None]:
        if self._has_secrets is None:
            self._has_secrets = yield from ask(self._gate.has_secrets)

    def __call__(self, tools: Iterable[str], keys: list[str]) -> list[str]:
        if self._has_secrets is False or not keys:
            return keys
        return self._gate.conceal(self._run, tools, keys)
