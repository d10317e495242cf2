"""What people set and no agent may: the freeze, and the approvals that a hold has so far.

They are cells in a space that no request can name, written under negative transaction ids, which
no request can retract.
"""

from typing import Any, NamedTuple

import msgspec

from effectgate.core import commands as c
from effectgate.core.state import State
from effectgate.core.table import Answer, Code, Gauge, Level
from effectgate.engine.book import Book
from effectgate.journal import erasures
from effectgate.journal.ledger import Record
from effectgate.journal.records import pack, unpack_values, value_digest

CONTROLS = "4"  # beside the spaces of core.cells
FROZEN, UNFROZEN = CONTROLS + "frozen", CONTROLS + "unfrozen"
BALLOTS = erasures.BALLOTS
FROZEN_CHARGES = (c.Charge("frozen", Gauge.FROZEN, per_run=False),)


class Order(msgspec.Struct, frozen=True):
    """To freeze, or to unfreeze."""

    by: str | None
    note: str | None
    time: int


class Ballot(msgspec.Struct, frozen=True):
    """Those who have given one hold the same answer, on the same arguments."""

    answer: Answer
    edit: str | None
    people: list[str]

    @property
    def edit_json(self) -> bytes | None:
        return None if self.edit is None else self.edit.encode()

    def with_edit(self, edit: bytes | None) -> "Ballot":
        return Ballot(self.answer, None if edit is None else edit.decode(), self.people)


def write(book: Book, entries: dict[str, Any]) -> None:
    """None deletes."""
    values = [b"" if value is None else msgspec.json.encode(value) for value in entries.values()]
    writes = tuple((key, value is not None) for key, value in entries.items())
    packed, txn = pack(values), -1 - book.state.record
    book.write(c.Commit(txn, Level.L0, (), writes, digest=value_digest(packed)), packed)


def _read(book: Book, key: str) -> bytes | None:
    _, writer, position = book.state.cells.current(key)
    return None if writer is None or position is None else book.values(writer.record)[position]


def is_frozen(state: State) -> bool:
    return FROZEN in state.cells.versions and state.cells.current(FROZEN).position is not None


def freeze_order(book: Book) -> Order | None:
    value = _read(book, FROZEN)
    return msgspec.json.decode(value, type=Order) if value else None


def ballot_key(slot: int, hold: int) -> str:
    return f"{BALLOTS}{slot}/{hold}"


def read_ballot(value: bytes | None) -> Ballot | None:
    return msgspec.json.decode(value, type=Ballot) if value else None


def ballot(book: Book, slot: int) -> Ballot | None:
    """That of the effect's latest hold."""
    return read_ballot(_read(book, ballot_key(slot, book.state.detail(slot).holds)))


def joined(earlier: Ballot | None, answer: Answer, edit: bytes | None, by: str) -> Ballot:
    """Another answer, or other arguments, start the count again."""
    people = (
        earlier.people if earlier and (earlier.answer, earlier.edit_json) == (answer, edit) else []
    )
    return Ballot(answer, None if edit is None else edit.decode(), [*dict.fromkeys([*people, by])])


class Vote(NamedTuple):
    slot: int
    hold: int
    by: str
    ballot: Ballot


def vote_in(record: Record) -> Vote | None:
    """The answer that this record added to a ballot, if it did."""
    commit = record.command
    if not isinstance(commit, c.Commit) or commit.txn >= 0 or record.verdict.code is not Code.OK:
        return None
    if not commit.writes or not commit.writes[0][0].startswith(BALLOTS):
        return None
    slot, hold = commit.writes[0][0].removeprefix(BALLOTS).split("/")
    cast = read_ballot(unpack_values(record.value)[0])
    return Vote(int(slot), int(hold), cast.people[-1], cast) if cast else None
