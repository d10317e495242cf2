"""Which results the model has seen on this line of checkpoints.

A repeat of a call is deliberate only if the earlier result lies behind it. After time travel or a
crash it does not, and the gate holds the repeat as a twin. So each result carries a receipt, and
each turn files the last turn's receipts in the graph's state, which forks with the checkpoints and
outlives trimmed messages.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.messages import ToolMessage

from effectgate import Effect
from effectgate_adapters.langgraph.turns import digest, last_turn_before

STATE_KEY = "effectgate_seen"
_RECEIPT = "effectgate"
Seen = dict[str, list[str]]  # the keys of effects, by the fingerprint of their call


def fingerprint(tool: str, args: Mapping[str, Any]) -> str:
    """Only an index. A collision passes true but useless keys, and a miss asks a person."""
    text = json.dumps(args, default=str, skipkeys=True)
    return digest(tool, json.loads(text, parse_int=float))


def with_receipt(message: ToolMessage, keys: list[str], fingerprints: Iterable[str]) -> ToolMessage:
    metadata = {**message.response_metadata, _RECEIPT: dict.fromkeys(fingerprints, keys)}
    return message.model_copy(update={"response_metadata": metadata})


def newly_seen(state: Mapping[str, Any]) -> Seen:
    """The entries that the results between the last two turns change."""
    messages, filed = state["messages"], state.get(STATE_KEY, {})
    end = last_turn_before(messages, len(messages))
    changed: Seen = {}
    for message in messages[last_turn_before(messages, end) + 1 : max(end, 0)]:
        for call, keys in message.response_metadata.get(_RECEIPT, {}).items():
            changed[call] = list(dict.fromkeys([*changed.get(call, filed.get(call, ())), *keys]))
    return changed


def known_through(key: str, effect: Effect | None) -> list[str]:
    """The effects whose result a call's caller gets: its own, and one that a person reused."""
    hold = effect.hold if effect else None
    if hold and hold.state == "reused" and hold.twin_of and hold.twin_of[0] == hold.run:
        return [key, hold.twin_of[1]]
    return [key]
