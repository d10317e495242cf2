"""Applies and undoes changes, each in one commit with its harness's cells."""

from effectgate.core import changes, memory
from effectgate.core import commands as c
from effectgate.core.table import Code
from effectgate.engine import cells
from effectgate.engine.book import Book
from effectgate.errors import InvalidValue
from effectgate.views import Ruled

MAX_CASCADE = 1000  # each change in one is checked against all the later ones


def alter(
    book: Book,
    command: c.Commit,
    values: list[bytes],
    apply: c.Apply | None,
    undo: tuple[c.Undo, ...],
    testimony: bytes,
) -> Ruled:
    """`undo` comes newest first. Nothing is written unless all of it can be.

    `testimony` is not stored. A sidecar checks the writes with it, in changes/vetting.py.
    """
    if memory.obstacle(book.state, command)[0] is None:
        if not can_undo(book, undo):
            return Ruled(False, "dependency", None)
        if apply is not None and (code := book.write(apply).code) is not Code.OK:
            return Ruled(False, "fenced" if code is Code.REFUSED else "stale", None)
        for each in undo:
            book.write(each)
    return cells.commit(book, command, values)


def can_undo(book: Book, undo: tuple[c.Undo, ...]) -> bool:
    _check_cascade(len(undo))
    gone = set[int]()
    for each in undo:
        later = {change for change, _ in changes.above(book.state, each.change)}
        if book.state.changes.get(each.change) is None or later - gone:
            return False
        gone.add(each.change)
    return True


def changes_above(book: Book, change: int, cascade: bool) -> list[tuple[int, str]]:
    """What has to be undone before this change, each with an address. With no cascade, just one."""
    found: dict[int, str] = {}
    todo = [change]
    while todo:
        for later, address in changes.above(book.state, todo.pop()):
            if not cascade:
                return [(later, address)]
            if later not in found:
                found[later] = address
                todo.append(later)
                _check_cascade(len(found) + 1)
    return list(found.items())


def _check_cascade(count: int) -> None:
    if count > MAX_CASCADE:
        raise InvalidValue(
            f"A cascade undoes at most {MAX_CASCADE:,} changes. Undo the later ones first."
        )
