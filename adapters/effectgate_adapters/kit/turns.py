"""A model turn: admitted as one group, then released call by call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from effectgate import (
    Blocked,
    Call,
    Conflict,
    Effect,
    Hold,
    InvalidValue,
    Permit,
    Refused,
    Verdict,
    check_arguments,
)
from effectgate_adapters._steps import Once, Steps, ask, both
from effectgate_adapters.kit.bodies import Body
from effectgate_adapters.kit.keys import (
    History,
    ToolCall,
    digest,
    inside,
    is_made_here,
    is_outermost,
    keys_in,
    seen_by,
)
from effectgate_adapters.kit.outcomes import (
    Done,
    Outcome,
    Paused,
    Told,
    given_up,
    not_run,
    without_permit,
)
from effectgate_adapters.kit.secrets import with_own_secrets

if TYPE_CHECKING:
    from effectgate_adapters.kit.visits import Visit

_STARTED = "running", "done", "failed", "in_doubt"


class Turn:
    def __init__(self, visit: Visit, calls: Sequence[ToolCall], earlier: History) -> None:
        self.visit = visit
        keys = keys_in([*earlier, calls], len(earlier), visit.place, visit.conceal)
        self.group = f"turn:{digest(keys)}"
        self.members = [
            Member(self, call, key, seen_by(call, earlier, visit.place, visit.conceal))
            for call, key in zip(calls, keys, strict=True)
        ]
        self.is_admitted = False
        self.admission = Once()

    def find(
        self, id: str | None, name: str, args: Mapping[str, Any] | None = None
    ) -> Member | None:
        """A model may give two calls one id. Then `args` tell them apart, or else their order."""
        named = (each for each in self.members if (each.call.id, each.call.name) == (id, name))
        return min(
            named,
            key=lambda each: (args != each.call.args, not each.is_open, each.is_started),
            default=None,
        )

    def _admit(self) -> Steps[list[Hold]]:
        """Raise the turn's holds, and release nothing. Returns those in its way, each once."""
        visit = self.visit
        yield from visit.begin()
        for member in self.members:
            member.check_key()
        yield from self.supersede()
        members = [each for each in self.members if each.is_open]
        try:
            verdicts = yield from ask(
                visit.gate.submit_group, visit.run, [each.proposal for each in members],
                attempt=visit.attempt, group=self.group, parent=visit.parent,
            )  # fmt: skip
        except Blocked as blocked:
            for member in members:  # all of them, or the later ones would run out of order
                yield from member.give_up(str(blocked))
            return []
        for member, verdict in zip(members, verdicts, strict=True):
            member.note(verdict)
            if member.is_skipped:  # meanwhile, so that there was nothing to withdraw yet
                yield from member.withdraw()
        self.is_admitted = True
        holds = (each.paused.hold for each in members if each.paused)
        return list({hold.id: hold for hold in holds}.values())

    admit, aadmit = both(_admit)

    def supersede(self) -> Steps[None]:
        """Withdraw the waiting calls that this turn makes anew, as when a request is sent again.

        Neither has run, so the gate sees no twin, and each could be approved and resumed.
        """
        visit = self.visit
        if visit.parent is not None:
            return
        own = {member.key for member in self.members}
        others = [
            each
            for each in (yield from visit.left_waiting())
            if each.kind == "once" and is_outermost(each.key) and each.key not in own
        ]
        for member in self.members:
            repeated = [each for each in others if member.repeats(each)]
            # A state that is resumed proposes nothing new, and must leave its successor alone.
            if repeated and (yield from ask(visit.gate.lookup, visit.run, member.key)) is None:
                yield from visit.withdraw(repeated)

    def _abandon(self) -> Steps[None]:
        """The conversation has moved past it. Withdraw whatever of it still waits."""
        for member in reversed(self.members):
            member.is_open = True
            yield from member._skip()

    abandon, aabandon = both(_abandon)


