"""Moves the branch and ends the intent, as one step that survives a crash.

A note in git's common folder is written before the branch moves, and removed once the journal has
the end. Whoever finds a note while the lock is free finishes what it describes.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import msgspec

from effectgate.claims import files, locks
from effectgate.claims.freezing import index_lines
from effectgate.claims.repository import Repository
from effectgate.client.deciding import ask
from effectgate.client.session import Session
from effectgate.core import commands as c
from effectgate.engine import intents
from effectgate.errors import Forbidden, InvalidValue, NotFound, NotPerformed

_NOTES = "effectgate-landing"
_LEASE_MICROSECONDS = 60_000_000


class Landing(msgspec.Struct):
    id: str
    token: int
    base: str
    branch: str  # its full name
    tip: str
    commit: str
    changed: tuple[c.Op, ...]
    evidence: bytes


@contextmanager
def _lock_file(repository: Repository) -> Iterator[IO[bytes]]:
    with (repository.common / "effectgate-integration.lock").open("ab") as file:
        try:
            yield file
        finally:
            locks.unlock(file)


@contextmanager
def lock(repository: Repository) -> Iterator[IO[bytes]]:
    """One integration at a time."""
    with _lock_file(repository) as file:
        locks.lock(file)
        yield file


def publish(worktree: Repository, landing: Landing, held: IO[bytes]) -> None:
    """Raises NotPerformed if the branch was not moved."""
    note = f"{_NOTES}/{landing.commit}-{landing.token}.note"
    before = files.read(worktree.common, note)
    files.write(worktree.common, note, msgspec.msgpack.encode(landing), expected=before)
    try:
        _move(worktree, landing, held)
    except InvalidValue as error:
        if not worktree.contains(landing.branch, landing.commit):
            (worktree.common / note).unlink()
            raise NotPerformed(str(error)) from None


def _move(worktree: Repository, landing: Landing, held: IO[bytes]) -> None:
    branch, tip, commit = landing.branch, landing.tip, landing.commit
    place = _checked_out_at(worktree, branch)
    if place is None:
        worktree.git("update-ref", "-m", "effectgate: integrate", branch, commit, tip, lock=held)
        return
    if place.commit("HEAD") != tip:
        raise InvalidValue(f"{branch} has moved.")
    if place.root == worktree.root:  # its local changes are the patch, and staged they can stay
        entries = ((each.path, each.new) for each in place.differences(tip, commit))
        place.git("update-index", "-z", "--index-info", input=index_lines(entries), lock=held)
    # Quiet, since writing to the pipe of a killed parent would end git halfway.
    plain = "--no-autostash", "--no-overwrite-ignore", "--no-squash", "--no-verify-signatures"
    place.git("-c", "maintenance.auto=false", "merge", "-q", "--ff-only", *plain, commit, lock=held)


def _checked_out_at(repository: Repository, branch: str) -> Repository | None:
    listing = os.fsdecode(repository.git("worktree", "list", "--porcelain", "-z"))
    for first, *facts in (record.split("\0") for record in listing.split("\0\0")):
        folder = Path(first.removeprefix("worktree "))
        if f"branch {branch}" in facts and folder.exists():
            return Repository(folder)
    return None


def _notes(repository: Repository) -> list[Path]:
    folder = repository.common / _NOTES
    return list(folder.glob("*.note")) if folder.exists() else []


def recover(session: Session, repository: Repository) -> None:
    """Settle what a crash left, unless an integration is under way, which does so itself."""
    if _notes(repository):
        # A caller that may only look leaves it to the next.
        with suppress(Forbidden), _lock_file(repository) as file:
            if locks.try_lock(file):
                settle(session, repository)


def settle(session: Session, repository: Repository) -> None:
    """End each intent whose commit has landed. The caller holds the lock."""
    for note in _notes(repository):
        landing = msgspec.msgpack.decode(note.read_bytes(), type=Landing)
        with suppress(NotFound):  # the note is for another gate
            if not repository.contains(landing.branch, landing.commit) or _end(session, landing):
                note.unlink()


def _end(session: Session, landing: Landing) -> bool:
    """Whether the note has served its purpose."""
    intent = session.drive(ask(intents.intent_status, landing.id)).intent
    assert intent is not None
    if intent.state == "integrated" and intent.commit == landing.commit:
        return True
    # An intent with no operations is one that an earlier call of this function declared.
    if intent.base != landing.base or (intent.ops and intent.token != landing.token):
        return False
    ending = c.End(landing.id, intent.token, True, landing.changed, landing.commit)
    if session.drive(ask(intents.end_intent, ending, landing.evidence)).kind == "admitted":
        return True
    # It expired or was outdated meanwhile, but its commit is a fact. With no operations it waits
    # for nobody, and can end as what it is.
    again = c.Declare(
        intent.id, intent.owner, intent.base, (), (), _LEASE_MICROSECONDS, intent.declaration_json,
        intent.version if intent.state == "admitted" else 0, None,
    )  # fmt: skip
    verdict = session.drive(ask(intents.declare_intent, again))
    if verdict.kind != "admitted" or verdict.intent is None:
        return False
    ending = ending._replace(token=verdict.intent.token)
    return session.drive(ask(intents.end_intent, ending, landing.evidence)).kind == "admitted"
