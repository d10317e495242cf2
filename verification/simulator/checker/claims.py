"""Claims. A waiter is admitted with no reply to show it, so the queue is worked out here."""

from dataclasses import dataclass, field

from verification.simulator.checker.promises import DURABLE, Broken, require
from verification.simulator.checker.runs import Runs
from verification.simulator.history import Authority, Scope

Standing = tuple[str, int, int] | None  # state, version and token
# Scopes, dependencies, lease, the version that it amends, owner and base.
Declared = tuple[tuple[Scope, ...], tuple[str, ...], int, int, str, str]


@dataclass(slots=True, eq=False)
class Intent:
    declared: Declared
    version: int
    depends: list["Intent"] = field(default_factory=list)
    state: str = "queued"
    token: int = 0
    expires: int = 0


def _includes(path: str, other: str) -> bool:
    return path == other or (path.endswith("/") and other.startswith(path))


def _meet(one: Scope, other: Scope) -> bool:
    (path, lines), (other_path, other_lines) = one, other
    if lines and other_lines and (lines[1] < other_lines[0] or other_lines[1] < lines[0]):
        return False
    return _includes(path, other_path) or _includes(other_path, path)


def _covers(claimed: Scope, needed: Scope) -> bool:
    (path, lines), (needed_path, wanted) = claimed, needed
    has_lines = not lines or (wanted and lines[0] <= wanted[0] and wanted[1] <= lines[1])
    return _includes(path, needed_path) and bool(has_lines)


def _clash(one: Intent, other: Intent) -> bool:
    return one is not other and any(_meet(a, b) for a in one.declared[0] for b in other.declared[0])


class Claims:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._by_id: dict[str, Intent] = {}
        self._live: list[Intent] = []  # in the order of the queue
        self._tokens = 0

    def _renew(self, intent: Intent) -> None:
        intent.expires = self._runs.now + intent.declared[2]

    def _end(self, intent: Intent, state: str) -> None:
        self._runs.reach(f"intent {state}")
        intent.state = state
        self._live.remove(intent)

    def sweep(self, newcomer: Intent | None = None) -> None:
        for intent in self._live.copy():
            if intent.state == "admitted" and intent.expires <= self._runs.now:
                self._end(intent, "expired")
        failed = "expired", "released", "invalidated"
        while orphans := [i for i in self._live if any(d.state in failed for d in i.depends)]:
            self._end(orphans[0], "invalidated")
        for place, intent in enumerate(self._live):
            if intent.state == "admitted" or any(d.state == "queued" for d in intent.depends):
                continue
            ahead = (i for at, i in enumerate(self._live) if at < place or i.state == "admitted")
            if not any(_clash(intent, other) for other in ahead):
                self._tokens += 1
                intent.state, intent.token = "admitted", self._tokens
                self._renew(intent)
                self._runs.reach("intent admitted" if intent is newcomer else "waiter admitted")

    def _compare(self, id: str, standing: Standing) -> None:
        intent = self._by_id.get(id)
        due = intent and (intent.state, intent.version, intent.token)
        if standing == due:
            return
        promise = {
            ("admitted", "queued"): "no_conflicting_writers",
            ("queued", "admitted"): "waiter_is_admitted",
            ("admitted", "admitted"): "tokens_only_grow",
            ("admitted", "expired"): "stale_token_never_writes",
            ("admitted", "invalidated"): "dependencies_come_first",
        }.get((standing[0] if standing else "", due[0] if due else ""), DURABLE)
        raise Broken(promise, f"intent {id!r} is {standing}, and should be {due}")

    def use(self, claim: Authority, *, renews: bool = True) -> None:
        """A write was allowed under this claim."""
        intent = self._by_id.get(claim.intent)
        standing = intent and (intent.state, intent.version, intent.token)
        if intent is None or standing != ("admitted", claim.version, claim.token):
            raise Broken("stale_token_never_writes", f"{claim} may write, and it is {standing}")
        for need in claim.needs:
            is_covered = any(_covers(scope, need) for scope in intent.declared[0])
            require(is_covered, "no_write_outside_scope", "{} is not claimed", need)
        if renews:
            self._renew(intent)

    def on_declare_intent(
        self, id: str, declared: Declared, refusal: str | None, standing: Standing
    ) -> None:
        known = self._by_id.get(id)
        intent = known if known in self._live else None
        if refusal is None and (intent is None or intent.declared != declared):
            version = intent.version if intent else 0
            require(declared[3] == version, DURABLE, "{!r} was amended past its version", id)
            depends = [self._by_id[other] for other in declared[1]]
            if intent is None:
                intent = self._by_id[id] = Intent(declared, known.version if known else 0)
                self._live.append(intent)
            intent.declared, intent.version = declared, intent.version + 1
            intent.depends = depends
            if intent.state == "admitted":
                self._runs.reach("intent amended")
                rivals = [i for i in self._live if i.state == "admitted" and _clash(intent, i)]
                require(not rivals, "no_conflicting_writers", "{!r} grew into another intent", id)
                self._renew(intent)
            self.sweep(intent)
        self._compare(id, standing)

    def on_intent_status(self, id: str, refusal: str | None, standing: Standing) -> None:
        self._compare(id, standing)

    def on_check_claim(
        self, claim: Authority, renews: bool, refusal: str | None, standing: Standing
    ) -> None:
        if refusal is None:
            self.use(claim, renews=renews)
        self._compare(claim.intent, standing)

    def on_end_intent(
        self, id: str, token: int | None, finished: bool, refusal: str | None, standing: Standing
    ) -> None:
        if refusal is None and (intent := self._by_id.get(id)) is not None and intent in self._live:
            is_holder = token in (None, intent.token) and (intent.token or not finished)
            require(is_holder, "stale_token_never_writes", "token {} ended {!r}", token, id)
            is_due = not finished or all(d.state == "integrated" for d in intent.depends)
            require(is_due, "dependencies_come_first", "{!r} was integrated too soon", id)
            self._end(intent, "integrated" if finished else "released")
            self.sweep()
        self._compare(id, standing)
