"""Holds are put to the caller of `agent.run`, and only the caller's answers decide them.

Middleware may answer approval requests by rule, as `ToolApprovalMiddleware` does, and its answers
look just like a person's. So questions and answers about holds go around all other middleware.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from agent_framework import (
    AgentContext,
    AgentMiddleware,
    AgentResponse,
    AgentResponseUpdate,
    Content,
    Message,
    ResponseStream,
)

Stream = ResponseStream[AgentResponseUpdate, AgentResponse[Any]]


@dataclass
class Caller:
    answers: Sequence[Content] = ()
    requests: dict[str, Content] = field(default_factory=dict)  # by call

    def ask(self, response: AgentResponse[Any]) -> AgentResponse[Any]:
        if self.requests:
            response.messages = [*response.messages, Message("assistant", self.questions)]
        return response

    @property
    def questions(self) -> list[Content]:
        return list(self.requests.values())


class Outermost(AgentMiddleware):
    KEY = "effectgate caller"  # in the context's metadata

    async def process(
        self, context: AgentContext, call_next: Callable[[], Awaitable[None]]
    ) -> None:
        contents = (content for message in context.messages for content in message.contents)
        caller = Caller([each for each in contents if each.type == "function_approval_response"])
        context.metadata[self.KEY] = caller
        await call_next()
        if isinstance(context.result, ResponseStream):
            context.result = _streamed(caller, context.result)
        elif context.result is not None:
            caller.ask(context.result)


def _streamed(caller: Caller, stream: Stream) -> Stream:
    async def updates() -> AsyncIterator[AgentResponseUpdate]:
        async with stream:
            async for update in stream:
                yield update
        if caller.requests:
            yield AgentResponseUpdate(role="assistant", contents=caller.questions)

    async def final(_: Sequence[AgentResponseUpdate]) -> AgentResponse[Any]:
        return caller.ask(await stream.get_final_response())

    return ResponseStream(updates(), finalizer=final)
