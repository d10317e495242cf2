"""A journal together with the state that it gives."""

import struct
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from effectgate.core import commands as c
from effectgate.errors import JournalDamaged, JournalError
from effectgate.journal import erasures, machine, records
from effectgate.journal.records import VERDICT, Row
from effectgate.journal.store import Store

# What decoding a forged record can raise.
_MALFORMED = (ValueError, OverflowError, IndexError, struct.error, msgspec.MsgspecError)


class Superseded(JournalError):
    """A read without the lock needed part of a checkpoint that a later one has replaced."""


class Record(NamedTuple):
    number: int
    time: int
    command: c.Command
    verdict: c.Verdict
    value: bytes
    erased_by: int | None = None  # the erasure's record. `value` is then a stand-in.


class _OpenRow(NamedTuple):
    row: Row
    commands: list[msgspec.Raw]
    values: list[msgspec.Raw]


class Ledger:
    """Not thread-safe. After any exception, call `reset` before using it again."""

    def __init__(self, store: Store, namespace: str) -> None:
        self.store = store
        self.namespace = namespace
        # The last record known to be durable, and its row's hash. A journal never loses it.
        self._anchor: tuple[int, bytes] | None = None
        self._start_over()

    def _start_over(self) -> None:
        self.state = machine.new_state()
        self.head = records.genesis(self.namespace)
        # An effect's story is spread over a few rows, and its neighbours' over the same ones.
        self._open_rows: deque[_OpenRow] = deque(maxlen=4)
        self._last_erasure: tuple[int, frozenset[int]] | None = None

    @property
    def sound_records(self) -> int:
        """How many have passed replay, also after a later one has failed it."""
        return 0 if self._anchor is None else self._anchor[0] + 1

    def reset(self) -> None:
        """Roll back, and forget the state: it may be ahead of the journal."""
        self._start_over()
        self.store.disconnect()

    def checkpoint_is_due(self, *, is_closing: bool = False) -> bool:
        return False

    def checkpoint(self, time: int) -> None:
        """With the lock held."""

    def catch_up(self, *, lock: bool) -> None:
        """Apply what others have appended, after taking the write lock if asked to."""
        if not self.store.is_connected:
            self._reconnect()
        if lock:
            self.store.begin()
        for row in self.store.rows_from(self.state.record):
            self._replay(row)
            self._advance_anchor()

    def _advance_anchor(self) -> None:
        last = self.state.record - 1
        if last > (-1 if self._anchor is None else self._anchor[0]):
            self._anchor = last, self.head

    def _reconnect(self) -> None:
        self.store.connect()
        if self._anchor is not None:
            record, head = self._anchor
            found = self.store.row_holding(record)
            if found is None or found[0].hash != head:
                raise self.damaged(record, "is gone: the file was replaced or cut short")

    def _replay(self, row: Row) -> None:
        first, state = row.first, self.state
        if first != state.record:
            raise self.damaged(state.record, "is missing")
        try:
            if row.hash != records.chain(self.head, first, row.time, row.commands, row.verdicts):
                others = f"or one of the next {row.size - 1} " if row.size > 1 else ""
                raise self.damaged(first, f"{others}does not match the hash chain")
            if row.time < state.now:
                raise self.damaged(first, "is dated before the one that it follows")
            verdicts = machine.apply(state, row.time, row.commands, row.size)
        except _MALFORMED as error:
            raise self.damaged(first, f"or one in its row is malformed: {error}") from error
        if verdicts != row.verdicts:
            pairs = enumerate(zip(verdicts, row.verdicts, strict=False))
            wrong = next((at for at, (ours, theirs) in pairs if ours != theirs), 0)
            raise self.damaged(
                first + wrong // VERDICT.size, "has a verdict that the rules do not give"
            )
        self.head = row.hash
        if row.commands.startswith(erasures.ROW_START):
            self._open_rows.clear()

    def append(self, time: int, commands: list[records.Tagged], values: list[bytes]) -> bytes:
        """Decide these commands and add them as one row. Returns the packed verdicts."""
        state, packed = self.state, records.pack(commands)
        first = state.record
        verdicts = machine.apply(state, time, packed, len(commands))
        self.head = records.chain(self.head, first, state.now, packed, verdicts)
        self.store.append(first, state.now, packed, verdicts, self.head, records.pack(values))
        return verdicts

    def commit(self) -> None:
        self.store.commit()
        self._advance_anchor()

    def record(self, number: int) -> Record:
        """One record, its value checked against the digest in its command."""
        opened = self._open(number)
        at = number - opened.row.first
        try:
            command = records.unpack_command(opened.commands[at])
            verdict = records.unpack_verdict(opened.row.verdicts, at)
            value = erasures.unpack_value(opened.values[at])
        except _MALFORMED as error:
            raise self.damaged(number, f"is malformed: {error}") from error
        if isinstance(value, int):
            stand_in = erasures.stand_in(command)
            if stand_in is None or value <= number or number not in self._erased_by(value):
                raise self.damaged(number, "has lost its value, and no erasure of it is on record")
            return Record(number, opened.row.time, command, verdict, stand_in, value)
        if not self._is_value_of(command, value):
            raise self.damaged(number, "has a value that does not match its digest")
        return Record(number, opened.row.time, command, verdict, value)

    def _erased_by(self, number: int) -> frozenset[int]:
        if self._last_erasure is None or self._last_erasure[0] != number:
            try:
                opened = self._open(min(number, erasures.LAST_RECORD))
                if opened.row.first != number or not opened.row.commands.startswith(
                    erasures.ROW_START
                ):
                    return frozenset()
                self._last_erasure = number, erasures.covered(self.record(number).value)
            except _MALFORMED as error:
                raise self.damaged(number, f"is malformed: {error}") from error
        return self._last_erasure[1]

    def replace_values(self, first: int, values: bytes) -> None:
        self.store.replace_values(first, values)
        self._open_rows.clear()

    def stored_rows(self, end: int) -> Iterator[tuple[Row, bytes]]:
        """The rows that begin before record `end`, each with its packed values."""
        first = 0
        while first < end and (page := self.store.page(first)):
            yield from (each for each in page if each[0].first < end)
            first = page[-1][0].first + 1

    def _open(self, number: int) -> _OpenRow:
        for opened in self._open_rows:
            if 0 <= number - opened.row.first < len(opened.commands):
                return opened
        found = self.store.row_holding(number)
        if found is None:
            raise self.damaged(number, "is missing")
        row, values = found
        try:
            opened = _OpenRow(row, records.split(row.commands), records.split(values))
        except _MALFORMED as error:
            raise self.damaged(row.first, f"has malformed values: {error}") from error
        self._open_rows.appendleft(opened)
        return opened

    def _is_value_of(self, command: c.Command, value: bytes) -> bool:
        match command:
            case c.Submit():
                return command.call == records.call_digest(command.tool, value)
            case c.Report() | c.Configure() | c.Commit() | c.End():
                return command.digest == records.value_digest(value)
            case c.Decide() if value:
                slot = self.state.slot(command.run, command.key)
                return slot is not None and command.call == records.call_digest(
                    self.submit_of(slot)[0].tool, value
                )
        return not value

    def submit_of(self, slot: int) -> tuple[c.Submit, bytes]:
        """The command that admitted an effect, and the arguments as proposed."""
        record = self.record(self.state.index.read(slot).submitted_at)
        if not isinstance(record.command, c.Submit):
            raise self.damaged(record.number, "was changed after it was read")
        if record.erased_by is not None and self.state.detail(slot).holds:
            # An erased read that is held when it is made again: the person has to see the call.
            again = self.record(self.state.detail(slot).held_at)
            if isinstance(again.command, c.Submit) and again.command.call == record.command.call:
                return record.command, again.value
        return record.command, record.value

    def edit_of(self, run: str, key: str) -> bytes | None:
        """The arguments that an approver put in place of the proposed ones."""
        number = self.state.edited_at.get((run, key))
        if number is None:
            return None
        if not (args := self.record(number).value):
            raise self.damaged(number, "lacks the edited arguments")
        return args

    def edit_to_run(self, run: str, key: str) -> bytes | None:
        """As `edit_of`, for a submit. A stale call that is proposed afresh has none."""
        if (edit := self.edit_of(run, key)) is None or (slot := self.state.slot(run, key)) is None:
            return None
        basis = self.state.bases.get(slot)
        return None if basis is not None and basis.flaw is not None else edit

    def records(self) -> Iterator[Record]:
        return map(self.record, range(self.state.record))

    def damaged(self, record: int, what: str) -> JournalDamaged:
        return JournalDamaged(f"{self.store.name} is damaged: record {record} {what}.")
