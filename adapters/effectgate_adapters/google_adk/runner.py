"""A runner whose every use is one attempt, and which resumes a paused turn as a whole."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import wraps
from typing import Any, TypeVar
from urllib.parse import quote

from google.adk.events import Event
from google.adk.runners import Runner
from google.adk.sessions import Session
from google.adk.tools.tool_confirmation import ToolConfirmation
from google.genai import types

from effectgate import Gate, Misuse, NotFound
from effectgate_adapters.google_adk import confirmations, tools
from effectgate_adapters.google_adk.calls import Scope, current_scope, new_visit
from effectgate_adapters.google_adk.confirmations import (
    Request,
    is_confirmation,
    message,
    response_to,
)
from effectgate_adapters.google_adk.plugin import GatePlugin
from effectgate_adapters.kit import Options, Visit
from effectgate_adapters.kit.variables import setting

R = TypeVar("R", bound=Runner)
Events = AsyncGenerator[Event, None]


def guard(runner: R, gate: Gate, **options: Any) -> R:
    """Gate every tool call that `runner` makes from now on. The keywords are those of `Options`.

    The run is that of an enclosing `gate.run`, else "APP/USER/SESSION".
    """
    chosen, plugin, run_async = Options(**options), GatePlugin(), runner.run_async
    if runner.plugin_manager.get_plugin(plugin.name) is not None:
        raise Misuse("This runner is guarded already. Call guard once for each runner.")
    tools.check_tree(runner.agent, chosen.ungated)
    runner.plugin_manager.plugins.insert(0, plugin)

    # No callback is sure to be called when a run is cancelled, and the fence has to be.
    @wraps(run_async)
    async def guarded(*, user_id: str, session_id: str, **rest: Any) -> Events:
        run = "/".join(quote(part, safe="@:") for part in (runner.app_name, user_id, session_id))
        scope = Scope(new_visit(gate, run, chosen))
        rest |= {"user_id": user_id, "session_id": session_id}
        try:
            async with aclosing(_converse(runner, run_async, scope.visit, rest)) as events:
                while (event := await _next_in(scope, events)) is not None:
                    yield event
        finally:
            await scope.visit.aclose()

    vars(runner)["run_async"] = guarded  # which `run` and `run_debug` call too
    return runner


async def _next_in(scope: Scope, events: Events) -> Event | None:
    """A generator shares its caller's context, which must not be left with the scope."""
    try:
        with setting(current_scope, scope):
            event = await anext(events, None)
    except Exception:
        if not scope.failures:
            raise
    if scope.failures:
        raise scope.failures[0]
    return event


async def _converse(
    runner: Runner, run_async: Callable[..., Events], visit: Visit, given: dict[str, Any]
) -> Events:
    async with aclosing(_steps(runner, visit, given)) as steps:
        async for step in steps:
            if isinstance(step, Event):
                yield step
                continue
            async with aclosing(run_async(**step)) as events:
                async for event in events:
                    yield event


async def _steps(
    runner: Runner, visit: Visit, given: dict[str, Any]
) -> AsyncGenerator[Event | dict[str, Any], None]:
    """The keywords for each run of ADK's, and the requests that have to be repeated.

    ADK resumes only the calls that a message answers, and only one agent's. It would leave the
    others for ever, and ask the model what to do about them.
    """
    content: types.Content | None = given.get("new_message")
    parts = (content.parts or []) if content else []
    responses = [part.function_response for part in parts if part.function_response]
    if content is not None and (not responses or len(responses) < len(parts)):
        if any(map(is_confirmation, responses)):
            raise Misuse("Send confirmations in a message of their own, without text or files.")
        yield given
        return

    async def load() -> tuple[Session | None, dict[str | None, Request]]:
        session = await runner.session_service.get_session(
            app_name=runner.app_name, user_id=given["user_id"], session_id=given["session_id"]
        )
        return session, confirmations.open_requests(session.events if session else [])

    session, requests = await load()
    others = [each for each in responses if not is_confirmation(each)]
    if session is None or not (requests or responses):
        yield given
        return
    made = {call.id for event in session.events for call in event.get_function_calls()}
    if unknown := [each.id for each in responses if each.id and each.id not in made]:
        raise NotFound(f"Session {session.id!r} has no request with the id {unknown[0]!r}.")
    if others and not requests:  # a late or repeated confirmation is dropped
        yield given | {"new_message": message(others)}
    for response in responses:
        if request := requests.get(response.id):
            await _record(runner, session, visit, request, response)
    turns = _in_order(list(requests.values()))
    for ids in turns:
        if undecided := await confirmations.settle(visit, list(requests.values())):
            if others:
                yield given | {"new_message": message(others)}
            for event in {each.event.id: each.event for each in undecided}.values():
                calls = [each.call for each in undecided if each.event is event]
                yield event.model_copy(update=confirmations.asking(calls))
            return
        if replies := [response_to(r.call, r.reply) for id, r in requests.items() if id in ids]:
            yield given | {"new_message": message([*others, *replies])}
            given, others = given | {"state_delta": None}, []
            if ids is not turns[-1]:
                _, requests = await load()


async def _record(
    runner: Runner, session: Session, visit: Visit, request: Request, given: types.FunctionResponse
) -> None:
    confirmation = ToolConfirmation.from_response_dict(given.response or {})
    await request.decide(visit, confirmation)
    if request.is_the_tools and request.given is None:
        # The gate may have no hold to keep it in while other answers are awaited.
        request.given, asked = confirmation, request.event
        event = Event(
            author="user",
            invocation_id=asked.invocation_id,
            branch=asked.branch,
            isolation_scope=asked.isolation_scope,
            content=message([given]),
        )
        await runner.session_service.append_event(session, event)


def _in_order(requests: list[Request]) -> list[list[str | None]]:
    """By turn, as they reached the gate, which releases them in that order."""
    turns: dict[str, list[str | None]] = {}
    for request in sorted(requests, key=lambda each: each.mark.get("since", 0)):
        turns.setdefault(request.event.id, []).append(request.call.id)
    return list(turns.values())
