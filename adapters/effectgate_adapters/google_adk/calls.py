"""The calls of one turn, which ADK starts together, each as a task of its own."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_context import ToolContext
from google.adk.workflow._errors import NodeInterruptedError

from effectgate import Gate
from effectgate_adapters.google_adk import history, tools
from effectgate_adapters.google_adk.confirmations import MARK
from effectgate_adapters.kit import Body, Done, Member, Options, Paused, Told, ToolCall, Turn, Visit
from effectgate_adapters.kit.keys import digest
from effectgate_adapters.kit.outcomes import not_run
from effectgate_adapters.kit.variables import setting

Run = Callable[..., Awaitable[Any]]
current_scope: ContextVar[Scope | None] = ContextVar("effectgate adk scope", default=None)


class _ToolPaused(Exception):
    """ADK's tools pause by returning. The permit is handed back by raising."""

    def __init__(self, result: Any) -> None:
        self.result = result


def new_visit(gate: Gate, run: str | None, options: Options) -> Visit:
    return Visit(gate, run, options, pauses=(_ToolPaused, NodeInterruptedError))


class Scope:
    """One use of the runner, or the agents inside one tool's body."""

    def __init__(self, visit: Visit, outer: Scope | None = None) -> None:
        self.visit, self.outer = visit, outer
        self.failures: list[Exception] = outer.failures if outer else []
        self.calls: dict[ToolContext, Call] = {}
        self.paused_again: set[tuple[str | None, str | None]] = set()  # branch and call id
        self._gathering: dict[str, Batch] = {}
        self._sessions: dict[str, int] = {}
        self._inner: dict[str, Visit] = {}

    @property
    def has_inner_pause(self) -> bool:
        return any(visit.pause for visit in self._inner.values())

    def _visit_for(self, context: ToolContext) -> Visit:
        """In a body turns go by position, which only means something within one branch."""
        if self.outer is None:
            return self.visit
        session = self._sessions.setdefault(context.session.id, len(self._sessions))
        place = f"{session}/{context.branch}"
        if place not in self._inner:
            visit = self._inner[place] = new_visit(self.visit.gate, None, self.visit.options)
            visit.place = (visit.place or "").rpartition("/")[0] + f"/{digest(place)}"
        return self._inner[place]

    async def enter(self, tool: BaseTool, args: dict[str, Any], context: ToolContext) -> None:
        visit, events = self._visit_for(context), context.session.events
        position = history.position_of(events, context.function_call_id, context.branch)
        if position is None:  # a workflow's node, whose call has a new id every time
            id = f"{context.invocation_id}/{context.node_path}"
            batch = Batch(visit.turn([ToolCall(id, tool.name, dict(args))]))
        else:
            event = events[position]
            id = history.call_id(event, context.function_call_id)
            if event.id not in self._gathering:
                self._gathering[event.id] = Batch(history.turn_at(visit, events, position))
                asyncio.get_running_loop().call_soon(self._gathering.pop, event.id)
            batch = self._gathering[event.id]
        self.calls[context] = Call(self, batch, id, tool, args, context)
        await asyncio.sleep(0)  # ADK has made the tasks of its siblings, which now enter too


class Batch:
    """Admits a turn once every call has been through the callbacks, which may change or answer it.

    After a pause ADK starts only some of the turn's calls again.
    """

    def __init__(self, turn: Turn) -> None:
        self.turn, self.calls = turn, list["Call"]()
        self.since = 0.0
        self.tool_paused = asyncio.Event()  # by a request of the tool's own, unknown to the gate
        self._admitted = asyncio.Event()
        self._has_failed = False

    async def arrive(self, call: Call) -> None:
        call.has_arrived = True
        if all(each.has_arrived for each in self.calls):
            try:
                await self._admit()
            except BaseException:
                self._has_failed = True
                raise
            finally:
                self._admitted.set()
        await self._admitted.wait()
        if self._has_failed:
            raise RuntimeError(not_run(call.tool.name, "its turn could not be admitted."))

    async def _admit(self) -> None:
        wanted = [call for call in self.calls if call.is_wanted]
        for call in self.calls:
            if call.member and not call.is_wanted:
                await call.member.askip()
        started = [call.member for call in self.calls]
        for member in self.turn.members:
            member.is_open &= member in started
        await self.turn.visit.aregister({call.tool.name: call.schema for call in wanted})
        self.since = time.time()
        if wanted and (len(self.calls) > 1 or self.tool_paused.is_set()):
            await self.turn.aadmit()
        self.turn.is_admitted = True  # a lone call is admitted by asking for it

    @property
    def pause(self) -> Paused | None:
        return next((each.paused for each in self.turn.members if each.paused), None)


