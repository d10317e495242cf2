"""Takes the work in a worktree to the target branch: check, merge, accept, publish."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from graphlib import TopologicalSorter
from typing import IO

import msgspec

from effectgate.claims import acceptance, landing, locks
from effectgate.claims.desk import Desk, claim_of, insist, is_named
from effectgate.claims.freezing import Patch, patch_of, whole_file
from effectgate.claims.inspecting import judge, verb
from effectgate.claims.lines import merged
from effectgate.claims.merging import merge
from effectgate.claims.performing import perform
from effectgate.claims.repository import Repository
from effectgate.client import deciding
from effectgate.client.context import scope_of
from effectgate.core.commands import Op
from effectgate.core.guards import contains
from effectgate.core.table import Mode
from effectgate.engine import intents
from effectgate.errors import Conflict, GateError, InvalidValue, NotPerformed, Refused
from effectgate.views import Intent

_MAX_ROUNDS = 5
# Past these, the journal gets coarser changes, and git is asked for the lines when they matter.
_MAX_DIFFED_FILES, _MAX_HUNKS = 200, 40
_NOBODY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "effectgate"), ("EMAIL", "effectgate@localhost"))
}


class Integration:
    """Of one intent, under the fencing token that it has at the start."""

    def __init__(
        self,
        desk: Desk,
        intent: Intent,
        worktree: Repository,
        commands: list[acceptance.Command],
        seconds: float,
        message: str | None = None,
    ) -> None:
        self.intent, self._desk, self._worktree = intent, desk, worktree
        self._commands, self._seconds = commands, seconds
        self._message = message or f"Integrate {intent.id}"
        self._accepted: dict[tuple[str, str, str], landing.Landing] = {}

    def run(self) -> Intent:
        for _ in range(_MAX_ROUNDS):
            with landing.lock(self._worktree) as held:
                landing.settle(self._desk.session, self._worktree)
                if (done := self._round(held)) is not None:
                    return done
        raise Refused(
            f"Intent {self.intent.id!r} was not integrated: its worktree or {self._desk.branch!r}"
            f" changed during each of {_MAX_ROUNDS} tries. Integrate again when they are still.",
            "moving",
        )

    def _round(self, held: IO[bytes]) -> Intent | None:
        """None if what was checked has moved, and has to be checked again."""
        desk, worktree = self._desk, self._worktree
        intent = desk.lookup(self.intent.id)
        patch = patch_of(worktree, intent)
        if intent.state == "integrated":
            return _same_work(intent, patch)
        tip = worktree.commit(desk.target)
        intent = self._checked(intent, patch, tip)
        if (key := (intent.base, patch.tree, tip)) not in self._accepted:
            self._refuse_if_cancelled()
            self._accepted[key] = self._accept(intent, patch, tip)
            if self._commands and patch_of(worktree, intent).tree != patch.tree:
                return None
        changed = tuple(_changes(worktree, intent, patch))
        plan = msgspec.structs.replace(self._accepted[key], changed=changed)
        if not self._publish(intent, patch, plan, held):
            return None
        landing.settle(desk.session, worktree)
        if (ended := desk.lookup(intent.id)).commit != plan.commit:
            raise Conflict(
                f"Commit {plan.commit} is on {desk.branch!r}, but intent {intent.id!r} was declared"
                " anew meanwhile and has not ended. Release it."
            )
        return ended

    def _checked(self, intent: Intent, patch: Patch, tip: str) -> Intent:
        desk, asked = self._desk, (self.intent.token, self._worktree, patch)
        verdict = judge(desk, intent, *asked, integrates=True)
        if verdict.reason == "outdated" and desk.refresh(intent, patch.all_needs):
            verdict = judge(desk, desk.lookup(intent.id), *asked, integrates=True)
        if verdict.reason == "outdated":
            raise self._outdated(intents.in_words(verdict.conflicts))
        intent = insist(verdict)
        if problem := desk.off_target(intent.base, tip):
            raise Refused(f"Intent {intent.id!r} was not integrated: {problem}.", "base")
        planned = [op for op in intent.ops if not op.contingent]
        resting = list(dict.fromkeys(planned + patch.all_needs))
        if clashes := desk.changed_under(intent.base, resting, tip):
            raise self._outdated(intents.in_words(clashes))
        if not _changes_anything(intent, patch):
            raise Refused(
                f"{self._worktree.root} does not differ from the base of intent {intent.id!r}."
                " Name the worktree that has the work, or release the intent.",
                "empty",
            )
        return intent

    def _refuse_if_cancelled(self) -> None:
        """The gate would refuse to publish, but only after the acceptance commands had run."""
        session = self._desk.session
        if self._commands and (scope := scope_of(session)):
            run = session.drive(deciding.lookup_run(session, scope.attempt.run))
            if run is not None and run.cancelled:
                raise Refused(
                    f"Intent {self.intent.id!r} was not integrated: run {run.id!r} is cancelled.",
                    "cancelled",
                )

    def _outdated(self, cause: str) -> Refused:
        return Refused(
            f"Intent {self.intent.id!r} was not integrated: {cause}. Rebase its worktree on"
            f" {self._desk.branch!r}, see that the work still holds, and amend it to that base.",
            "outdated",
        )

    def _accept(self, intent: Intent, patch: Patch, tip: str) -> landing.Landing:
        desk = self._desk
        tree = merge(desk, intent, patch, tip)
        text = f"{self._message}\n\nIntent: {intent.id}\nOwner: {intent.owner}\n"
        commit = _commit(self._worktree, tree, tip, text) if patch.needs else tip
        evidence = {
            "base": intent.base,
            "patch_tree": patch.tree,
            "branch": desk.branch,
            "tip": tip,
            "merged_tree": tree,
            "files": _files(patch),
            "commands": acceptance.run(desk.attached(), commit, self._commands, self._seconds),
        }
        return landing.Landing(
            intent.id, intent.token or 0, intent.base, desk.target, tip, commit, (),
            msgspec.json.encode(evidence),
        )  # fmt: skip

    def _publish(
        self, intent: Intent, patch: Patch, plan: landing.Landing, held: IO[bytes]
    ) -> bool:
        desk, has_lock, obstacle = self._desk, True, None

        def let_others_go() -> None:
            nonlocal has_lock
            has_lock = False
            locks.unlock(held)

        def act() -> None:
            nonlocal obstacle
            obstacle = ""
            if not has_lock:
                raise NotPerformed("The branch has to be checked again after the wait.")
            try:
                landing.publish(self._worktree, plan, held)
            except NotPerformed as error:
                obstacle = str(error) if self._worktree.commit(desk.target) == plan.tip else ""
                raise

        # Nothing here depends on the tip, so an approval outlasts other integrations.
        args = {
            "branch": desk.branch,
            "base": intent.base,
            "patch_tree": patch.tree,
            "files": _files(patch),
            "accepted_by": self._commands,
        }
        claim = claim_of(intent, patch.all_needs)._replace(integrates=True)
        try:
            perform(
                desk.session, claim, "claims.integrate", args, act,
                any_version=True, before_waiting=let_others_go,
            )  # fmt: skip
        except Conflict:
            if obstacle is None:
                raise
            if obstacle:
                raise Refused(
                    f"{desk.branch!r} could not be moved. Commit or put aside any local changes"
                    f" in the way, and integrate again. {obstacle}",
                    "checkout",
                ) from None
            return False
        except Refused as refusal:
            if refusal.reason not in ("outdated", "revoked"):
                raise
            return False  # the next round mends it, or says what is wrong
        return True


def integrate_all(desk: Desk, integrations: Iterable[Integration]) -> list[Intent]:
    by_id = {each.intent.id: each for each in integrations}
    graph = {id: [d for d in each.intent.depends_on if d in by_id] for id, each in by_id.items()}
    with _kept_alive(desk, [each.intent for each in by_id.values()]):
        return [by_id[id].run() for id in TopologicalSorter(graph).static_order()]


@contextmanager
def _kept_alive(desk: Desk, holders: list[Intent]) -> Iterator[None]:
    """Leases must outlast the wait for the lock, and the acceptance commands."""
    pause = min((desk.declaration_of(each).lease for each in holders), default=1) / 3
    stop = threading.Event()

    def renew() -> None:
        for holder in holders:
            with suppress(GateError):  # a lease that is lost stops the publishing
                now = desk.ask(intents.intent_status, holder.id).intent or holder
                desk.ask(intents.check_claim, claim_of(now, token=holder.token), True)

    def keep_renewing() -> None:
        while not stop.wait(pause):
            renew()

    renew()
    thread = threading.Thread(target=keep_renewing, name="effectgate-integration", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _same_work(intent: Intent, patch: Patch) -> Intent:
    if (intent.evidence or {}).get("patch_tree") != patch.tree:
        raise Refused(
            f"Intent {intent.id!r} is integrated already, and not with the work that this worktree"
            " has now. Declare a new intent for it.",
            "integrated",
        )
    return intent


def _files(patch: Patch) -> dict[str, str]:
    return {difference.path: verb(difference) for difference in patch.needs}


def _named_writes(intent: Intent) -> list[Op]:
    return [op for op in intent.ops if is_named(op) and op.mode is not Mode.READ]


def _changes_anything(intent: Intent, patch: Patch) -> bool:
    return bool(patch.needs or _named_writes(intent))


def _changes(repository: Repository, intent: Intent, patch: Patch) -> Iterator[Op]:
    yield from (op for op in _named_writes(intent) if not op.contingent)
    for difference in patch.needs:
        if len(patch.needs) > _MAX_DIFFED_FILES:
            yield whole_file(difference.path)
            continue
        change = repository.as_change(difference)
        hunks = change.regions
        claimed = merged(each for op in patch.parts(intent, difference) for each in op.regions)
        # A diff can slide along repeated lines, out of the claim and into a neighbour's.
        if claimed and not all(any(contains(*a, *b) for a in claimed) for b in hunks):
            hunks = claimed
        yield change._replace(regions=hunks if len(hunks) <= _MAX_HUNKS else ())


def _commit(repository: Repository, tree: str, parent: str, message: str) -> str:
    """By the configured identity, if there is one."""
    words = "-c", "user.useConfigOnly=true", "commit-tree", tree, "-p", parent
    try:
        made = repository.git(*words, input=message.encode())
    except InvalidValue:
        made = repository.git(*words, input=message.encode(), env=_NOBODY)
    return made.decode().strip()
