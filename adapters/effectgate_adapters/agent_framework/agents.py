"""`guard`, and the agent middleware that makes each `agent.run` an attempt."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypeVar, cast

from agent_framework import (
    Agent,
    AgentContext,
    AgentMiddleware,
    AgentResponse,
    AgentResponseUpdate,
    ChatMiddlewareLayer,
    ContextProvider,
    FunctionInvocationLayer,
    FunctionTool,
    ResponseStream,
    SessionContext,
)
from agent_framework.exceptions import UserInputRequiredException

from effectgate import Gate, Misuse
from effectgate_adapters.agent_framework import tools
from effectgate_adapters.agent_framework.callers import Caller, Outermost, Stream
from effectgate_adapters.agent_framework.conversations import NAME, Conversation, with_contents
from effectgate_adapters.agent_framework.invocations import Halt, Invocation, Next, current, inside
from effectgate_adapters.kit import Options, Visit

A = TypeVar("A", bound=Agent[Any])


def guard(agent: A, gate: Gate, **options: Any) -> A:
    """Put the agent, and the agents that it uses as tools, behind the gate. Returns the agent.

    The keywords are those of `effectgate_adapters.kit.Options`.
    """
    settings = Options(**options)
    _install(agent, _Entry((gate, settings)), settings)
    return agent


def _install(agent: Agent[Any], entry: "_Entry", options: Options) -> None:
    client = getattr(agent, "client", None)
    layers = isinstance(client, FunctionInvocationLayer) and isinstance(client, ChatMiddlewareLayer)
    if not (isinstance(agent, Agent) and layers):
        raise Misuse(
            f"This {type(agent).__name__} runs no middleware, so it cannot be gated. Use an Agent"
            " whose client has FunctionInvocationLayer and ChatMiddlewareLayer. In a workflow,"
            " guard each agent."
        )
    offered = tools.gated(agent.default_options.get("tools") or [], options.ungated)
    others = [each for each in agent.middleware or [] if not isinstance(each, Outermost | _Entry)]
    agent.middleware = [Outermost(), *others, entry]
    _put_last(agent, entry.innermost)
    for tool in offered.values():
        _adopt(options, tool)


def _adopt(options: Options, tool: FunctionTool) -> None:
    inner = tools.agent_in(tool)
    if inner is not None and not any(isinstance(each, _Entry) for each in inner.middleware or []):
        _install(inner, _Entry(None), options)


def _put_last(agent: Agent[Any], provider: ContextProvider) -> None:
    if agent.context_providers[-1:] != [provider]:
        others = [each for each in agent.context_providers if not isinstance(each, _Innermost)]
        agent.context_providers = [*others, provider]


class _Innermost(ContextProvider):
    """The middleware of the last context provider runs inside all other middleware."""

    def __init__(self, *, is_required: bool) -> None:
        super().__init__(NAME)
        self._is_required = is_required

    async def before_run(self, *, agent: Any, context: SessionContext, **_: Any) -> None:
        if (invocation := current.get()) is not None and invocation.agent is agent:
            context.extend_middleware(NAME, invocation.innermost)
        elif self._is_required:
            raise Misuse("The agent's middleware was replaced after guard(). Call guard() last.")


class _Entry(AgentMiddleware):
    """Without settings it is a sub-agent's, and acts only in a guarded agent's tool call."""

    def __init__(self, settings: tuple[Gate, Options] | None) -> None:
        self._settings = settings
        self.innermost = _Innermost(is_required=settings is not None)

    async def process(self, context: AgentContext, call_next: Next) -> None:
        if self._settings is not None:
            gate, options = self._settings
        elif (outer := current.get()) is not None:
            gate, options = outer.visit.gate, outer.visit.options
        else:
            await call_next()
            return
        first = next(iter(cast("Agent[Any]", context.agent).middleware or ()), None)
        if not isinstance(first, Outermost):
            raise Misuse("Middleware was put first after guard(). Call guard() last.")
        caller: Caller = context.metadata[Outermost.KEY]
        run = context.session.session_id if context.session else None
        visit = Visit(gate, run, options, pauses=(UserInputRequiredException,))
        conversation = Conversation(visit, context.session, caller)
        invocation = Invocation(context.agent, conversation, partial(_adopt, options))
        _put_last(cast("Agent[Any]", context.agent), self.innermost)
        # Outer middleware may call this again with the same context.
        messages, kwargs = context.messages, context.client_kwargs
        middleware = [*invocation.outermost, *kwargs.get("middleware", [])]
        context.messages = await conversation.resume(messages)
        context.client_kwargs = {**kwargs, "middleware": middleware}
        try:
            if context.stream:
                with inside(invocation):
                    await call_next()
                if isinstance(context.result, ResponseStream):
                    context.result = _streamed(invocation, context.result)
                return
            async with _attempt(conversation):
                with inside(invocation):
                    await call_next()
            if isinstance(context.result, AgentResponse):
                _present(conversation, context.result)
        finally:
            context.messages, context.client_kwargs = messages, kwargs


@asynccontextmanager
async def _attempt(conversation: Conversation) -> AsyncIterator[None]:
    try:
        yield
        await conversation.finish()
    except Halt as halt:
        raise halt.error from halt.error.__cause__
    finally:
        await conversation.visit.aclose()


def _present(conversation: Conversation, response: AgentResponse[Any]) -> AgentResponse[Any]:
    shown = [with_contents(each, conversation.present(each.contents)) for each in response.messages]
    response.messages = [
        new for new, old in zip(shown, response.messages, strict=True)
        if new.contents or not old.contents
    ]  # fmt: skip
    return response


def _streamed(invocation: Invocation, stream: Stream) -> Stream:
    conversation = invocation.conversation
    stream.with_pull_context_manager(partial(inside, invocation))

    async def updates() -> AsyncIterator[AgentResponseUpdate]:
        async with _attempt(conversation), stream:
            async for update in stream:
                yield with_contents(update, conversation.present(update.contents))

    async def final(_: Sequence[AgentResponseUpdate]) -> AgentResponse[Any]:
        return _present(conversation, await stream.get_final_response())

    return ResponseStream(updates(), finalizer=final)