class Call:
    def __init__(
        self,
        scope: Scope,
        batch: Batch,
        id: str,
        tool: BaseTool,
        args: dict[str, Any],
        context: ToolContext,
    ) -> None:
        self.scope, self.batch, self.tool, self.context = scope, batch, tool, context
        self._args = args  # callbacks change them in place
        self.schema: dict[str, Any] = {}
        self.has_arrived = self.is_wanted = False
        self.is_resumed = context.tool_confirmation is not None
        self.member: Member | None = None
        if not tools.only_steers(tool) and tool.name not in scope.visit.options.ungated:
            self.member = batch.turn.find(id, tool.name, args)
            if self.member is None:
                raise LookupError(f"{tool.name} was not run: it is not the tool that was called.")
            self.member.is_started = True
        batch.calls.append(self)

    def _propose(self) -> str | None:
        """Returns what is wrong with the arguments."""
        if self.member is None:
            return None
        self.schema = tools.schema_of(self.tool)
        problem = tools.argument_problem(self.tool, self.schema, self._args)
        self.is_wanted = problem is None
        self.member.propose(dict(self._args))  # before admission, so a hold shows these
        return problem

    @property
    def _has_asked(self) -> bool:
        actions, id = self.context.actions, self.context.function_call_id
        return id in actions.requested_tool_confirmations or id in actions.requested_auth_configs

    async def leave(self) -> dict[str, Any] | None:
        """Also for a call that never reached its tool. Returns a better answer, if there is one."""
        context, id = self.context, self.context.function_call_id or ""
        asked, problem = context.actions.requested_tool_confirmations, None
        if not self.has_arrived:
            if self._has_asked and (problem := self._propose()) is None:
                self.batch.tool_paused.set()
            await self.batch.arrive(self)
            if problem is not None:
                asked.pop(id, None)
                context.actions.skip_summarization = None
                return {"error": not_run(self.tool.name, problem)}
            if id in asked and self.member and asked[id].payload is None:
                asked[id].payload = self._mark(self.member.paused, required=True)
        if self.is_resumed and id in asked:
            self.scope.paused_again.add((context.branch, id))
            context.actions.skip_summarization = True
        return None

    def _mark(self, pause: Paused | None, **more: Any) -> dict[str, Any]:
        mark = {"since": self.batch.since, **more}
        if self.member is not None:
            mark["key"] = self.member.key
        if pause is not None:
            hold = pause.hold
            mark |= {"hold": hold.id, "tool": hold.tool, "args": hold.args}
            mark["decides"] = pause.is_own and self.member is not None
        if self.context.tool_confirmation is not None:  # the tool will look for it again
            mark["confirmation"] = self.context.tool_confirmation.model_dump()
        return {MARK: mark}

    def _pause(self, pause: Paused | None) -> dict[str, Any]:
        hint = f"{self.tool.name} waits for the answer about another call."
        if pause is not None and pause.is_own and self.member is not None:
            hold = pause.hold
            hint = f"Approve or reject {hold.tool} with {hold.args_json.decode()}: {hold.reason}"
        self.context.request_confirmation(hint=hint, payload=self._mark(pause))
        self.context.actions.skip_summarization = True
        return {"error": f"{self.tool.name} is not finished: it waits for a person."}

    async def run(self, run: Run, args: dict[str, Any]) -> Any:
        """In the place of the tool's `run_async`, which is `run`."""
        self._args, batch = args, self.batch
        try:
            problem = self._propose()
            await batch.arrive(self)
            if problem is not None:
                return {"error": not_run(self.tool.name, problem)}
            got = await self._ask(self.member) if self.member else None
        except Exception as error:
            self.scope.failures.append(error)  # ADK's error callbacks could make text of it
            raise
        if self.member is None:
            # A transfer would take the conversation away from the calls that wait.
            if tools.only_steers(self.tool) and (batch.pause or batch.tool_paused.is_set()):
                return self._pause(batch.pause)
            return await run(args=args, tool_context=self.context)
        outcome = await self._perform(got, run) if isinstance(got, Body) else got
        if isinstance(outcome, Told):
            return {"error": outcome.message}
        if not isinstance(outcome, Done):
            return self._pause(outcome)
        if outcome.notice:
            return {"notice": outcome.notice, "result": outcome.result}
        return outcome.result

    async def _ask(self, member: Member) -> Body | Done | Told | Paused | None:
        """None if a sibling has paused in ADK's own way, for which the gate would go on waiting."""
        if self.batch.tool_paused.is_set():
            return member.paused
        if len(self.batch.calls) == 1:
            return await member.aask()
        asking = asyncio.ensure_future(member.aask())
        paused = asyncio.ensure_future(self.batch.tool_paused.wait())
        try:
            await asyncio.wait([asking, paused], return_when=asyncio.FIRST_COMPLETED)
            return asking.result() if asking.done() else None
        finally:
            asking.cancel()
            paused.cancel()

    async def _perform(self, body: Body, run: Run) -> Done | Paused:
        inner = Scope(self.scope.visit, self.scope)
        raised: list[BaseException] = []

        async def call(body: Body) -> Any:
            if body.is_edited and (
                problem := tools.argument_problem(self.tool, self.schema, body.args)
            ):
                body.error = ValueError(problem)
                return {"error": not_run(self.tool.name, problem)}
            try:
                with setting(current_scope, inner):
                    result = await run(args=dict(body.args), tool_context=self.context)
            except BaseException as error:
                raised.append(error)
                raise
            if self._has_asked or inner.has_inner_pause:
                raised.append(_ToolPaused(result))
                raise raised[0]
            body.error = tools.error_in(self.tool, result)
            return result

        try:
            got = await body.arun(call, in_thread=tools.runs_in_thread(self.tool, self.context))
        except _ToolPaused as paused:
            self.batch.tool_paused.set()
            return Done(paused.result)
        except NodeInterruptedError:
            self.batch.tool_paused.set()
            raise
        except Exception as error:
            if error not in raised:
                self.scope.failures.append(error)
            raise
        if isinstance(got, Done):
            return got
        if isinstance(raised[0], NodeInterruptedError):
            raise raised[0]  # the node inside has put its own request in the session
        return got._replace(is_own=True)
