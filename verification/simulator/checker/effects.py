"""What is known of each effect from reports, decisions and the passing of time.

One thing is not known: a waiting call whose premise has failed may have been cleared away with no
reply to show it, and its followers with it. No promise is held to depend on such a call.
"""

from dataclasses import dataclass, field

from verification.simulator import rules
from verification.simulator.checker.memory import Memory
from verification.simulator.checker.promises import DURABLE, Broken, require
from verification.simulator.checker.runs import Runs
from verification.simulator.history import Args, Name, Premise

WAITING = "ready", "held"
MAY_HAVE_HAPPENED = "running", "doubt", "done", "failed"
_SETTLES = {
    "done": "done",
    "happened": "done",
    "failed": "failed",
    "paused": "ready",
    "not_performed": "repeatable",
    "did_not_happen": "repeatable",
    "interrupted": "doubt",
    "lapsed": "doubt",
}
_SHOWN_AS = {"running": "running", "doubt": "in_doubt", "done": "done", "failed": "failed"}


@dataclass(slots=True, eq=False, repr=False)
class Effect:
    run: str
    key: str
    root: str
    tool: str
    proposed: Args
    args: Args  # after any edit
    business: bool
    place: int  # in the order of admission
    group: list["Effect"] = field(default_factory=list)
    status: str = "ready"  # or held, running, doubt, done, failed, repeatable, refused or stale
    outcome: str | None = None  # of its last permit
    result: bytes | None = None
    permits: int = 0
    asked_by: tuple[int, int] = 0, 0  # the attempt and ticket of its last permit
    hold: str | None = None
    expires: int = 0  # the hold, and then its approval
    is_approved: bool = False
    has_fallen: bool = False  # it was held, and then refused
    votes: list[tuple[str, Args | None, str]] = field(default_factory=list)
    behind: list["Effect"] = field(default_factory=list)  # the holds that stopped it
    perhaps_behind: list["Effect"] = field(default_factory=list)
    premises: dict[str, Premise] = field(default_factory=dict)
    was_outdated: bool = False  # when last looked at, and so for good

    def __repr__(self) -> str:
        return f"{self.run}:{self.key} ({self.status})"

    @property
    def kind(self) -> str:
        return rules.KINDS.get(self.tool, "once")

    @property
    def is_doomed(self) -> bool:
        return any(each.has_fallen for each in (*self.group, *self.behind))


