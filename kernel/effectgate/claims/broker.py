"""Writes to one worktree under one intent. Each is a gated effect."""

import os
import re
import threading
from collections.abc import Callable, Mapping
from hashlib import sha256
from typing import NamedTuple, Self, cast

from effectgate.claims import files, footing, lines, locks, paths
from effectgate.claims.desk import Desk, claim_of
from effectgate.claims.performing import perform
from effectgate.claims.repository import Entry, Repository
from effectgate.client.context import scope_of
from effectgate.core.commands import Op
from effectgate.core.table import Mode
from effectgate.engine import service
from effectgate.errors import Conflict, InvalidValue, Misuse, NotFound, Stopped
from effectgate.views import Effect, Intent

Content = str | bytes
_SHOWN_BYTES = 4000
# The gate's messages begin with the call's arguments, which here are mostly digests.
_CALL = re.compile(r"^claims\.\w+\(.*?\) (?=was not run: |was already |is held for |waits )")


def needs_in_worktree(
    worktree: Repository, intent: Intent, path: str, new: bytes | None, now: bytes | None = None
) -> list[Op]:
    """What `intent` has to claim for the file at a normalised path to hold `new`. None deletes.

    `now` is its present content, which an append has to keep if the base lacks the file.
    """
    footing.check_head(worktree, intent)
    files.refuse_submodule(worktree, intent.base, path)
    whole = Op(paths.file_resource(path), Mode.WRITE, shown=path)
    ops, entry = lines.naming(intent.ops, whole), worktree.entry(intent.base, path)
    if entry is None:
        base = None if any(op.mode is Mode.WRITE for op in ops) else now
    elif entry.is_file and new is not None and any(o.regions or o.mode is Mode.APPEND for o in ops):
        base = _base_like(worktree, entry, path, new)
    else:
        base = b""  # all that matters is that it was there
    return lines.needs(intent.ops, whole, base, new, is_plain=entry is None or entry.is_file)


def needs_for_any_content(worktree: Repository, intent: Intent, path: str) -> list[Op]:
    footing.check_head(worktree, intent)
    whole = Op(paths.file_resource(path), Mode.WRITE, shown=path)
    return lines.needs(intent.ops, whole, b"", b"", is_plain=False)


def _base_like(worktree: Repository, entry: Entry, path: str, content: bytes) -> bytes:
    """The base with the line endings of `content`, if git takes both for the same.

    Where git converts endings, a file in a worktree may have either.
    """
    base = worktree.checked_out(entry.id, path)
    if _is_crlf(base) != _is_crlf(content):
        other = base.replace(b"\r\n", b"\n") if _is_crlf(base) else base.replace(b"\n", b"\r\n")
        stored = worktree.git("hash-object", "--stdin", f"--path={path}", input=other)
        if stored.decode().strip() == entry.id:
            return other
    return base


def _is_crlf(content: bytes) -> bool:
    return 2 * content.count(b"\r\n") > content.count(b"\n")


class _Change(NamedTuple):
    args: Mapping[str, object]
    contents: dict[str, tuple[bytes | None, bytes | None]]  # of each path, before and after
    act: Callable[[], None]


