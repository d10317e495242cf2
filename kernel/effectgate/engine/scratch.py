"""Throwaway journals under a driven clock, for a scratch gate here or in a sidecar.

They take no file name, so a driven clock never meets real data.
"""

import platform
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import partial
from hashlib import sha256
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Self

from effectgate.core import commands as c
from effectgate.core.index import Index, PythonIndex
from effectgate.core.state import State
from effectgate.core.table import Answer, Code, Kind, Outcome, Reason, Ruling
from effectgate.engine.book import Book
from effectgate.engine.engine import Engine
from effectgate.engine.rows import MAX_ROW_RECORDS
from effectgate.errors import InvalidValue
from effectgate.journal import native, records
from effectgate.journal.sqlite import _RECORD_BITS, SqliteStore

# Each step is a time and a command of the model. docs/conformance.md lists the commands.
Trace = Iterable[tuple[int, Mapping[str, Any]]]

MAX_TRACES = 500_000  # in one call: each takes a namespace's share of the row ids
_START_TIME = 946_684_800_000_000  # 2000-01-01, in microseconds
_NAMESPACE, _TOOL = "scratch", "model"


def paths() -> list[str]:
    """The paths that this installation can run: "python", and "c" if it was built."""
    return ["python", "c"] if native.IS_BUILT else ["python"]


class ScratchJournals:
    """On the "python" or the "c" path. Closing deletes them."""

    def __init__(self, path: str) -> None:
        if path not in paths():
            raise InvalidValue(f"This installation has no path {path!r}. Choose from {paths()}.")
        self._new_index: Callable[[], Index] = native.NativeIndex if path == "c" else PythonIndex
        self._directory = TemporaryDirectory(prefix="effectgate-scratch-")
        self._now = _START_TIME

    def answer(self, traces: Sequence[Trace]) -> list[list[dict[str, Any]]]:
        """The verdicts of each trace, which starts from an empty gate and brings its own times.

        The journal is then read back from disk. JournalDamaged says that it gave other verdicts.
        """
        if len(traces) > MAX_TRACES:
            raise InvalidValue(f"One call takes at most {MAX_TRACES:,} traces. Split it.")
        with TemporaryDirectory(dir=self._directory.name) as directory:
            store = _TraceStore(Path(directory, "traces.db"), _NAMESPACE, create=True)
            try:
                return self._answer(store, traces)
            except sqlite3.Error as error:
                raise store.explain(error) from error
            finally:
                store.disconnect()

    def _answer(self, store: "_TraceStore", traces: Sequence[Trace]) -> list[list[dict[str, Any]]]:
        entries: dict[int, _Entry] = {}
        answers, heads = [], []
        store.begin()
        for number, trace in enumerate(traces):
            book = _Book(store.turn_to(number), _NAMESPACE, self._new_index)
            answers.append(list(_verdicts(book, _rows(trace, entries))))
            heads.append(book.head)
        store.commit()
        store.disconnect()
        for number, head in enumerate(heads):
            book = _Book(store.turn_to(number), _NAMESPACE, self._new_index)
            book.catch_up(lock=False)
            if book.head != head:
                raise book.damaged(book.state.record, "was written, and did not come back")
        return answers

    def engine(self, namespace: str = _NAMESPACE) -> Engine:
        """One more engine on the driven clock, which its caller closes. All share one file."""
        store = SqliteStore(Path(self._directory.name, "gate.db"), namespace, create=True)
        return Engine(_Book(store, namespace, self._new_index), lambda: self._now)

    def advance(self, microseconds: int) -> None:
        self._now += microseconds

    def describe(self) -> dict[str, dict[str, str]]:
        """The versions in use, and the SHA-256 of the table, the core and the C extension."""
        package = Path(__file__).parents[1]
        files = sorted(package.glob("core/*.py"))
        if (extension := find_spec("effectgate._native")) and extension.origin:
            files.append(Path(extension.origin))
        return {
            "versions": {
                "effectgate": version("effectgate"),
                "journal format": str(records.FORMAT_VERSION),
                "SQLite": sqlite3.sqlite_version,
                "Python": platform.python_version(),
            },
            "hashes": {
                f"{file.parent.name}/{file.name}": sha256(file.read_bytes()).hexdigest()
                for file in files
            },
        }

    def close(self) -> None:
        self._directory.cleanup()


class _Book(Book):
    """On the path that it is given, whatever the environment says."""

    def __init__(self, store: SqliteStore, namespace: str, new_index: Callable[[], Index]) -> None:
        self._new_index = new_index
        super().__init__(store, namespace)

    def _start_over(self) -> None:
        super()._start_over()
        self.state = State(self._new_index())


