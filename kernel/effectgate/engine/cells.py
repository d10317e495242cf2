"""Shared memory's queries and writes. Each runs with the engine's lock held."""

import secrets

from effectgate.core import commands as c
from effectgate.core import memory
from effectgate.core.cells import CELLS, HARNESS, Flaw, Version
from effectgate.core.cells import Retraction as Cascade
from effectgate.core.runs import OK
from effectgate.core.table import Code, Level, Reason, Status
from effectgate.engine import describe
from effectgate.engine.book import Book
from effectgate.errors import Conflict, InvalidValue, NotFound
from effectgate.journal.records import pack, value_digest
from effectgate.views import Cell, Reading, Retraction, Ruled

MAX_CELLS = 100_000  # in one scan, and among one transaction's reads or writes
MAX_VALUE_BYTES = 32 * 1024 * 1024  # in one scan or one transaction
KEPT_COMMITS = 100_000
# A commit that is sent again after a lost reply has to be recognised.
_KEPT_MICROSECONDS = 60_000_000
_RECLAIM_STEP = 256
_TOOK_EFFECT = Ruled(False, None, None)


def txn_name(txn: int) -> str:
    return f"t{txn:016x}"


def read_cells(book: Book, name: str, is_prefix: bool, snapshot: int | None) -> Reading:
    """What `name` covers, now or as of a snapshot. One key gives one cell, even if it is absent."""
    cells = book.state.cells
    at = cells.latest if snapshot is None else snapshot
    if at > cells.latest:  # a premise at that version would overlook the writes still to come
        raise InvalidValue(f"There is no snapshot {at}: the latest version is {cells.latest}.")
    if at < cells.horizon:
        return Reading(None, cells.latest)
    if not is_prefix:
        return Reading([_cell(book, name, cells.as_of(name, at))], at)
    found, size = [], 0
    for key in cells.covered(name, True):
        if (version := cells.as_of(key, at)).position is not None:
            found.append(_cell(book, key, version))
            size += len(key) + len(found[-1].value_json or b"")
            if len(found) > MAX_CELLS or size > MAX_VALUE_BYTES:
                raise InvalidValue(
                    f"A scan gives at most {MAX_CELLS:,} cells and {MAX_VALUE_BYTES >> 20} MiB."
                    " Use a longer prefix."
                )
    return Reading(found, at)


def _cell(book: Book, key: str, version: Version) -> Cell:
    number, writer, position = version
    value = None if writer is None or position is None else book.values(writer.record)[position]
    return Cell(key[1:], value, number, None if writer is None else txn_name(writer.id))


def peek(book: Book, name: str) -> Cell | None:
    """A durable value that the cell has had, if one is at hand. This alone needs no lock."""
    durable = book.durable_version  # first, in case a failed write replaces the state meanwhile
    number, writer, position = book.state.cells.current(name)
    if number > durable or writer is None or position is None:
        return None
    values = book.cached_values(writer.record)
    return Cell(name[1:], values[position], number, txn_name(writer.id)) if values else None


def commit(book: Book, command: c.Commit, values: list[bytes]) -> Ruled:
    """One that would not take effect leaves no record, so a conflict costs no write."""
    is_replay = bool(command.effects) and _is_replay(book, command)
    verdict, flaw = (OK, None) if is_replay else memory.obstacle(book.state, command)
    if verdict is None:
        packed = pack(values)
        record = book.state.record
        verdict = book.write(c.Commit._make((*command[:-1], value_digest(packed))), packed)
        book.keep_values(record, values)
        _reclaim_old(book)
    elif verdict.code is Code.UNCHANGED:
        earlier = book.state.cells.txns[command.txn]
        if (earlier.keys, book.values(earlier.record)) != (tuple(dict(command.writes)), values):
            raise Conflict("That id has committed other writes. Give each transaction its own.")
    if command.holder is not None and verdict.code is Code.OK:
        book.write(c.Finish(command.holder, clean=True))
    return _ruled(verdict, flaw)


