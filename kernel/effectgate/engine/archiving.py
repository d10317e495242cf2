"""Closes finished runs, and moves the old rows that only they need out of the journal."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from effectgate.core import commands as c
from effectgate.core.facts import lives
from effectgate.core.state import Life, Run
from effectgate.core.table import Code
from effectgate.engine import describe
from effectgate.engine.book import Book
from effectgate.engine.erasing import HARNESS_TOOLS
from effectgate.engine.verdicts import show_call
from effectgate.errors import Conflict, InvalidValue, NotFound
from effectgate.journal import archives, records
from effectgate.journal.archives import Archive, Stored
from effectgate.journal.erasures import LAST_RECORD
from effectgate.journal.records import Row
from effectgate.views import RunStatus

_CLOSED_PER_COMMIT = 256


class Archived(NamedTuple):
    archived: int  # records
    kept: int  # old enough, but still needed
    closed: int  # runs


def running_under(book: Book, run: Run) -> list[int]:
    """The running effects of the run and its descendants, oldest first."""
    numbers = {each.number for each in run.with_descendants()}
    return book.state.index.running_by("run", lambda effect: effect.run, numbers)


def _unfinished(book: Book, run: Run) -> int | None:
    """The first effect of the run or its descendants that waits, runs or is in doubt."""
    state, runs = book.state, {each.number: each for each in run.with_descendants()}
    doubts = (slot for slot in state.doubts if state.index.read(slot).run in runs)
    waiting = (each.waiting for each in runs.values())
    return min(chain(running_under(book, run), doubts, *waiting), default=None)


def close_run(book: Book, run: str, by: str | None) -> RunStatus:
    if (known := book.state.runs.get(run)) is None:
        raise NotFound(f"There is no run {run!r} in this gate.")
    if (slot := _unfinished(book, known)) is not None:
        effect = describe.effect(book, slot)
        raise Conflict(
            f"Run {run!r} is not finished: {show_call(effect.tool, effect.args_json)} is"
            f" {effect.state.replace('_', ' ')}. Settle that first, or cancel the run."
        )
    if not known.cancelled:
        book.write(c.Cancel(run, by, closes=True))
    return describe.run_status(known)


def _busy_trees(book: Book) -> set[int]:
    state = book.state
    under_way = map(state.index.read, chain(state.index.running(), state.doubts))
    return {state.runs_by_number[effect.run].tree.root for effect in under_way}


def _commands(row: Row) -> Iterator[c.Command]:
    return map(records.unpack_command, records.split(row.commands))


def _root(book: Book, run: str | None) -> Run | None:
    known = None if run is None else book.state.runs.get(run)
    return known and book.state.runs_by_number[known.tree.root]


def _end_of(page: list[Stored]) -> int:
    return page[-1][0].first + page[-1][0].size


def _pages(book: Book) -> Iterator[list[Stored]]:
    """The journal's own rows. Each page is read under the lock, and the state is then current."""
    first = 0
    while True:
        book.catch_up(lock=True)
        if page := book.store.page(first):
            yield page
        if book.checkpoint_is_due():
            book.checkpoint()
        book.commit()
        book.shed()
        if not page:
            return
        first = _end_of(page)


def _close_idle(book: Book, before: int, by: str) -> int:
    """Close each finished run tree that nobody is in, and no record has named since `before`."""
    idle: dict[str, bool] = {}
    entered = set[str]()  # an agent is inside, however quiet
    read_to = 0

    def note(page: list[Stored]) -> int:
        for row, _ in page:
            for command in _commands(row):
                if (root := _root(book, getattr(command, "run", None))) and not root.cancelled:
                    attempt = command.attempt if isinstance(command, c.Begin | c.Submit) else None
                    if attempt is not None and lives(book.state, attempt, Life.ACTIVE):
                        entered.add(root.id)
                    idle[root.id] = row.time < before and root.id not in entered
        return _end_of(page)

    for page in _pages(book):
        read_to = note(page)
    names, closed = [name for name, is_idle in idle.items() if is_idle], 0
    for start in range(0, len(names), _CLOSED_PER_COMMIT):
        book.catch_up(lock=True)
        while page := book.store.page(read_to):  # a run may have woken meanwhile
            read_to = note(page)
        book.time, busy = book.store.now(), _busy_trees(book)
        for name in filter(idle.get, names[start : start + _CLOSED_PER_COMMIT]):
            root = book.state.runs[name]
            if root.number not in busy and not any(it.waiting for it in root.with_descendants()):
                book.write(c.Cancel(name, by, closes=True))
                closed += 1
        if book.checkpoint_is_due():
            book.checkpoint()
        book.commit()
    return closed


class _Needs:
    """Says which rows a gate may yet read. It is shown them in order."""

    def __init__(self, book: Book) -> None:
        self._book, self._commits = book, book.readable_commits()
        self._attempts: set[int] = set()

    def unneeded(self, rows: list[Row]) -> dict[int, int]:
        """The size of each such row, by its first record."""
        self._busy = _busy_trees(self._book)
        return {row.first: row.size for row in rows if not self._of_row(row)}

    def _of_row(self, row: Row) -> bool:
        verdicts = records.VERDICT.iter_unpack(row.verdicts)
        pairs = enumerate(zip(_commands(row), verdicts, strict=True), row.first)
        needed = [verdict[0] == Code.HELD or self._of(at, it) for at, (it, verdict) in pairs]
        return any(needed)

    def _of(self, record: int, command: c.Command) -> bool:
        match command:
            case c.Submit() if command.tool.startswith(HARNESS_TOOLS):
                return True
            case c.Submit() | c.Report() | c.Withdraw() | c.Enter() | c.Cancel() | c.Grant():
                return not self._is_over(command.run)
            case c.Begin() if command.run is not None and not self._is_over(command.run):
                self._attempts.add(command.attempt)  # for the run's timeline
                return True
            case c.Finish():
                return command.attempt in self._attempts
            case c.Commit():
                return record in self._commits or bool(command.effects)
            case c.Begin() | c.Renew() | c.Tick() | c.Lock() | c.Reclaim():
                return False
        return True

    def _is_over(self, run: str) -> bool:
        root = _root(self._book, run)
        return root is not None and root.cancelled and root.number not in self._busy


def archive(book: Book, before: int, path: Path, closed_by: str | None) -> Archived:
    """A page of rows a commit, so others get turns. With `closed_by`, idle runs close first."""
    book.catch_up(lock=False)
    if any(Path(each.path).name == path.name for each in archives.listed(book.store)):
        raise InvalidValue(f"This gate has an archive named {path.name} already. Choose another.")
    file = Archive(str(path.absolute()), LAST_RECORD, 0)
    file.create()
    closed = 0 if closed_by is None else _close_idle(book, before, closed_by)
    book.catch_up(lock=True)
    book.checkpoint()  # so that no replay needs what goes
    needs, end = _Needs(book), book.base.manifest.record
    book.commit()
    moved = kept = 0
    for page in _pages(book):
        old = [row for row, _ in page if row.time < before and row.first < end]
        going = needs.unneeded(old)
        if going:
            file.add(each for each in page if each[0].first in going)
            last = max(going)
            file = Archive(file.path, min(file.first, *going), last + going[last])
            archives.enlist(book.store, file)
            book.store.delete_rows(going)
        moved += sum(going.values())
        kept += sum(row.size for row in old if row.first not in going)
        if len(old) < len(page):
            book.commit()
            break
    if not moved:
        path.unlink()
    return Archived(moved, kept, closed)