class _TraceStore(SqliteStore):
    """Many traces in one file and one commit, each in a range of row ids, as namespaces are."""

    def turn_to(self, trace: int) -> Self:
        self.name = f"The scratch journal of trace {trace}"
        self._base = trace << _RECORD_BITS
        self._last = self._base + (1 << _RECORD_BITS) - 1
        return self


def _number(value: Any) -> int:
    if type(value) is not int or not 0 <= value < 2**62:
        raise ValueError(f"{value!r} is not a number from 0 to 2**62 - 1")
    return value


def _flag(value: Any) -> bool:
    if type(value) is not bool:
        raise ValueError(f"{value!r} is neither true nor false")
    return value


def _id(value: Any) -> str:
    return str(_number(value))


def _word(words: type[IntEnum], value: Any) -> IntEnum:
    return words[str.upper(value)]


def _or_null(read: Callable[[Any], object]) -> Callable[[Any], object]:
    return lambda value: None if value is None else read(value)


def _arguments(call: Any) -> bytes:
    return b"%d" % _number(call)


_FIELDS: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(["run", "key"], _id),
    **dict.fromkeys(["group", "parent"], _or_null(_id)),
    **dict.fromkeys(["attempt", "ticket", "permit", "hold", "client"], _number),
    **dict.fromkeys(["lease", "hold_time"], _number),
    **dict.fromkeys(["outer", "timeout"], _or_null(_number)),
    **dict.fromkeys(["take", "business", "parallel", "edit_denied", "clean"], _flag),
    "kind": partial(_word, Kind),
    "ruling": partial(_word, Ruling),
    "outcome": partial(_word, Outcome),
    "answer": partial(_word, Answer),
    "call": lambda call: records.call_digest(_TOOL, _arguments(call)),
    "seen": lambda names: tuple((_id(run), _id(key)) for run, key in names),
}
_COMMANDS: dict[str, Callable[..., c.Command]] = {
    **{command.__name__.lower(): command for command in records.TAGS},
    # What the journal records and the model leaves out.
    "submit": partial(c.Submit, tool=_TOOL),
    "decide": partial(c.Decide, by=_NAMESPACE),
}
_CODES = [code.name.lower() for code in Code]
_REASONS = [reason.name.lower() for reason in Reason]
_SHOWS_CALL = frozenset({Code.RELEASED, Code.RESENT, Code.HELD})


class _Entry(NamedTuple):
    tagged: records.Tagged
    value: bytes
    is_decision: bool
    source: Mapping[str, Any]  # kept, so that no other object gets its id


def _entry(command: Mapping[str, Any]) -> _Entry:
    try:
        fields = {name: _FIELDS[name](value) for name, value in command.items() if name != "op"}
        made = _COMMANDS[command["op"]](**fields)
    except (KeyError, TypeError, ValueError) as error:
        raise InvalidValue(f"{command!r} is not a command of the model: {error!r}") from None
    value = _arguments(command["call"]) if "call" in command else b""
    return _Entry(records.tagged(made), value, isinstance(made, c.Decide), command)


def _rows(trace: Trace, entries: dict[int, _Entry]) -> Iterator[tuple[int, list[_Entry]]]:
    """Commands of one time share a row, so that the C loop takes several at once.

    A decision begins a row, as it does in a real gate. An edit would otherwise change the call that
    is read back for a verdict before it.
    """
    row: list[_Entry] = []
    now = 0
    for time, command in trace:
        if (entry := entries.get(id(command))) is None:
            entry = entries[id(command)] = _entry(command)
        if type(time) is not int or not 0 <= time < 2**62:
            raise InvalidValue(f"A time is a number from 0 to 2**62 - 1, not {time!r}.")
        if row and (time != now or entry.is_decision or len(row) == MAX_ROW_RECORDS):
            yield now, row
            row = []
        now = time
        row.append(entry)
    if row:
        yield now, row


def _verdicts(book: Book, rows: Iterable[tuple[int, list[_Entry]]]) -> Iterator[dict[str, Any]]:
    """A verdict's subject and call are read from the state and the journal, as a permit's are."""
    admitted: dict[int, tuple[c.Submit, bytes]] = {}
    for time, row in rows:
        packed = book.append(time, [e.tagged for e in row], [e.value for e in row])
        for code, reason, number, slot in records.VERDICT.iter_unpack(packed):
            subject = call = None
            if slot != c.NO_EFFECT:
                if slot not in admitted:
                    admitted[slot] = book.submit_of(slot)
                submit, proposed = admitted[slot]
                subject = [int(submit.run), int(submit.key)]
                if code in _SHOWS_CALL:
                    call = int(book.edit_of(submit.run, submit.key) or proposed)
            yield {
                "code": _CODES[code],
                "reason": _REASONS[reason],
                "number": number,
                "subject": subject,
                "call": call,
            }