def _is_replay(book: Book, command: c.Commit) -> bool:
    """Whether an earlier entry into the run made these same calls, and committed to these keys."""
    state, keys = book.state, dict(command.writes).keys()
    effects = [
        (slot, state.index.read(slot))
        for name in command.effects
        if (slot := state.slot(*name)) is not None
    ]
    done = next(
        (slot for slot, it in effects if it.status is Status.DONE and not it.business), None
    )
    if done is None or done not in state.bases:
        return False
    for txn, key in state.bases[done].sources.items():
        earlier = book.record(txn.record).command if key == CELLS and not txn.retracted else None
        if (
            isinstance(earlier, c.Commit)
            and earlier.attempt != command.attempt
            and (set(earlier.effects), dict(earlier.writes).keys()) == (set(command.effects), keys)
        ):
            return True
    return False


def _ruled(verdict: c.Verdict, flaw: Flaw | None = None) -> Ruled:
    if verdict.reason is Reason.NONE:
        return _TOOK_EFFECT
    reason = verdict.reason.name.lower()
    return Ruled(verdict.code is Code.WAITING, reason, flaw and describe.change(flaw))


def _reclaim_old(book: Book) -> None:
    log = book.state.cells.log
    if len(log) > KEPT_COMMITS + _RECLAIM_STEP:
        # Two steps at a time, so that it gains on the commits without ever pausing long.
        count = min(len(log) - KEPT_COMMITS, 2 * _RECLAIM_STEP)
        if log[count - 1][0] + _KEPT_MICROSECONDS <= book.time:
            book.write(c.Reclaim(book.state.cells.horizon + count))


def reclaim(book: Book, keep: int) -> int:
    cells = book.state.cells
    if cells.latest - keep > cells.horizon:
        book.write(c.Reclaim(cells.latest - keep))
    return sum(map(len, cells.versions.values()))


def lock(book: Book, attempt: int, name: str, is_prefix: bool) -> Ruled:
    verdict = memory.contention(book.state, attempt, [name], is_prefix)
    return _ruled(verdict or book.write(c.Lock(attempt, name, is_prefix)))


def declare(book: Book, entries: dict[str, bytes], is_only_named: bool) -> None:
    """Write tools or outside versions, leaving alone those that would not change."""
    cells = book.state.cells
    changed = {}
    for key, value in entries.items():
        known = _cell(book, key, cells.current(key)).value_json or b""
        if known != value:
            # Nobody knows which of two named versions is the newer, so what rests on either fails.
            changed[key] = known if known and is_only_named else value
    if changed:
        writes = tuple((key, bool(value)) for key, value in changed.items())
        commit(book, c.Commit(secrets.randbits(63), Level.L0, (), writes), [*changed.values()])


def retract(book: Book, txn: int, by: str | None) -> Retraction:
    cells = book.state.cells
    reached = [cells.txns[txn], *cells.txns[txn].readers] if txn in cells.txns else []
    if any(key.startswith(HARNESS) for each in reached for key in each.keys):
        raise InvalidValue(
            "That transaction is a harness's, or a change rests on it. Undo the change instead."
        )
    if txn in cells.txns and not cells.txns[txn].retracted:
        book.write(c.Retract(txn, by))
    for cascade in reversed(cells.retractions):
        if txn in cascade.txns:
            return _retraction(book, cascade)
    raise NotFound(
        f"There is no transaction {txn_name(txn)} to retract: it never committed, or is older than"
        " the history that is kept."
    )


def retractions(book: Book) -> list[Retraction]:
    return [_retraction(book, cascade) for cascade in book.state.cells.retractions]


def _retraction(book: Book, cascade: Cascade) -> Retraction:
    record = book.record(cascade.record)
    return Retraction(
        time=describe.moment(record.time),
        by=getattr(record.command, "by", None),
        transactions=[txn_name(txn) for txn in cascade.txns],
        refused=[describe.effect(book, slot) for slot in cascade.refused],
        performed=[describe.effect(book, slot) for slot in cascade.performed],
    )
