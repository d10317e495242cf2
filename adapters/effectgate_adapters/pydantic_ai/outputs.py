"""Output functions. Pydantic AI cannot defer one, so its hold is raised as Held."""

from collections.abc import Awaitable, Callable
from typing import Any

from pydantic_ai import ModelRetry
from pydantic_ai.output import OutputContext

from effectgate import Held, NotPerformed
from effectgate_adapters.kit import Body, Paused, Told, ToolCall
from effectgate_adapters.kit.arguments import plain
from effectgate_adapters.kit.keys import keys_in
from effectgate_adapters.kit.outcomes import not_run
from effectgate_adapters.pydantic_ai.arguments import Args, matches
from effectgate_adapters.pydantic_ai.invocation import Invocation


def name_of(context: OutputContext) -> str:
    """The framework gives no name for a function in a union of native or prompted outputs."""
    return context.function_name or "output"


def _args_of(context: OutputContext, output: Any) -> Args:
    """The hooks get the value of a lone parameter without its name."""
    value = plain(output)
    names = list(context.object_def.json_schema.get("properties", ())) if context.object_def else []
    if isinstance(value, dict) and (len(names) != 1 or list(value) == names):
        return value
    return {names[0] if len(names) == 1 else "output": value}


class OutputFunctions:
    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._results: dict[str, Any] = {}  # a stream's output can be asked for more than once

    async def process(
        self, context: OutputContext, output: Any, handler: Callable[[Body], Awaitable[Any]]
    ) -> Any:
        invocation, name = self._invocation, name_of(context)
        # Without the call's id, since a held request is sent again and the model gives a new one.
        [member] = invocation.visit.turn([ToolCall(None, name, _args_of(context, output))]).members
        if not member.proposal.business and not member.key.endswith(invocation.request_mark):
            [plain] = keys_in([[member.call]], 0, invocation.visit.place, lambda _, keys: keys)
            # If the run has the call from before it had secrets, it keeps that key.
            [key] = invocation.visit.conceal([name], [plain := plain + invocation.request_mark])
            key = key if key == plain else member.key + invocation.request_mark
            member.proposal = member.proposal._replace(key=key)
        if member.key in self._results:
            return self._results[member.key]
        if invocation.round is not None and invocation.round.is_paused:
            raise ModelRetry(not_run(name, "another call of this turn waits for a person."))
        got = await member.aask()
        if isinstance(got, Body):
            got = await got.arun(handler)
        if isinstance(got, Told):
            raise ModelRetry(got.message)
        if isinstance(got, Paused):
            raise Held(got.message, got.hold)
        self._results[member.key] = got.result
        return got.result


def check_approved(body: Body, context: OutputContext, output: Any) -> None:
    """The framework has no way to validate an edit, so the model has to make it."""
    if not matches(_args_of(context, output), body.permit.args_json):
        why = f"it may only run with {body.permit.args_json.decode()}."
        body.error = NotPerformed(why)
        raise ModelRetry(not_run(name_of(context), why))