class Member:
    """One call of a turn. Every one has to be asked for or skipped, or later ones wait for it."""

    def __init__(self, turn: Turn, call: ToolCall, key: str, seen: list[str]) -> None:
        self.turn, self.call, self._visit = turn, call, turn.visit
        self.is_started = self.is_skipped = False
        self.paused: Paused | None = None  # as of the gate's last answer
        self._told: Told | None = None  # its answer, if the gate is not to be asked
        self._unfit: Mapping[str, Any] | None = None  # arguments of which no key could be made
        self._is_stranger = False  # its business key names another call
        self.proposal = Call(key, call.name, call.args, None, False, seen)
        self.is_open = True
        self._propose(call.args)

    @property
    def key(self) -> str:
        return self.proposal.key

    def propose(self, args: Mapping[str, Any]) -> None:
        """Before admission: the arguments as validated, for policy and a business key to go by."""
        if not self.is_skipped:
            self._told, self.is_open = None, True
            self._propose(args)

    def _propose(self, args: Mapping[str, Any]) -> None:
        self._unfit = None
        try:
            check_arguments(args)
            business = self._business_key(args)
        except InvalidValue as error:
            self._unfit = args
            why = f"{error}. Correct the arguments and call it again."
            self._told, self.is_open = Told(not_run(self.call.name, why)), False
        else:
            key = business or self.key
            self.proposal = self.proposal._replace(key=key, args=args, business=bool(business))

    def _business_key(self, args: Mapping[str, Any]) -> str | None:
        return self._visit.business_key(self.call._replace(args=args))

    def check_key(self) -> None:
        if self._unfit is not None:
            self._visit.check_key(self.call._replace(args=self._unfit), has_failed=True)
        elif self.is_open:
            self._visit.check_key(self.call, has_failed=False)

    def repeats(self, effect: Effect) -> bool:
        """Whether it is the same call, from a turn that is not in this conversation's history."""
        proposal = self.proposal
        return (
            self.is_open
            and effect.tool == proposal.tool
            and effect.key not in proposal.seen
            and check_arguments(proposal.args) in (effect.proposed_json, effect.args_json)
        )

    def note(self, verdict: Verdict) -> Outcome | None:
        """A fence ends the whole run, so it is raised and not told to the model."""
        if verdict.reason in ("fenced", "cancelled") and verdict.kind == "refused":
            raise Refused(verdict.message, verdict.reason)
        outcome = None if verdict.permit is not None else without_permit(verdict)
        self.paused = self._visit.paused(outcome) if isinstance(outcome, Paused) else None
        return outcome

    def _ask(self, args: Mapping[str, Any] | None = None) -> Steps[Body | Done | Told | Paused]:
        """Wait for its place in the turn. Run a Body at once. `args` are those about to be used."""
        visit, turn, self.is_started = self._visit, self.turn, True
        if self._told is None:
            yield from visit.begin()
            # A lone call needs no admission of its own, which saves a commit.
            if not turn.is_admitted and len(turn.members) > 1:
                yield from turn.admission.do(turn._admit)
        if self._told is None and args is not None and not turn.is_admitted:
            self._propose(args)
        self.check_key()
        if self._told is not None:
            return self._told
        if len(turn.members) == 1:
            yield from turn.supersede()
        proposal = self.proposal if args is None else self.proposal._replace(args=args)
        verdict = yield from visit.submit(proposal, group=turn.group, parent=visit.parent)
        if verdict.permit is not None:
            return (yield from self._take(verdict.permit))
        outcome = self.note(verdict)
        assert outcome is not None
        if verdict.reason == "mismatch":
            self._is_stranger = proposal.business and proposal == self.proposal
            yield from self._skip()
        elif isinstance(outcome, Told) and verdict.kind == "waiting":
            # The model is told that it did not run, so it never may.
            return (yield from self.give_up(f"{verdict.message} Call it again once that is over."))
        self.is_open = isinstance(outcome, Paused)
        return outcome

    ask, aask = both(_ask)

    def _take(self, permit: Permit) -> Steps[Body | Told]:
        self.paused, self.is_open = None, False
        if permit.business and (permit.edited or permit.args != self.call.args):
            try:
                is_same = self._business_key(permit.args) == permit.key
            except InvalidValue:
                is_same = False
            if not is_same:  # it would run under the old key, and leave the new one free
                yield from ask(self._visit.gate.pause, permit)
                return (yield from self.give_up(_changed(permit.args)))
        return Body(self._visit, permit)

    def give_up(self, why: str) -> Steps[Told]:
        """Withdraw it, and say so from now on, unless it has got further than that."""
        self.is_open = True
        yield from self._skip()
        effect = yield from ask(self._visit.gate.lookup, self._visit.run, self.key)
        self._told = Told(given_up(self.call.name, effect if self._is_own(effect) else None, why))
        return self._told

    def _skip(self) -> Steps[None]:
        """The framework will not run it: an unknown tool, bad arguments, or another's answer."""
        was_open, self.is_open, self.is_skipped = self.is_open, False, True
        if was_open:
            yield from self.withdraw()

    skip, askip = both(_skip)

    def _is_own(self, effect: Effect | None) -> bool:
        """A business key may name a sibling's call, or an earlier turn's."""
        if effect is None or not self.proposal.business:
            return effect is not None
        args = self.proposal.args
        versions = (with_own_secrets(each, args) for each in (effect.proposed_args, effect.args))
        return not self._is_stranger and check_arguments(args) in map(check_arguments, versions)

    def withdraw(self, by: str | None = None) -> Steps[None]:
        """Along with the holds in its body, which would otherwise stop the run."""
        gate, run, self.paused = self._visit.gate, self._visit.run, None
        effect = yield from ask(gate.lookup, run, self.key)
        is_shared = any(each.key == self.key and each.is_open for each in self.turn.members)
        if effect is None or not self._is_own(effect) or (is_shared and by is None):
            return
        yield from ask(gate.withdraw, run, self.key, by=by)
        if effect.permits and effect.state in ("ready", "approved"):
            for hold in (yield from ask(gate.pending, run)):
                if hold.key.startswith(inside(self._visit.place, self.key)):
                    yield from ask(gate.withdraw, hold.run, hold.key, by=by)

    def _answers(self, hold: Hold, effect: Effect | None) -> bool:
        """Only its own hold, or one in its body. A sibling's is for the sibling's answer."""
        if effect is None or (hold.run, hold.key) == (effect.run, effect.key):
            return effect is not None
        if is_made_here(hold.key):
            return hold.key.startswith(inside(self._visit.place, self.key))
        is_sibling = any(each.key == hold.key for each in self.turn.members)
        return effect.permits > 0 and not is_sibling

    def _is_near(self, hold: Hold) -> Steps[bool]:
        """In this run, or in one that a tool has opened under it."""
        run: str | None = hold.run
        while run is not None and run != self._visit.run:
            status = yield from ask(self._visit.gate.lookup_run, run)
            run = status.parent if status else None
        return run is not None

    def _decide(
        self,
        approved: bool,
        *,
        hold_id: str | None = None,
        args: Mapping[str, Any] | None = None,
        reason: str | None = None,
    ) -> Steps[None]:
        """Record an answer that a person gave in the framework's own way.

        Give the `hold_id` that they were shown, wherever the framework can carry it. Without one,
        an approval counts only for a call that has never had a permit, so resending is harmless.
        """
        visit = self._visit
        decider, by = visit.options.approver or visit.gate, visit.options.by
        effect = yield from ask(visit.gate.lookup, visit.run, self.key)
        # Middleware may have changed the call, and then going back to the model's is an edit.
        proposed = effect.proposed_args if effect and self._is_own(effect) else self.call.args
        edit = None if args == proposed else args
        hold = (yield from ask(visit.gate.lookup_hold, hold_id)) if hold_id else None
        if hold is None and effect and self._is_own(effect) and not (approved and effect.permits):
            hold = effect.hold
        if hold is not None and self._answers(hold, effect) and (yield from self._is_near(hold)):
            with suppress(Conflict):  # someone else was first
                if approved and (hold.state == "pending" or edit is not None):
                    yield from ask(decider.approve, hold.id, by=by, args=edit)
                    return
                if not approved and hold.state == "pending":
                    yield from ask(decider.reject, hold.id, by=by, reason=reason)
                    return
            if hold.state not in ("pending", "approved"):
                return  # it fell already, and the gate will say so
        # No hold took the answer. The call as it stands is not what this person agreed to.
        if approved and edit is None:
            return
        yield from self.withdraw(by)
        effect = yield from ask(visit.gate.lookup, visit.run, self.key)
        if not (effect and effect.state in _STARTED and self._is_own(effect)):
            rejected = "a person rejected it" + (f": {reason!r}." if reason else ".")
            why = _changed(edit) if approved and edit is not None else rejected
            self._told, self.is_open = Told(not_run(self.call.name, why)), False
            self.is_skipped = True

    decide, adecide = both(_decide)


def _changed(args: Mapping[str, Any]) -> str:
    return f"its arguments were changed to {dict(args)!r}. Make a new call with those."
