"""After the model: its turn is admitted as one group, and the graph pauses once for all holds."""

from collections.abc import Mapping
from typing import Any

from effectgate import Call, InvalidValue, Verdict
from effectgate_adapters._steps import Steps, ask
from effectgate_adapters.langgraph import lineage, pausing, results
from effectgate_adapters.langgraph.arguments import checked
from effectgate_adapters.langgraph.invocation import Invocation
from effectgate_adapters.langgraph.turns import Turn, latest_turn


def after_model(invocation: Invocation, state: Mapping[str, Any]) -> Steps[dict[str, Any] | None]:
    """Returns the update of the graph's state."""
    turn, update = latest_turn(state["messages"]), dict[str, Any]()
    if new := lineage.newly_seen(state):
        update[lineage.STATE_KEY] = {**state.get(lineage.STATE_KEY, {}), **new}
    try:
        verdicts = yield from admit(invocation, state, turn)
    except InvalidValue as error:
        why = f"a call of this turn has arguments that cannot be recorded. {error}"
        return {**update, "messages": [results.not_run(call, why) for _, call in turn.unanswered]}
    for verdict in verdicts:
        pausing.raise_if_fenced(verdict)
    # A call that waits names the first hold, so the holds' own verdicts give the order.
    verdicts.sort(key=lambda verdict: verdict.kind != "held")
    if holds := [verdict.hold for verdict in verdicts if verdict.hold]:
        yield from pausing.pause_for_holds(invocation, holds)
    return update or None


def admit(invocation: Invocation, state: Mapping[str, Any], turn: Turn) -> Steps[list[Verdict]]:
    gate, run, new = invocation.gate, invocation.run, lineage.newly_seen(state)
    calls = []
    for key, call in turn.unanswered:
        # An unknown tool and bad arguments are for the model to correct, not for a person.
        if (tool := invocation.tools.get(call["name"])) is None:
            continue
        try:
            args = checked(tool, call["args"])
        except InvalidValue:
            continue
        seen = lineage.seen_keys(state, new, tool.name, args)
        # A default such as a fresh UUID stays what it was when the call was first admitted.
        known = yield from ask(gate.lookup, run, key)
        calls.append(Call(key, tool.name, known.proposed_args if known else args, seen=seen))
    if not calls:
        return []
    attempt = invocation.attempt
    verdicts = yield from ask(gate.submit_group, run, calls, attempt=attempt, group=turn.group)
    invocation.admitted.add(turn.group)
    return verdicts
