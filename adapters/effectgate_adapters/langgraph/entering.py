"""Before the graph runs: bring the gate in line with the checkpoint and the new input."""

from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.messages import RemoveMessage, ToolMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command, StateSnapshot

from effectgate import Blocked, InDoubt
from effectgate_adapters._steps import Steps, ask
from effectgate_adapters.langgraph import pausing, results
from effectgate_adapters.langgraph.deciding import record_decisions
from effectgate_adapters.langgraph.invocation import Invocation
from effectgate_adapters.langgraph.places import is_tool_key, step_of
from effectgate_adapters.langgraph.turns import KEY_PREFIX, latest_turn

ReadState = Callable[[RunnableConfig], Steps[StateSnapshot]]


def enter(
    invocation: Invocation,
    input: Any,
    config: RunnableConfig,
    read_state: ReadState,
    allow_unnamed: bool,
) -> Steps[Any]:
    """Returns the input for LangGraph."""
    # Listed before the checkpoint is read, so that another worker's new hold is not among them.
    holds = yield from ask(invocation.gate.pending, invocation.run)
    invocation.had_holds = bool(holds)
    snapshot = yield from read_state(config)
    is_addressed = bool(config["configurable"].get("checkpoint_id"))
    is_resume = isinstance(input, Command) and input.resume is not None
    if is_resume:
        input = yield from record_decisions(invocation, input, snapshot.interrupts, allow_unnamed)
        if input is None and is_addressed:
            input = Command(resume={})  # None would fork the checkpoint
    messages = snapshot.values.get("messages", []) if invocation.is_agent else []
    turn = latest_turn(messages, invocation.conceal)
    wanted = {member.key for member in turn.unanswered}
    starts_afresh = _starts_afresh(input, config, snapshot)
    is_left = starts_afresh or (is_addressed and not is_resume)
    step = None if is_left else snapshot.config["configurable"].get("checkpoint_id")
    yield from _refuse_to_pass_unknown_outcomes(invocation, wanted, step, starts_afresh)
    # Left behind by time travel or update_state, a hold would stop the thread until it expired.
    stale = [hold.key for hold in holds if hold.key.startswith(KEY_PREFIX)]
    stale += [hold.key for hold in holds if step_of(hold.key) not in (None, step)]
    for key in stale + [member.key for member in turn.members]:
        if key not in wanted:
            yield from invocation.withdraw(key)
    if not starts_afresh or not (snapshot.tasks or wanted):
        return input
    asked = {
        id for each in filter(pausing.is_ours, snapshot.interrupts) for id in pausing.hold_ids(each)
    }
    for hold in holds:
        if hold.id in asked and hold.run == invocation.run:
            yield from invocation.withdraw(hold.key)
    if not invocation.is_agent or not isinstance(input, Mapping):
        return input
    # New input discards the results of an unfinished step, which this reading leaves out.
    return (yield from _abandon_turn(invocation, input, (yield from read_state(snapshot.config))))


def _starts_afresh(input: Any, config: RunnableConfig, snapshot: StateSnapshot) -> bool:
    """LangGraph ignores the input of a run that it has met before, and resumes it."""
    run_id = config.get("metadata", {}).get("run_id")
    is_retry = run_id is not None and run_id == (snapshot.metadata or {}).get("run_id")
    return not (input is None or isinstance(input, Command) or is_retry)


def _refuse_to_pass_unknown_outcomes(
    invocation: Invocation, open_keys: set[str], step: str | None, starts_afresh: bool
) -> Steps[None]:
    """Only a resumed turn stops at such a call. Past it, the model could repeat it reworded."""
    gate, run = invocation.gate, invocation.run
    for key in open_keys if starts_afresh else ():
        effect = yield from ask(gate.lookup, run, key)
        if effect is not None and (effect.state, effect.kind) == ("running", "once"):
            raise Blocked(f"{effect.tool} is still running. Send the message again later.", effect)
    for effect in (yield from ask(gate.doubts, run)):
        if effect.key.startswith(KEY_PREFIX):
            is_passed = starts_afresh or effect.key not in open_keys
        else:
            is_passed = is_tool_key(effect.key) and step_of(effect.key) != step
        if is_passed and effect.kind == "once":
            raise InDoubt(f"The thread cannot go on: {pausing.describe_doubt(effect)}", effect)


def _abandon_turn(
    invocation: Invocation, input: Mapping[str, Any], snapshot: StateSnapshot
) -> Steps[Mapping[str, Any]]:
    """Withdraw the open calls, and answer them: providers refuse a call that has no result."""
    given, history = input.get("messages", []), snapshot.values.get("messages", [])
    messages = convert_to_messages(given if isinstance(given, list) else [given])
    answered = {each.tool_call_id for each in messages if isinstance(each, ToolMessage)}
    removed = {each.id for each in messages if isinstance(each, RemoveMessage)}
    left = [each for each in history if each.id not in removed]
    kept = latest_turn(left, invocation.conceal).unanswered
    answers = []
    for member in latest_turn(history, invocation.conceal).unanswered:
        yield from invocation.withdraw(member.key)
        if member in kept and member.call["id"] not in answered:
            effect = yield from ask(invocation.gate.lookup, invocation.run, member.key)
            why = "a new message came first. Propose it again if it is still wanted."
            answers.append(results.given_up(member.call, effect, why))
    return {**input, "messages": [*answers, *messages]}
