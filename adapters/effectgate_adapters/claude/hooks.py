"""Hook events become gate operations. Each event may reach a process of its own.

A call has a detached attempt, whose lease outlives the hook that opened it. The attempt ends
cleanly when the model is given the outcome, so an identical call after that is deliberate, and one
before it is a twin. What one hook must tell the next is in the gate's memory:

    claude/open/SESSION/ATTEMPT    an attempt that Stop has to fence
    claude/call/ID                 the key and permit of a tool_use_id, until it is answered
    claude/settled/SESSION/CELL    such a cell that has to last until SessionEnd
    claude/like/CONTENT/KEY        a call that a repeat picks up, or one whose result was seen late
"""

import asyncio
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from effectgate import (
    Attempt,
    Effect,
    Gate,
    InvalidValue,
    NotPerformed,
    Permit,
    ResultNotStored,
    Verdict,
)
from effectgate_adapters.claude.events import (
    ENDINGS,
    OUTCOMES,
    Event,
    Output,
    before_tool,
    deny,
    halt,
    read_event,
)
from effectgate_adapters.kit.keys import digest
from effectgate_adapters.kit.outcomes import Done, edit_notice, not_run, without_permit

_WAITING, _SEEN = "waiting", "seen"
_MAX_REPLAYED_CHARACTERS = 8000


class _Call(msgspec.Struct):
    attempt: Attempt
    agent: str | None
    like: str  # how the cells of identical calls begin
    key: str
    permit: Permit | None = None  # without its arguments, which the journal has

    def stored(self) -> object:
        return msgspec.to_builtins(self)


def _open_cells(session: str) -> str:
    return f"claude/open/{digest(session)}/"


def _open_cell(event: Event, call: _Call) -> str:
    return f"{_open_cells(event.session_id)}{call.attempt.id}"


def _call_cell(event: Event) -> str:
    return f"claude/call/{digest(event.session_id, event.tool_use_id)}"


def _own_key(event: Event, like: str) -> str:
    return f"call:{digest(event.session_id, event.tool_use_id, like)}"


def _settled_cells(session: str) -> str:
    return f"claude/settled/{digest(session)}/"


