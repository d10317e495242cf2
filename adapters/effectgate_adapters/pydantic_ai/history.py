"""What a message history says about its tool calls."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from pydantic_ai.messages import ModelMessage, ModelResponse, ToolCallPart, ToolReturnPart

from effectgate_adapters.kit import ToolCall
from effectgate_adapters.kit.keys import Conceal, keys_in

_STAND_IN = re.compile(r"call_\w+_[0-9a-f]{8}_tool")
TIMED_OUT = "It may still take effect. Do not repeat it."


class Exchange(NamedTuple):
    """A model's response, with the results that its calls have got so far."""

    parts: list[ToolCallPart]
    results: dict[str, ToolReturnPart]

    @property
    def calls(self) -> list[ToolCall]:
        return [ToolCall(p.tool_call_id, p.tool_name, p.args_as_dict()) for p in self.parts]


def unwrapped(call: ToolCallPart) -> ToolCallPart:
    """The tools of a toolset with lowered authority are all called through one stand-in."""
    if not _STAND_IN.fullmatch(call.tool_name):
        return call
    args = call.args_as_dict()
    name, inner = args.get("tool_name"), args.get("args_json")
    if not (isinstance(name, str) and isinstance(inner, str)):
        return call
    return ToolCallPart(name, inner, call.tool_call_id)


def exchanges(messages: Sequence[ModelMessage]) -> list[Exchange]:
    """The first is empty, so that there is always a last."""
    found = [Exchange([], {})]
    for message in messages:
        if isinstance(message, ModelResponse):
            found.append(Exchange([unwrapped(each) for each in message.tool_calls], {}))
        else:
            returns = (part for part in message.parts if isinstance(part, ToolReturnPart))
            found[-1].results.update((part.tool_call_id, part) for part in returns)
    return found


def unseen_keys(earlier: Sequence[Exchange], place: str | None, conceal: Conceal) -> set[str]:
    """Of the calls that may have taken effect without the model's learning of it."""
    unseen = [
        (at, position)
        for at, exchange in enumerate(earlier)
        for position, part in enumerate(exchange.parts)
        if not _shows_outcome(exchange.results.get(part.tool_call_id))
    ]
    turns = [each.calls for each in earlier] if unseen else []
    return {keys_in(turns, at, place, conceal)[position] for at, position in unseen}


def _shows_outcome(result: ToolReturnPart | None) -> bool:
    if result is None or result.outcome == "interrupted":
        return False
    return result.outcome != "retried" or TIMED_OUT not in str(result.content)
