"""A journal with its state, and the records in it, each with its value."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from effectgate.core import commands as c
from effectgate.core.table import Code, Ruling
from effectgate.journal import archives, erasures, records
from effectgate.journal.follower import MALFORMED, Follower
from effectgate.journal.records import Row
from effectgate.journal.store import Store

ARCHIVED = -1  # in place of the record that erased a value
ARCHIVED_NAME = "(archived)"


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


class Ledger(Follower):
    def start_over(self, blobs: Store) -> None:
        # An effect's story is spread over a few rows, and its neighbours' over the same ones.
        self._open_rows: deque[_OpenRow] = deque(maxlen=4)
        self._last_erasure: tuple[int, dict[int, bytes]] | None = None
        self.reads_archives = False  # otherwise an archived record reads as an erased one
        super().start_over(blobs)

    def _rest_on_base(self) -> None:
        self._open_rows.clear()  # the rows that it has jumped over may hold an erasure
        super()._rest_on_base()

    def replay(self, row: Row) -> None:
        super().replay(row)
        if row.commands.startswith(erasures.ROW_START):
            self._open_rows.clear()

    def record(self, number: int) -> Record:
        """One record, its value checked against the digest in its command."""
        if (opened := self._open(number)) is None:
            return Record(number, 0, c.Tick(), c.Verdict(Code.OK), b"", ARCHIVED)
        at = number - opened.row.first
        try:
            command = records.unpack_command(opened.commands[at])
            verdict = records.unpack_verdict(opened.row.verdicts, at)
            value = erasures.unpack_value(opened.values[at])
        except MALFORMED as error:
            raise self.damaged(number, f"is malformed: {error}") from error
        if isinstance(value, int):
            remains = self._erased_by(value).get(number) if value > number else None
            if remains is None or (stand_in := erasures.stand_in(command, remains)) is None:
                raise self.damaged(number, "has lost its value, and no erasure of it is on record")
            return Record(number, opened.row.time, command, verdict, stand_in, value)
        if not self._is_value_of(command, value):
            raise self.damaged(number, "has a value that does not match its digest")
        return Record(number, opened.row.time, command, verdict, value)

    def _erased_by(self, number: int) -> dict[int, bytes]:
        if self._last_erasure is None or self._last_erasure[0] != number:
            try:
                opened = self._open(min(number, erasures.LAST_RECORD))
                row = opened and opened.row
                if (
                    not row
                    or row.first != number
                    or not row.commands.startswith(erasures.ROW_START)
                ):
                    return {}
                self._last_erasure = number, erasures.covered(self.record(number).value)
            except MALFORMED as error:
                raise self.damaged(number, f"is malformed: {error}") from error
        return self._last_erasure[1]

    def replace_values(self, first: int, values: bytes) -> None:
        self.store.replace_values(first, values)
        self._open_rows.clear()

    def stored_rows(self, end: int, first: int = 0) -> Iterator[tuple[Row, bytes]]:
        """The rows that begin before record `end`, each with its packed values."""
        while first < end and (page := self.page(first)):
            yield from (each for each in page if each[0].first < end)
            first = page[-1][0].first + max(1, page[-1][0].size)

    def page(self, first: int) -> list[tuple[Row, bytes]]:
        return archives.page(self.store, first) if self.reads_archives else self.store.page(first)

    def _open(self, number: int) -> _OpenRow | None:
        for opened in self._open_rows:
            if 0 <= number - opened.row.first < len(opened.commands):
                return opened
        found = self.store.row_holding(number)
        if not archives.holds(found, number) and self.is_archived(number):
            if not self.reads_archives:
                return None
            found = archives.row_holding(self.store, number)
        if found is None:
            raise self.damaged(number, "is missing")
        row, values = found
        try:
            opened = _OpenRow(row, records.split(row.commands), records.split(values))
        except MALFORMED as error:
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
        record = self.record((effect := self.state.index.read(slot)).submitted_at)
        if record.erased_by == ARCHIVED:
            run = self.state.runs_by_number[effect.run].id
            return c.Submit(
                run, ARCHIVED_NAME, ARCHIVED_NAME, effect.proposed, effect.attempt, effect.ticket,
                effect.kind, Ruling.ALLOW, True, effect.business, False, None, None, (),
            ), erasures.ERASED_ARGS  # fmt: skip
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
        """The whole history, from the archives too."""
        self.reads_archives = True
        return map(self.record, range(self.state.record))