class Hooks:
    """`await hooks.answer(event)` gives a hook's JSON output. If it raises, block the call.

    A held call waits `wait` seconds for a person. A released one has `lease` seconds, Claude's own
    permission prompt included, to report its outcome. The run is that of an enclosing `gate.run`,
    else `run`, else the session's.
    """

    def __init__(
        self,
        gate: Gate,
        *,
        run: str | None = None,
        wait: float = 0,
        lease: float = 3600,
        ungated: Collection[str] = (),
    ) -> None:
        if not (wait >= 0 and lease > 0):
            raise InvalidValue("wait must be 0 or more seconds, and lease more than 0.")
        if isinstance(ungated, str):
            raise InvalidValue("ungated is a list of tools' names, not one name.")
        self._gate, self._aio, self._run, self._lease = gate, gate.aio, run, lease
        self.wait, self.ungated = wait, frozenset(ungated)

    async def answer(self, event: Event | Mapping[str, Any]) -> Output:
        event = event if isinstance(event, Event) else read_event(event)
        if event.hook_event_name in ENDINGS:
            await self._fence(event)
        elif event.tool_name in self.ungated:
            pass
        elif event.hook_event_name == "PreToolUse":
            return await self._admit(event)
        elif event.hook_event_name in OUTCOMES:
            await self._settle(event)
        return {}

    async def end(self, session_id: str) -> None:
        """As SessionEnd, for which the Python SDK has no callback."""
        await self._fence(Event("SessionEnd", session_id))

    async def is_still_wanted(self, event: Event) -> bool:
        """Whether a call's permit still stands, after a prompt that may have been open for long."""
        call = await self._released(event)
        effect = await self._aio.lookup(call.attempt.run, call.key) if call else None
        if effect is None or effect.state != "running":
            return False
        run = await self._aio.lookup_run(effect.run)
        return run is not None and not run.cancelled

    async def _released(self, event: Event) -> _Call | None:
        return msgspec.convert(await self._aio.memory.get(_call_cell(event)), _Call | None)

    async def _write(self, cells: Mapping[str, object]) -> None:
        """In one commit. None deletes."""
        async with self._aio.memory.transaction() as memory:
            for name, value in cells.items():
                if value is None:
                    memory.delete(name)
                else:
                    memory.put(name, value)

    async def _admit(self, event: Event) -> Output:
        outer, tool, args = self._gate.current_attempt(), event.tool_name, event.tool_input or {}
        run = outer.run if outer else self._run or f"claude/{event.session_id}"
        plain = f"claude/like/{digest(run, tool, args)}/"
        earlier, cells, [like] = await asyncio.gather(
            self._released(event),
            self._aio.memory.scan(plain),
            self._aio.conceal(run, [tool], [plain]),
        )
        if cells or (earlier is not None and earlier.like == plain):
            like = plain  # it was noted before the tool had secrets
        elif like != plain:
            cells = await self._aio.memory.scan(like)
        alike = {name.removeprefix(like): state for name, state in cells.items()}
        if earlier is not None and earlier.like == like:
            key = earlier.key  # the same event again
        else:
            waiting = (key for key, state in alike.items() if state == _WAITING)
            key = min(waiting, default=_own_key(event, like))
        attempt = await self._aio.open_attempt(run, outer=outer, lease=self.wait + self._lease)
        call = _Call(attempt, event.agent_id, like, key)
        try:
            # First, so that a hook that is killed while it waits leaves its hold to a repeat.
            await self._write({_open_cell(event, call): call.stored(), like + key: _WAITING})
            seen = [key for key, state in alike.items() if state == _SEEN]
            try:
                verdict = await self._aio.submit(
                    run, key, tool, args, attempt=attempt, seen=seen, wait=self.wait
                )
            except InvalidValue as error:
                await self._close(event, call, {like + key: None})
                return deny(not_run(tool, error))
            if verdict.permit is None:
                return await self._turn_away(event, call, verdict)
            call.permit = msgspec.structs.replace(verdict.permit, args_json=b"{}")
            await self._write({_call_cell(event): call.stored(), like + key: None})
        except asyncio.CancelledError:
            await asyncio.shield(self._give_up(event, call))
            raise
        return _let_through(verdict.permit)

    async def _give_up(self, event: Event, call: _Call) -> None:
        """Claude has stopped listening, so the call will not run."""
        if call.permit is not None:
            await self._aio.fail(call.permit, NotPerformed("its hook was cancelled"))
        await self._close(event, call, {call.like + call.key: _WAITING})

    async def _close(
        self, event: Event, call: _Call, cells: Mapping[str, object], *, clean: bool = False
    ) -> None:
        await self._aio.end_attempt(call.attempt, clean=clean)
        await self._write({_open_cell(event, call): None, **cells})

    async def _turn_away(self, event: Event, call: _Call, verdict: Verdict) -> Output:
        """Always "deny". Claude ignores "defer" in some sessions, and would then run the tool."""
        run, own, message = call.attempt.run, call.like + call.key, verdict.message
        cells: dict[str, object] = {}
        if verdict.kind == "waiting":
            # With no approval to lose, a repeat is better judged afresh than left in the queue.
            effect = await self._aio.lookup(run, call.key)
            if effect is not None and effect.hold is None:
                await self._aio.withdraw(run, call.key)
                cells[own] = None
        elif verdict.kind == "replayed":
            cells = {own: _SEEN, **_answered_twin(call, verdict.effect)}
            if isinstance(outcome := without_permit(verdict), Done):
                message += f" Its result: {outcome.result!r:.{_MAX_REPLAYED_CHARACTERS}}"
        elif verdict.kind == "refused" and verdict.reason != "fenced":
            cells[own] = None
        await self._close(event, call, cells)
        if verdict.hold is not None and verdict.kind in ("held", "waiting"):
            message += (
                " It has not run. Ask the user to decide it, and never do that yourself:"
                f" `effectgate approve {verdict.hold.id}`, or `reject`. Then make this call again,"
                " with exactly the same input."
            )
        is_over = verdict.kind == "refused" and verdict.reason in ("cancelled", "fenced")
        return halt(message) if is_over else deny(message)

    async def _settle(self, event: Event) -> None:
        call = await self._released(event)
        if call is None or call.permit is None or call.permit.tool != event.tool_name:
            return  # it was never released
        before = await self._aio.lookup(call.attempt.run, call.key)
        failure, is_news = event.failure, True
        if failure is not None:
            is_news = await self._aio.fail(call.permit, failure)
        else:
            with suppress(ResultNotStored):  # it is marked done, and Claude has the result
                is_news = await self._aio.finish(call.permit, event.tool_response)
        is_answered, cells = not isinstance(failure, BaseException), dict[str, object]()
        if is_answered:
            is_late = before is not None and before.state != "running"  # to end cleanly
            cells = {call.like + call.key: _SEEN if is_late else None}
            cells |= _answered_twin(call, before)
            # If its event comes again, it finds its own key unaided, but not one that it took up.
            if call.key == _own_key(event, call.like):
                cells[_call_cell(event)] = None
            else:
                cells[_settled_cells(event.session_id) + _call_cell(event)] = True
        elif is_news and isinstance(failure, NotPerformed):
            cells[call.like + call.key] = _WAITING
        await self._close(event, call, cells, clean=is_answered)

    async def _fence(self, event: Event) -> None:
        """Subagents in the background outlive the main agent's Stop, so each has its own."""
        for stored in (await self._aio.memory.scan(_open_cells(event.session_id))).values():
            call = msgspec.convert(stored, _Call)
            if event.hook_event_name == "SessionEnd" or call.agent == event.agent_id:
                await self._close(event, call, {})
        if event.hook_event_name == "SessionEnd":
            notes = await self._aio.memory.scan(prefix := _settled_cells(event.session_id))
            if notes:
                await self._write(dict.fromkeys([*notes, *(n.removeprefix(prefix) for n in notes)]))


def _answered_twin(call: _Call, effect: Effect | None) -> dict[str, object]:
    """A person who decided about a twin has also answered for the call that it repeats."""
    original = effect.hold.twin_of if effect and effect.hold else None
    return {call.like + original[1]: _SEEN} if original and original[0] == call.attempt.run else {}


def _let_through(permit: Permit) -> Output:
    """Never "allow", which would skip Claude's own prompt. An edit needs a decision, so it asks."""
    if not permit.edited:
        return {}
    return before_tool(
        permissionDecision="ask",
        permissionDecisionReason="A person changed this call when approving it in effectgate.",
        updatedInput=permit.args,
        additionalContext=edit_notice(permit.tool, permit.args_json),
    )
