"""A model turn and the keys of its calls.

A call id is no identity, since models reuse them. A key is made of the id of the AIMessage, which
is checkpointed before anything is admitted, the call, and how many identical calls precede it.
"""

from collections.abc import Container, Sequence
from typing import NamedTuple

from langchain_core.messages import AIMessage, AnyMessage, ToolCall, ToolMessage

from effectgate import Misuse
from effectgate_adapters.kit.keys import Conceal, digest, keys_of

KEY_PREFIX = "langgraph:"  # of the calls of an agent that is the outermost graph


class Member(NamedTuple):
    key: str
    call: ToolCall


class Turn(NamedTuple):
    group: str
    members: list[Member]
    unanswered: list[Member]  # in the order of LangGraph's tool tasks


def last_turn_before(messages: Sequence[AnyMessage], end: int) -> int:
    """The position of the last AIMessage before `end`, or -1."""
    return next((at for at in reversed(range(end)) if isinstance(messages[at], AIMessage)), -1)


def latest_turn(
    messages: Sequence[AnyMessage],
    conceal: Conceal,
    prefix: str = KEY_PREFIX,
    *,
    is_saved: bool = True,
) -> Turn:
    """A turn that no checkpoint saves is asked for again, so its position stands for its id."""
    at = last_turn_before(messages, len(messages))
    message = messages[at] if at >= 0 else None
    if not isinstance(message, AIMessage) or not message.tool_calls:
        return Turn("", [], [])
    if not message.id:
        raise Misuse("The model's message has no id. Keep add_messages as the messages' reducer.")
    answered = {each.tool_call_id for each in messages[at:] if isinstance(each, ToolMessage)}
    return turn_of(
        message.tool_calls, conceal, prefix, message.id if is_saved else str(at), answered
    )


def turn_of(
    calls: Sequence[ToolCall],
    conceal: Conceal,
    prefix: str,
    anchor: str = "",
    answered: Container[str | None] = (),
) -> Turn:
    keys = keys_of([(call["name"], call["args"]) for call in calls], prefix, anchor, conceal)
    members = list(map(Member, keys, calls))
    unanswered = [member for member in members if member.call["id"] not in answered]
    # A call that update_state changes joins a new group, and does not fall with its old hold.
    return Turn(prefix + digest([member.key for member in members]), members, unanswered)
