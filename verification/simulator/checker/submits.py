"""Judges the answer to a submit. This is where the families meet."""

from collections import defaultdict

from verification.simulator import rules
from verification.simulator.checker.claims import Claims
from verification.simulator.checker.effects import MAY_HAVE_HAPPENED, WAITING, Effect, Effects
from verification.simulator.checker.limits import Limits
from verification.simulator.checker.memory import Memory
from verification.simulator.checker.promises import DURABLE, Broken, require
from verification.simulator.history import Answer, Call, Name

_RECALLED = {"replayed": ("done", "failed"), "running": ("running",), "in_doubt": ("doubt",)}
_NOT_AGAIN = {"doubt": "doubt_is_explicit", "refused": "reject_cancels"}


class Submits:
    def __init__(self, effects: Effects, memory: Memory, claims: Claims, limits: Limits) -> None:
        self._effects, self._runs = effects, effects.runs
        self._memory, self._claims, self._limits = memory, claims, limits
        self._groups: dict[Name, list[Effect]] = defaultdict(list)
        self._admitted = 0
        self._replayed: set[tuple[int, Effect]] = set()  # to which attempt

    def on_submit(self, call: Call, answer: Answer) -> None:
        kind, reason = answer.kind, answer.reason
        self._runs.reach(f"{kind} {reason}" if reason else kind)
        if reason == "outside":
            return
        self._runs.root(call.run)
        if kind in _RECALLED:
            self._recall(call, answer)
        elif kind == "refused":
            self._refuse(call, answer)
        elif kind == "released":
            self._release(call, answer)
        elif kind == "held":
            self._hold(self._admit(call), answer)
        elif reason == "barrier":
            self._stop(self._admit(call))
        elif reason in ("order", "admitted"):
            self._admit(call)

    def _effect_of(self, call: Call) -> Effect:
        """The effect that a call would go on with. If it is new, nothing knows of it yet."""
        known = self._effects.by_name.get((call.run, call.key))
        if known is not None and not (
            known.status == "stale"
            or (known.status in WAITING and self._effects.is_outdated(known))
        ):
            return known
        return Effect(
            call.run, call.key, self._runs.root(call.run), call.tool, call.args, call.args,
            call.business, self._admitted, permits=known.permits if known else 0,
        )  # fmt: skip

    def _enrol(self, call: Call) -> Effect:
        effect, name = self._effect_of(call), (call.run, call.key)
        if (known := self._effects.by_name.get(name)) is not effect:
            if known is not None:
                self._runs.reach("proposed afresh")
                self._effects.refuse(known, "stale")
            self._effects.by_name[name] = effect
            self._admitted += 1
            if call.group is not None:
                effect.group = self._groups[call.run, call.group]
                effect.group.append(effect)
        return effect

    def _admit(self, call: Call) -> Effect:
        """The call was not turned away, so its effect is waiting or about to run."""
        effect = self._enrol(call)
        is_same = call.tool == effect.tool and call.args in (effect.proposed, effect.args)
        require(is_same, "approved_is_what_runs", "{} was made with other arguments", effect)
        may_go_on = effect.status in (*WAITING, "repeatable")
        if not may_go_on and (effect.kind, effect.status) != ("read", "running"):
            raise Broken(_NOT_AGAIN.get(effect.status, "at_most_once"), f"{effect} starts again")
        for premise in call.premises:
            effect.premises.setdefault(premise[0], premise)
        is_sound = not self._effects.is_outdated(effect)
        require(is_sound, "premises_hold_at_release", "{} goes on from a stale read", effect)
        return effect

    def _recall(self, call: Call, answer: Answer) -> None:
        effect = self._effects.by_name.get(answer.about) if answer.about else None
        if effect is None or effect.status not in _RECALLED[answer.kind]:
            raise Broken(DURABLE, f"{call.key} is answered {answer.kind}, from {effect}")
        is_same = effect.key == call.key and call.args in (effect.proposed, effect.args)
        require(is_same, "approved_is_what_runs", "{} answers another call", effect)
        if answer.kind == "replayed":
            require(answer.result == effect.result, "at_most_once", "{} changed its result", effect)
            self._replayed.add((call.attempt, effect))
            if effect.run != call.run:
                self._runs.reach("replayed from another run")

    def _refuse(self, call: Call, answer: Answer) -> None:
        reason, known = answer.reason, self._effects.by_name.get((call.run, call.key))
        if known is not None and known.status in ("refused", "stale") and answer.about:
            if reason != "stale":
                known.status = "refused"
            return
        match reason:
            case "fenced":
                has_cause = not self._runs.is_live(call.attempt)
            case "cancelled":
                has_cause = self._runs.is_cancelled(call.run)
            case "frozen":
                has_cause = self._limits.is_frozen
            case "over_limit":
                has_cause = not self._limits.fits(self._effect_of(call))
            case "stale":
                has_cause = self._memory.have_failed(call.premises) or (
                    known is not None and self._effects.is_outdated(known)
                )
            case "rejected" | "withdrawn" | "expired":
                has_cause = False  # it would be known as refused
            case _:
                has_cause = True
        require(has_cause, DURABLE, "{} is refused as {}, with no cause", known or call.key, reason)
        if answer.about is not None:
            effect = known or self._enrol(call)
            require(effect.status not in ("done", "doubt"), "at_most_once", "{} is refused", effect)
            self._effects.refuse(effect, reason)
            effect.status = "stale" if reason == "stale" else "refused"

    def _hold(self, effect: Effect, answer: Answer) -> None:
        if effect.status == "held":
            require(effect.hold == answer.hold, DURABLE, "{} has another hold", effect)
            return
        effect.status, effect.hold, effect.is_approved = "held", answer.hold, False
        effect.expires, effect.votes = self._runs.now + rules.HOLD_TIME, []
        self._effects.by_hold[str(answer.hold)] = effect

    def _holds_around(self, effect: Effect) -> list[Effect]:
        everything = self._effects.by_name.values()
        return [it for it in everything if it.status == "held" and it.root == effect.root]

    def _stop(self, effect: Effect) -> None:
        holds = self._holds_around(effect)
        require(holds, DURABLE, "{} waits for a hold, and there is none", effect)
        for hold in holds:
            is_sure = not self._effects.is_outdated(hold)
            (effect.behind if is_sure else effect.perhaps_behind).append(hold)

    def _release(self, call: Call, answer: Answer) -> None:
        effects, name, asked_by = self._effects, (call.run, call.key), (call.attempt, call.ticket)
        require(not self._runs.is_cancelled(call.run), "fence", "{} is cancelled", name)
        require(self._runs.is_live(call.attempt), "fence", "the attempt at {} is over", name)
        known = effects.by_name.get(name)
        if known is not None and (known.status, known.asked_by) == ("running", asked_by):
            self._runs.reach("permit resent")
            is_same = (answer.permit, answer.args) == (known.permits, known.args)
            require(is_same, "at_most_once", "a resend of {} got another permit", known)
            return
        effect = self._admit(call)
        require(answer.permit == effect.permits + 1, "at_most_once", "{} is misnumbered", effect)
        self._check_approval(effect, answer, is_afresh=known not in (None, effect))
        if effect.kind != "read":
            self._check_turn(effect)
        self._check_repeats(effect, call.attempt)
        if call.claim is not None:
            self._claims.use(call.claim)
            self._runs.reach("released under a claim")
        self._limits.charge(effect, effects.by_name.values())
        effect.status, effect.outcome, effect.asked_by = "running", None, asked_by
        effect.permits += 1
        effects.granted[name, effect.permits] = effect, effect.args

    def _check_approval(self, effect: Effect, answer: Answer, *, is_afresh: bool) -> None:
        require(effect.status != "held", "hold_until_decided", "{} was released", effect)
        ruling = rules.ruling(self._effects.policy, effect.tool, effect.args)
        if self._effects.has_approval(effect):
            self._runs.reach("released as edited" if effect.args != effect.proposed else "approved")
        else:
            promise = "premises_hold_at_release" if is_afresh else "hold_until_decided"
            require(ruling != "ask", promise, "{} was released with no approval", effect)
            require(not effect.is_doomed, "reject_cancels", "{} follows a fallen hold", effect)
        is_allowed = ruling != "deny" and answer.args == effect.args
        require(is_allowed, "approved_is_what_runs", "{} runs with {}", effect, answer.args)

    def _check_turn(self, effect: Effect) -> None:
        holds = [it for it in self._holds_around(effect) if not self._effects.is_outdated(it)]
        require(not holds, "hold_until_decided", "{} was released past {}", effect, holds)
        for other in (*effect.group, *effect.behind):
            if other.place < effect.place and other.kind != "read":
                self._runs.reach("released in its turn")
                is_past = not self._effects.is_surely_unended(other)
                require(is_past, "in_order", "{} was released before {}", effect, other)

    def _check_repeats(self, effect: Effect, attempt: int) -> None:
        may_be_twin = effect.kind == "once" and not self._effects.has_approval(effect)
        for other in self._effects.by_name.values():
            if other.status not in MAY_HAVE_HAPPENED or other is effect:
                continue
            shares_key = effect.business and other.business and other.key == effect.key
            require(not shares_key, "at_most_once", "{} repeats {}", effect, other)
            is_alike = (other.root, other.tool) == (effect.root, effect.tool)
            was_released = other.status == "running" or other.outcome is not None
            if (
                may_be_twin
                and is_alike
                and was_released
                and effect.args in (other.proposed, other.args)
            ):
                theirs = other.asked_by[0]
                is_known = theirs == attempt or (attempt, other) in self._replayed
                is_known = other.status != "doubt" and (
                    is_known or self._runs.attempts[theirs].is_clean
                )
                require(is_known, "no_blind_twin", "{} repeats {}", effect, other)
