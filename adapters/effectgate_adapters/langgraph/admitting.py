"""A model turn is admitted as one group, and the graph pauses once for all its holds."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool

from effectgate import Call, Hold, InvalidValue, NoRun, Verdict, current_permit
from effectgate_adapters._steps import Steps, ask
from effectgate_adapters.langgraph import lineage, pausing, results
from effectgate_adapters.langgraph.arguments import checked
from effectgate_adapters.langgraph.invocation import Invocation
from effectgate_adapters.langgraph.places import Place
from effectgate_adapters.langgraph.turns import Turn


@dataclass
class Batch:
    """A turn, as one task of its graph finds it."""

    invocation: Invocation
    place: Place
    turn: Turn
    tools: Mapping[str, BaseTool]
    agent_state: Mapping[str, Any] | None = None  # None in a gated_tool_node

    @property
    def is_agent(self) -> bool:
        return self.agent_state is not None

    @property
    def is_outermost_agent(self) -> bool:
        return self.is_agent and not self.place.is_nested

    @property
    def parent(self) -> str | None:
        """The effect in whose body this graph runs."""
        with suppress(NoRun):
            return current_permit().key
        return None

    @cached_property
    def _newly_seen(self) -> lineage.Seen:
        return lineage.newly_seen(self.agent_state) if self.agent_state else {}

    def seen(self, fingerprint: str) -> list[str]:
        filed = (self.agent_state or {}).get(lineage.STATE_KEY, {})
        in_state = self._newly_seen.get(fingerprint) or filed.get(fingerprint, [])
        return [*in_state, *self.invocation.seen(self.place, fingerprint)]

    def admit_or_pause(self) -> Steps[list[ToolMessage]]:
        """Returns an answer to every call if the turn cannot be admitted, and otherwise none."""
        try:
            verdicts = yield from self.admit()
        except InvalidValue as error:
            why = f"a call of this turn has arguments that cannot be recorded. {error}"
            return [results.not_run(call, why) for _, call in self.turn.unanswered]
        for verdict in verdicts:
            pausing.raise_if_fenced(verdict)
        # A call that waits names the first hold, so the holds' own verdicts give the order.
        verdicts.sort(key=lambda verdict: verdict.kind != "held")
        if self.invocation.barrier.has_company(self.place):  # a sibling shows its own holds
            verdicts = [verdict for verdict in verdicts if verdict.kind == "held"]
        if holds := [verdict.hold for verdict in verdicts if verdict.hold]:
            yield from self.pause(holds)
        return []

    def pause(self, holds: Iterable[Hold]) -> Steps[NoReturn]:
        return pausing.pause_for_holds(self.invocation, holds)

    def admit(self) -> Steps[list[Verdict]]:
        calls = []
        for key, call in self.turn.unanswered:
            # An unknown tool and bad arguments are for the model to correct, not for a person.
            if (tool := self.tools.get(call["name"])) is not None:
                with suppress(InvalidValue):
                    args = checked(tool, call["args"])
                    seen = self.seen(lineage.fingerprint(tool.name, args))
                    calls.append(Call(key, tool.name, args, seen=seen))
        if not calls:
            return []
        yield from self.place.await_checkpoints()
        verdicts = yield from self._submit(calls)
        if any(verdict.reason == "mismatch" for verdict in verdicts):
            # A default such as a fresh UUID stays what it was when the call was first admitted.
            for at, each in enumerate(calls):
                known = yield from ask(self.invocation.gate.lookup, self.invocation.run, each.key)
                calls[at] = each._replace(args=known.proposed_args) if known else each
            verdicts = yield from self._submit(calls)
        self.invocation.admitted.add(self.turn.group)
        return verdicts

    def _submit(self, calls: list[Call]) -> Steps[list[Verdict]]:
        invocation = self.invocation
        attempt = yield from invocation.attempt_at(self.place)
        verdicts = yield from ask(
            invocation.gate.submit_group, invocation.run, calls, attempt=attempt,
            group=self.turn.group, parent=self.parent,
        )  # fmt: skip
        return verdicts