class Broker:
    """Holds the worktree's lock until it is closed. Paths are from the worktree's root.

    Bytes are written as they are. Text is written as UTF-8, with the file's own line endings.
    """

    def __init__(self, desk: Desk, intent: Intent, worktree: Repository) -> None:
        self._desk, self._id, self._token, self._worktree = desk, intent.id, intent.token, worktree
        if worktree.commit(intent.base) != intent.base:
            raise InvalidValue(
                f"Intent {intent.id!r} was admitted with no repository, and its base"
                f" {intent.base!r} can move. Call gate.claims.attach(path), and admit it again."
            )
        footing.check_head(worktree, intent)
        self._busy = threading.Lock()
        self._lock = (worktree.own / "effectgate-worktree.lock").open("ab")
        if not locks.try_lock(self._lock):
            self._lock.close()
            raise Conflict(f"Another broker has {worktree.root}. Give each its own worktree.")

    def close(self) -> None:
        with self._busy:
            self._lock.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if self._lock.closed:
            raise Misuse("This broker is closed. Open another with gate.claims.broker().")

    def _path(self, path: str | os.PathLike[str], *, follow: bool = True) -> str:
        given = os.fspath(path) if isinstance(path, os.PathLike) else path
        return files.inside(self._worktree, given, follow_last=follow)

    def _existing(self, path: str) -> bytes:
        if (content := files.read(self._worktree.root, path)) is None:
            raise NotFound(f"There is no file {path!r} in {self._worktree.root}.")
        return content

    def read(self, path: str | os.PathLike[str]) -> bytes:
        return self._existing(self._path(path))

    def regions(self, path: str | os.PathLike[str]) -> list[tuple[int, int]]:
        """The lines of a file that the intent may write, as they are numbered after its edits."""
        intent, name = self._desk.lookup(self._id), self._path(path)
        now, entry = self._existing(name), self._worktree.entry(intent.base, name)
        ops = lines.naming(intent.ops, Op(paths.file_resource(name), Mode.WRITE, shown=name))
        writes = [op for op in ops if op.mode is Mode.WRITE]
        if entry is None or not all(op.regions for op in writes):
            return [(0, lines.count_lines(now))] if writes else []
        base = _base_like(self._worktree, entry, name, now)
        found = lines.locate(base, now, [region for op in ops for region in op.regions])
        if found is None:
            raise Conflict(
                f"{name!r} differs from the base outside the lines of intent {self._id!r}. Undo"
                f" that, or bring the worktree to {intent.base[:12]}."
            )
        return found

    def write(self, path: str | os.PathLike[str], content: Content) -> None:
        """Create a file, or replace its content."""
        self._edit("write", path, [content], lambda now: files.encoded(content, now))

    def append(self, path: str | os.PathLike[str], content: Content) -> None:
        self._edit("append", path, [content], lambda now: now + files.encoded(content, now))

    def replace(self, path: str | os.PathLike[str], old: Content, new: Content) -> None:
        """Replace the one occurrence of `old`."""
        self._edit("write", path, [old, new], lambda now: files.replaced(now, old, new))

    def replace_lines(
        self, path: str | os.PathLike[str], start: int, end: int, content: Content
    ) -> None:
        """Replace lines as they are numbered now: zero-based, and half-open."""
        given = [repr(start), repr(end), content]
        self._edit("write", path, given, lambda now: files.spliced(now, start, end, content))

    def delete(self, path: str | os.PathLike[str]) -> None:
        """Remove a file or a link, if it is there."""
        root, name = self._worktree.root, self._path(path, follow=False)

        def plan(_: list[Effect]) -> _Change:
            before = files.read(root, name)

            def act() -> None:
                files.expect(root, name, before)
                if before is not None:
                    files.remove(root, name)

            return _Change({"path": name, "before": _digest(before)}, {name: (before, None)}, act)

        self._call("delete", [name], plan)

    def rename(self, path: str | os.PathLike[str], to: str | os.PathLike[str]) -> None:
        """Move a file or a link to a name that is free."""
        root = self._worktree.root
        old, new = self._path(path, follow=False), self._path(to, follow=False)

        def plan(_: list[Effect]) -> _Change:
            content = self._existing(old)
            if files.read(root, new) is not None:
                raise Conflict(f"{new!r} exists already. Delete it first.")
            return _Change(
                {"path": old, "to": new, "before": _digest(content)},
                {old: (content, None), new: (None, content)},
                lambda: files.move(root, old, new, expected=content),
            )

        self._call("rename", [old, new], plan)

    def _edit(
        self,
        verb: str,
        path: str | os.PathLike[str],
        given: list[Content],
        edit: Callable[[bytes], bytes],
    ) -> None:
        root, name = self._worktree.root, self._path(path)

        def plan(unreported: list[Effect]) -> _Change:
            before = files.read(root, name)
            is_made = any(each.args["after"] == _digest(before) for each in unreported)
            after = (before or b"") if is_made else edit(before or b"")
            args = {"path": name, "before": _digest(before), "after": _digest(after)}
            return _Change(
                args | _preview(before or b"", after),
                {name: (before, after)},
                lambda: files.write(root, name, after, expected=before),
            )

        self._call(verb, [name, *given], plan)

    def _call(
        self, verb: str, given: list[Content], plan: Callable[[list[Effect]], _Change]
    ) -> None:
        """In a run, a call is known by what it was given and by how many like it came before.

        So a run that is entered again skips what it has done. `plan` gets the earlier tries of this
        call whose worker died before it reported.
        """
        with self._busy:
            self._check_open()
            if (scope := scope_of(self._desk.session)) is None:
                change = plan([])
                if any(before != after for before, after in change.contents.values()):
                    self._perform(verb, change, None)
                return
            parts = [_digest(files.encoded(part, b"")) for part in given]
            known_by = scope.path, self._id, self._token, str(self._worktree.root), verb, parts
            call = sha256(repr(known_by).encode()).hexdigest()[:32]
            count = cast(int, scope.made.get(call, 0))
            tries = self._tries(scope.attempt.run, f"claims.{verb}#{call}.{count}")
            if not any(each.state == "done" for each in tries):
                # Recorded even if it changes nothing, or the next attempt might undo later edits.
                change = plan([each for each in tries if each.state in ("running", "in_doubt")])
                self._perform(verb, change, f"{call}.{count}")
            scope.made[call] = count + 1

    def _tries(self, run: str, stem: str) -> list[Effect]:
        tries: list[Effect] = []
        while (effect := self._desk.ask(service.lookup, run, f"{stem}-{len(tries)}")) is not None:
            tries.append(effect)
        return tries

    def _perform(self, verb: str, change: _Change, name: str | None) -> None:
        intent = self._desk.lookup(self._id)
        needs = [
            need
            for path, (before, after) in change.contents.items()
            for need in needs_in_worktree(self._worktree, intent, path, after, before)
        ]
        claim = claim_of(intent, needs, token=self._token)
        try:
            perform(self._desk.session, claim, f"claims.{verb}", change.args, change.act, name=name)
        except Stopped as error:
            subject = f"The {verb} of {' to '.join(map(repr, change.contents))} "
            error.args = _CALL.sub(lambda _: subject, str(error)), *error.args[1:]
            raise


def _digest(content: bytes | None) -> str | None:
    return None if content is None else sha256(content).hexdigest()


def _shown(content: bytes) -> str:
    more = len(content) - _SHOWN_BYTES
    text = content[:_SHOWN_BYTES].decode(errors="backslashreplace")
    return f"{text}[and {more:,} more bytes]" if more > 0 else text


def _preview(before: bytes, after: bytes) -> dict[str, str | None]:
    """For an approver: the lines from the first that differs to the last."""
    old, new = lines.split_lines(before), lines.split_lines(after)
    for _ in "front", "back":
        same = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), None)
        same = min(len(old), len(new)) if same is None else same
        old, new = old[same:][::-1], new[same:][::-1]
    return {"removed": _shown(b"".join(old)), "added": _shown(b"".join(new))}