class Effects:
    def __init__(self, runs: Runs, memory: Memory) -> None:
        self.runs, self._memory = runs, memory
        self.policy = ""
        self.by_name: dict[Name, Effect] = {}
        self.by_hold: dict[str, Effect] = {}
        self.granted: dict[tuple[Name, int], tuple[Effect, Args]] = {}  # every permit
        self.cleared: set[tuple[Name, int]] = set()  # a person said that these were not used

    def is_outdated(self, effect: Effect) -> bool:
        if effect.premises and not effect.was_outdated:
            effect.was_outdated = self._memory.have_failed(effect.premises.values())
        return effect.was_outdated

    def has_approval(self, effect: Effect) -> bool:
        return effect.is_approved and self.runs.now < effect.expires

    def is_surely_unended(self, effect: Effect) -> bool:
        if effect.status not in WAITING:
            return effect.status in ("running", "doubt")
        if self.is_outdated(effect):
            return False
        leaders = *effect.group, *effect.behind, *effect.perhaps_behind
        may_follow = any(it.hold and (it.has_fallen or self.is_outdated(it)) for it in leaders)
        return effect.hold is not None or not may_follow

    def refuse(self, effect: Effect, reason: str | None) -> None:
        may_be_stale = reason == "stale" or (effect.status in WAITING and self.is_outdated(effect))
        effect.status = "stale" if may_be_stale else "refused"
        effect.has_fallen |= effect.hold is not None and reason != "group"

    def sweep(self) -> None:
        runs = self.runs
        for client in runs.lapse():
            for effect in self.by_name.values():
                if (
                    effect.status == "running"
                    and runs.attempts[effect.asked_by[0]].client == client
                ):
                    self._settle(effect, "lapsed")
        waiting = [effect for effect in self.by_name.values() if effect.status in WAITING]
        for effect in waiting:
            if runs.is_cancelled(effect.run):
                self.refuse(effect, "cancelled")
            elif effect.hold is not None and effect.expires <= runs.now:
                runs.reach("approval expired" if effect.is_approved else "hold expired")
                self.refuse(effect, "expired")
        for effect in waiting:
            if effect.status == "ready" and effect.hold is None and effect.is_doomed:
                self.refuse(effect, "group")

    def _settle(self, effect: Effect, outcome: str, result: bytes = b"") -> None:
        self.runs.reach(f"{effect.status} to {outcome}")
        status = _SETTLES[outcome]
        if (effect.kind == "read" and status != "ready") or (
            effect.kind == "idempotent" and status == "failed"
        ):
            status = "repeatable"
        effect.status, effect.outcome = status, outcome
        effect.result = result if status == "done" else None

    def _known(self, name: Name) -> Effect:
        require(name in self.by_name, DURABLE, "{} was never admitted", name)
        return self.by_name[name]

    def on_configure(self, policy: str) -> None:
        self.policy = policy

    def on_reclaim(self) -> None:
        for effect in self.by_name.values():
            self.is_outdated(effect)  # while the history still tells
        self._memory.reclaim()

    def on_report(self, name: Name, permit: int, outcome: str, result: bytes, ok: bool) -> None:
        effect = self.by_name.get(name)
        if effect is None or effect.permits != permit:
            require(not ok, "at_most_once", "permit {} of {} is not the last", permit, name)
        elif effect.status == "running" or (effect.status == "doubt" and outcome != "interrupted"):
            require(ok, "fence", "the outcome of {} was not recorded", effect)
            self._settle(effect, outcome, result)
        elif ok:
            is_late = (effect.status, effect.outcome) == ("repeatable", "did_not_happen")
            require(is_late, "at_most_once", "{} was settled twice", effect)
            self._settle(effect, outcome, result)

    def on_hand_back(self, name: Name, asked_by: tuple[int, int]) -> None:
        if (effect := self.by_name.get(name)) is None or effect.asked_by != asked_by:
            return
        if effect.status == "running" or (effect.status, effect.outcome) == ("doubt", "lapsed"):
            self.runs.reach("permit handed back")
            self._settle(effect, "paused")

    def on_resolve(self, name: Name, outcome: str, result: bytes) -> None:
        if (effect := self._known(name)).status != "doubt":
            require(effect.outcome == outcome, "doubt_is_explicit", "{} was resolved", effect)
            return
        self._settle(effect, outcome, result)
        if outcome == "did_not_happen":
            self.cleared.add((name, effect.permits))

    def on_withdraw(self, run: str, key: str, by: str | None, ok: bool) -> None:
        if ok:
            effect = self._known((run, key))
            require(effect.status in WAITING, DURABLE, "{} was withdrawn", effect)
            self.refuse(effect, "withdrawn")
            effect.status = "refused"

    def on_cancel(self, run: str, running: list[Name]) -> None:
        self.runs.root(run)
        self.runs.cancelled.add(run)
        due = [
            name
            for name, effect in self.by_name.items()
            if effect.status == "running" and run in self.runs.lineage(effect.run)
        ]
        require(sorted(running) == sorted(due), "fence", "{} still run, not {}", due, running)

    def on_close_run(self, run: str) -> None:
        for effect in self.by_name.values():
            is_open = run in self.runs.lineage(effect.run) and self.is_surely_unended(effect)
            require(not is_open, DURABLE, "run {} was closed over {}", run, effect)
        self.runs.reach("run closed")
        self.runs.cancelled.add(run)

    def on_decide(
        self, hold: str, answer: str, by: str, edit: Args | None, state: str, twin_of: Name | None
    ) -> None:
        require(hold in self.by_hold, DURABLE, "hold {} was never raised", hold)
        effect = self.by_hold[hold]
        if effect.status != "held" or effect.hold != hold:
            was_given = any(vote[0] == answer for vote in effect.votes)
            require(was_given, "reject_cancels", "{} was decided once it had closed", effect)
            return
        self.runs.reach(f"hold {state}")
        edit = None if edit == effect.args else edit
        effect.votes.append((answer, edit, by))
        if state == "rejected":
            self.refuse(effect, state)
            effect.status = "refused"
        elif state != "pending":
            people = {vote[2] for vote in effect.votes if vote[:2] == (answer, edit)}
            has_quorum = len(people) >= rules.APPROVALS.get(effect.tool, 1)
            require(has_quorum, "hold_until_decided", "only {} decided {}", sorted(people), effect)
            if state == "reused":
                self._reuse(effect, twin_of)
            else:
                effect.status, effect.args, effect.is_approved = "ready", edit or effect.args, True
                effect.expires = self.runs.now + rules.HOLD_TIME

    def _reuse(self, effect: Effect, twin_of: Name | None) -> None:
        original = self.by_name.get(twin_of) if twin_of else None
        if original is None or original.status not in ("done", "failed"):
            raise Broken("no_blind_twin", f"{effect} took the result of {original}")
        effect.status, effect.result, effect.outcome = original.status, original.result, None

    def on_lookup(self, name: Name, state: str | None, permits: int, result: bytes | None) -> None:
        effect = self.by_name.get(name)
        if effect is None or effect.status not in MAY_HAVE_HAPPENED:
            is_known = effect is not None
            agrees = (state is not None) == is_known and state not in ("running", "in_doubt")
            agrees = agrees and permits == (effect.permits if effect else 0)
        else:
            due = _SHOWN_AS[effect.status], effect.permits, effect.result
            agrees = (state, permits, result) == due
        promise = "doubt_is_explicit" if effect and effect.status == "doubt" else DURABLE
        require(
            agrees, promise, "{} is shown as {} with {} permits", effect or name, state, permits
        )
