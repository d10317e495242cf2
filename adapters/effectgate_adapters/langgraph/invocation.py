"""What guard and the gated parts share during one invocation of a graph."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool

from effectgate import Attempt, Effect, Gate, GateError, Misuse, Premise, Verdict
from effectgate_adapters._steps import Steps, ask
from effectgate_adapters.kit.concealing import Concealer
from effectgate_adapters.langgraph.barrier import Barrier
from effectgate_adapters.langgraph.places import Place
from effectgate_adapters.langgraph.recalling import Recall
from effectgate_adapters.langgraph.turns import Turn

CONFIG_KEY = "__effectgate"  # LangGraph copies no key with this prefix into checkpoints or traces


@dataclass
class Invocation:
    gate: Gate
    approver: Gate
    attempt: Attempt
    tools: Mapping[str, BaseTool]  # of the outermost graph
    is_agent: bool  # whether that is from create_agent
    can_pause: bool
    barrier: Barrier
    recall: Recall | None  # if the graph has a GateStore
    conceal: Concealer
    registered: dict[str, BaseTool] = field(default_factory=dict)
    admitted: set[str] = field(default_factory=set)  # groups
    admitters: dict[str, object] = field(default_factory=dict)  # by group
    queued: dict[str, Effect] = field(default_factory=dict)  # each key's blocker at admission
    last_turn: tuple[object, str, Turn] | None = None  # with its last message and its prefix
    agents: dict[int, Any] = field(default_factory=dict)  # checked tools nodes, by their id
    fatal: GateError | None = None  # guard raises it, in case a node makes a message of it
    had_holds: bool = False  # when it began
    is_open: bool = True
    _retries: dict[Any, Attempt] = field(default_factory=dict)
    _noted_in: dict[str, dict[str, int]] = field(default_factory=dict)  # the tries, by key

    def attempt_at(self, place: Place) -> Steps[Attempt]:
        """A node's retry has lost what its last try did, so the gate has to look for twins."""
        retry = tuple(each for each in place.tries.items() if each[1] > 1)
        if retry and retry not in self._retries:
            attempt = yield from ask(self.gate.open_attempt, self.run, outer=self.attempt)
            self._retries.setdefault(retry, attempt)
        return self._retries.get(retry, self.attempt)

    def note_seen(self, place: Place, fingerprint: str, keys: list[str]) -> None:
        place.note_seen(fingerprint, keys)
        self._noted_in.update(dict.fromkeys(keys, place.tries))

    def seen(self, place: Place, fingerprint: str) -> list[str]:
        """Identical calls whose results lie behind this place, and not in a try that failed."""

        def is_kept(key: str) -> bool:
            tries = self._noted_in.get(key, {})
            return all(place.tries.get(task, number) == number for task, number in tries.items())

        return list(filter(is_kept, place.seen(fingerprint)))

    def premises(self, place: Place, tool: str, *, of_turn: bool = False) -> list[Premise]:
        return self.recall.premises(place, tool, of_turn=of_turn) if self.recall else []

    def note_verdict(self, place: Place, verdict: Verdict) -> None:
        if self.recall:
            self.recall.note_verdict(place, verdict)

    def abort(self, message: str) -> NoReturn:
        self.fatal = Misuse(message)
        raise self.fatal

    @property
    def run(self) -> str:
        return self.attempt.run

    def withdraw(self, key: str) -> Steps[None]:
        """Looks first, since a withdrawal is journalled even when there is nothing to withdraw."""
        effect = yield from ask(self.gate.lookup, self.run, key)
        if effect is not None and effect.state in ("ready", "held", "approved"):
            yield from ask(self.gate.withdraw, self.run, key, by="langgraph")

    def fence(self) -> Steps[None]:
        self.is_open = False
        self.barrier.close()
        # Never clean: time travel can later leave any result of this attempt off the lineage.
        return ask(self.gate.end_attempt, self.attempt, clean=False)


def invocation_of(config: RunnableConfig, gate: Gate, part: str) -> Invocation:
    invocation = config.get("configurable", {}).get(CONFIG_KEY)
    if not isinstance(invocation, Invocation):
        raise Misuse(
            f"{part} needs guard, which fences the graph when it is cancelled: graph ="
            " guard(graph, gate). Guard the outermost graph, and give an inner one no thread_id."
        )
    if invocation.gate is not gate:
        invocation.abort(f"guard and {part} were given different gates. Give both the same.")
    return invocation
