"""The calls of one model response, from validation to release."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from pydantic_ai import ApprovalRequired, RunContext, ToolApproved, ToolDenied
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.toolsets import ToolsetTool

from effectgate_adapters.kit import Body, Member, Outcome, Paused, Visit
from effectgate_adapters.kit.secrets import with_own_secrets
from effectgate_adapters.pydantic_ai.arguments import Args, exact, shown, validate
from effectgate_adapters.pydantic_ai.history import Exchange, unseen_keys

# A hook may hold one call back until another has ended, so the wait for hooks has a bound.
_HOOKS_SECONDS = 1.0


@dataclass
class Seat:
    """A gated call of the round."""

    member: Member
    tool: ToolsetTool[Any]
    is_fixed: bool = False  # the gate has its arguments from an earlier invocation
    needs_consent: bool = False  # the tool itself asks for approval, whatever the policy says
    is_deferred: bool = False  # by the tool or a hook, so the gate does not know that it waits
    wait: asyncio.Timeout | None = None


class Round:
    def __init__(
        self,
        visit: Visit,
        history: list[Exchange],
        tools: Mapping[str, ToolsetTool[Any]],
        ctx: RunContext[Any],
    ) -> None:
        self.visit, self.history, self.seats = visit, history, dict[str, Seat]()
        self._in_hooks, self._hooks_ended = set[str](), asyncio.Event()
        self._is_resumed = False
        earlier = [each for each in history[:-1] if each.parts]
        self._turn = visit.turn(history[-1].calls, [each.calls for each in earlier])
        has_twins = any(member.proposal.seen for member in self._turn.members)
        unseen = unseen_keys(earlier, visit.place, visit.conceal) if has_twins else set()
        for part, member in zip(history[-1].parts, self._turn.members, strict=True):
            if (tool := tools.get(part.tool_name)) is None:
                member.is_open = False
                continue
            seen = [key for key in member.proposal.seen if key not in unseen]
            member.proposal = member.proposal._replace(seen=seen)
            seat = Seat(member, tool, needs_consent=tool.tool_def.kind == "unapproved")
            self.seats[part.tool_call_id] = seat
        if self.is_group:
            self._validate(ctx)

    @property
    def is_group(self) -> bool:
        return len(self._turn.members) > 1

    def _validate(self, ctx: RunContext[Any]) -> None:
        """The framework validates calls in batches, but the gate needs the whole turn at once."""
        for part in self.history[-1].parts:
            if (seat := self.seat_of(part.tool_call_id, part.tool_name)) is None:
                continue
            if (validated := validate(seat.tool, part.args, ctx)) is not None:
                self.propose(seat, validated)
            else:
                seat.member.is_open = False

    def seat_of(self, id: str | None, name: str) -> Seat | None:
        seat = self.seats.get(id or "")
        return seat if seat is not None and seat.member.call.name == name else None

    def propose(self, seat: Seat, validated: Args) -> None:
        if not seat.is_fixed and not self._turn.is_admitted:
            seat.member.propose(shown(seat.tool, validated))

    async def resume(self, ctx: RunContext[Any]) -> None:
        """Take up a turn that an earlier invocation began."""
        self._is_resumed = True
        if not self.is_group:
            self._validate(ctx)
        for id, seat in self.seats.items():
            member = seat.member
            if id in self.history[-1].results:
                await member.askip()
            elif member.is_open and not member.proposal.business:
                effect = await self.visit.gate.aio.lookup(self.visit.run, member.key)
                if effect is not None:
                    # Validating again may give other values, such as a fresh default id.
                    member.propose(with_own_secrets(exact(effect.proposed_json), member.call.args))
                    seat.is_fixed = True

    async def answer(
        self, results: Mapping[str, object], metadata: Mapping[str, Any], ctx: RunContext[Any]
    ) -> None:
        """Record deferred tool results. Approvals go first, as a rejection cancels the rest."""
        ids = [id for id in self.seats if results.get(id, "skip") != "skip"]
        for id in sorted(ids, key=lambda id: not isinstance(results[id], ToolApproved)):
            seat, result = self.seats[id], results[id]
            hold_id = (metadata.get(id) or {}).get("hold_id")
            seat.is_deferred = seat.needs_consent = False
            if isinstance(result, ToolApproved):
                await self._approve(seat, result.override_args, hold_id, ctx)
                continue
            if isinstance(result, ToolDenied):
                await seat.member.adecide(False, hold_id=hold_id, reason=result.message)
            await seat.member.askip()  # denied, or given a result in the tool's stead

    async def _approve(
        self, seat: Seat, override: Args | None, hold_id: str | None, ctx: RunContext[Any]
    ) -> None:
        if override is None:
            return await seat.member.adecide(True, hold_id=hold_id)
        seat.is_fixed = True  # the framework goes on with the edit, which the permit will carry
        hold = await self.visit.gate.aio.lookup_hold(hold_id) if hold_id else None
        validated = validate(seat.tool, override, ctx)
        if validated is None:
            return await seat.member.askip()
        # The edit is of this call's arguments, and so no answer to a hold inside its tool.
        own_id = hold_id if hold is not None and hold.key == seat.member.key else None
        return await seat.member.adecide(True, hold_id=own_id, args=shown(seat.tool, validated))

    async def end(self) -> None:
        """The conversation has moved past the turn."""
        if self._is_resumed:
            return await self._turn.aabandon()
        for seat in self.seats.values():
            await seat.member.askip()
        return None

    @property
    def pause(self) -> Paused | None:
        return next((s.member.paused for s in self.seats.values() if s.member.paused), None)

    @property
    def is_paused(self) -> bool:
        return self.pause is not None or any(each.is_deferred for each in self.seats.values())

    @contextmanager
    def in_hooks(self, call: ToolCallPart) -> Iterator[None]:
        """Around the hooks that may still change a call's arguments."""
        self._in_hooks.add(call.tool_call_id)
        self._hooks_ended.clear()
        try:
            yield
        finally:
            self._leave_hooks(call.tool_call_id)

    def _leave_hooks(self, id: str | None) -> None:
        self._in_hooks.discard(id or "")
        if not self._in_hooks:
            self._hooks_ended.set()

    def defer(self, seat: Seat) -> None:
        """Those behind it would otherwise wait in the gate for a call that is not coming."""
        seat.is_deferred = True
        for later in self.seats.values():
            if later.wait is not None and not later.wait.expired() and self._is_ahead(seat, later):
                later.wait.reschedule(0)

    def _is_ahead(self, one: Seat, other: Seat) -> bool:
        return self._turn.members.index(one.member) < self._turn.members.index(other.member)

    async def ask(self, seat: Seat, validated: Args) -> Body | Outcome:
        """Raises ApprovalRequired where the turn waits for an approval that is not the gate's."""
        member = seat.member
        self.propose(seat, validated)
        self._leave_hooks(member.call.id)
        if len(self.seats) > 1 and not self._turn.is_admitted:
            await asyncio.sleep(0)  # lets the calls that start with this one reach their hooks
            with suppress(TimeoutError):
                async with asyncio.timeout(_HOOKS_SECONDS):
                    await self._hooks_ended.wait()
        if await self._lacks_consent():
            if member.paused is None:
                raise ApprovalRequired
            return member.paused
        if any(each.is_deferred and self._is_ahead(each, seat) for each in self.seats.values()):
            raise ApprovalRequired
        if not self.is_group and not self._turn.is_admitted:
            return await member.aask()  # as just proposed, and behind no other call
        try:
            async with asyncio.timeout(None) as seat.wait:
                return await member.aask(None if seat.is_fixed else shown(seat.tool, validated))
        except TimeoutError:
            if seat.wait is None or not seat.wait.expired():
                raise
            raise ApprovalRequired from None
        finally:
            seat.wait = None

    async def _lacks_consent(self) -> bool:
        """A hold of the gate's stands in for a tool's own request, so nobody is asked twice."""
        for seat in self.seats.values():
            if seat.needs_consent and seat.member.is_open:
                if not self._turn.is_admitted:
                    await self._turn.aadmit()
                effect = await self.visit.gate.aio.lookup(self.visit.run, seat.member.key)
                if effect is None or (effect.state == "ready" and effect.hold is None):
                    return True
        return False
