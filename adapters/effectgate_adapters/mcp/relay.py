"""Passing messages between a client and a server, with tool calls going through the gate.

Nothing is translated: the two agree on a protocol version and on capabilities between themselves.
"""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import anyio
from mcp import MCPError, types
from mcp.shared.dispatcher import DispatchContext
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher

from effectgate import Gate, GateError, InvalidValue
from effectgate_adapters.kit.keys import digest
from effectgate_adapters.mcp.attempts import Attempts
from effectgate_adapters.mcp.calls import Settings, ToolCall, logger
from effectgate_adapters.mcp.upstream import Target, Upstream
from effectgate_adapters.mcp.wire import Json, Request, inside, told

T = TypeVar("T")


class Proxy:
    def __init__(self, gate: Gate, target: Target, settings: Settings) -> None:
        self.gate, self.target, self.settings = gate, target, settings
        self.name = settings.name or digest(target.identity)[:8]
        self.attempts = Attempts(gate, self.name)
        self.closing: dict[asyncio.Task[None], str] = {}  # the runs of calls just answered

    @asynccontextmanager
    async def connect(self, client: JSONRPCDispatcher[Any] | None) -> AsyncIterator["Relay"]:
        """The block is cancelled if the server goes away."""
        async with self.target.connect() as streams, anyio.create_task_group() as tasks:
            relay = Relay(self, Upstream(streams, client))
            await tasks.start(relay.read_server, tasks.cancel_scope)
            try:
                yield relay
            finally:
                with anyio.CancelScope(shield=True):
                    await relay.drain()
                tasks.cancel_scope.cancel()

    async def serve(self, streams: Any) -> bool:
        """One client, with a connection of its own. False if the server ended it."""
        client: JSONRPCDispatcher[Any] = JSONRPCDispatcher(*streams)
        async with self.connect(client) as relay:
            await client.run(relay.on_request, relay.on_notify)
        return not relay.is_lost


class Relay:
    def __init__(self, proxy: Proxy, upstream: Upstream) -> None:
        self._proxy, self.upstream = proxy, upstream
        self._capabilities: Json = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self.is_lost = False

    async def read_server(self, block: anyio.CancelScope, *, task_status: Any) -> None:
        upstream = self.upstream
        await upstream.dispatcher.run(
            upstream.on_request, upstream.on_notify, task_status=task_status
        )
        self.is_lost = True
        block.cancel()

    async def drain(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def on_request(
        self, context: DispatchContext[Any], method: str, params: Mapping[str, Any] | None
    ) -> Json:
        if method == "initialize":
            self._capabilities = inside(params, "capabilities")
        ways_back = context.notify, context.send_raw_request
        return await self.answer(
            Request(context.request_id, method, inside(params), *ways_back, self._capabilities)
        )

    async def on_notify(
        self, _: DispatchContext[Any], method: str, params: Mapping[str, Any] | None
    ) -> None:
        # A `tools/call` without an id arrives here, and a lax server would run it.
        if method.startswith("notifications/") and method != "notifications/cancelled":
            await self.upstream.notify(method, params)

    async def answer(self, request: Request) -> Json:
        if request.method == "tools/list":  # the client may be about to see new schemas
            self.upstream.forget_tools()
        if request.method != "tools/call":
            return await self.upstream.send(request)
        try:
            result = await self._call(request)
        except InvalidValue as error:
            result = told("refused", str(error))
        except GateError as error:
            message = f"The call was not passed on to the server. {error}"
            raise MCPError(types.INTERNAL_ERROR, message) from None
        return {"resultType": "complete"} | result if request.is_modern else result

    async def _call(self, request: Request) -> Json:
        proxy = self._proxy
        call = ToolCall(
            proxy.gate, proxy.settings, proxy.name, proxy.attempts, self.upstream, request
        )
        await call.place()
        if earlier := [task for task, run in proxy.closing.items() if run == call.run]:
            proxy.attempts.hurry()
            await asyncio.wait(earlier)  # until then, a repeat would look like their twin
        # In a task of its own, which the request's cancellation cannot reach.
        work, is_answered = self._start(call.answer()), True
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            is_answered = False
            call.abandon()
            raise
        finally:
            closing = self._start(_close(call, work, is_answered))
            if is_answered:
                proxy.closing[closing] = call.run
                closing.add_done_callback(proxy.closing.pop)

    def _start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


async def _close(call: ToolCall, work: asyncio.Task[Json], is_answered: bool) -> None:
    with suppress(Exception):  # the client has been given it, or has gone
        await work
    try:
        await call.close(is_answered=is_answered)
    except GateError as error:
        logger.warning("A call's end was not recorded, so a repeat may be held: %s", error)
