"""Checks a journal from its first record to its last."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from effectgate.core import commands as c
from effectgate.core.table import Answer, Code, Reason, Ruling
from effectgate.engine.book import Book
from effectgate.engine.terms import Terms
from effectgate.errors import JournalDamaged, PolicyError
from effectgate.journal import archives, erasures, records
from effectgate.journal.checkpoint.base import MARKER_START, manifest_in
from effectgate.journal.checkpoint.shelf import FIRST_NUMBER, LATEST, REBUILD
from effectgate.journal.ledger import Record
from effectgate.journal.records import call_digest, value_digest
from effectgate.journal.sqlite import SqliteStore
from effectgate.journal.store import Store
from effectgate.views import Audit

_SUBMIT, _REPORT = records.TAGS[c.Submit], records.TAGS[c.Report]
_BLOBS_AT_ONCE = 32
_PLAIN_FIELDS = c.Submit._fields.index("premises")
_unpack_commands = msgspec.msgpack.Decoder().decode  # replay has checked their types


class Page(msgspec.Struct):
    rows: list[tuple[records.Row, bytes]]
    is_last: bool


def stored_rows(book: Book, after: int) -> Page:
    """Rows as they are on the disk, for an auditor who takes no sidecar's word for them."""
    rows = archives.page(book.store, min(after, erasures.LAST_RECORD))
    last = book.store.row_holding(erasures.LAST_RECORD)
    return Page(rows, not rows or last is None or last[0].first == rows[-1][0].first)


def stored_blobs(book: Book, first: int, count: int) -> list[tuple[int, bytes]]:
    """Parts of the checkpoint as they are on the disk."""
    return book.store.blobs(min(first, 2**32), min(count, _BLOBS_AT_ONCE))


@contextmanager
def from_the_start(book: Book) -> Iterator[Book]:
    """Empty the book, for `check`. The checkpoints that it then makes go to a temporary file."""
    with TemporaryDirectory(prefix="effectgate-") as folder:
        spare = SqliteStore(Path(folder, "checkpoints.db"), book.namespace, create=True)
        try:
            spare.begin()
            book.start_over(spare)
            book.reads_archives = True
            yield book
        finally:
            spare.disconnect()


def check(book: Book) -> None:
    """Replay checks the chain, and recomputes every verdict and checkpoint. What is left is the
    values, and the policy's answers. Of several bad records, it is the first that is named."""
    try:
        _replay_rest(book)
    except JournalDamaged:
        _check_rows(book, min(book.sound_records, book.state.record))
        raise
    _check_rows(book, book.state.record)


def _replay_rest(book: Book) -> None:
    for row, _ in book.stored_rows(erasures.LAST_RECORD, book.state.record):
        is_marker = row.first == book.state.record and row.commands.startswith(MARKER_START)
        if is_marker and book.shelve().marker_row() != row.commands:
            raise book.damaged(row.first, "marks a checkpoint that the records do not give")
        book.replay(row)


def _blob_pages(store: Store) -> Iterator[list[tuple[int, bytes]]]:
    first = FIRST_NUMBER
    while numbers := store.blob_numbers(first, 1):
        yield store.blobs(numbers[0], _BLOBS_AT_ONCE)
        first = numbers[0] + _BLOBS_AT_ONCE


def check_checkpoint(book: Book, stored: Callable[[int, int], list[tuple[int, bytes]]]) -> None:
    """Compare the checkpoint that `check` came to with the one that gates start from."""
    ours = book.base.shelf.store
    latest, wrong, missing = ours.blobs(LATEST, 1), list[int](), list[int]()
    for page in _blob_pages(ours):
        theirs = dict(stored(page[0][0], _BLOBS_AT_ONCE))
        wrong += (number for number, blob in page if theirs.get(number, blob) != blob)
        missing += (number for number, _ in page if number not in theirs)
    # Through a sidecar there is no snapshot, so the gate may have gone on to a later checkpoint.
    theirs = dict(stored(LATEST, 1))
    if (
        LATEST not in theirs
        or manifest_in(book.store, theirs[LATEST]).record <= book.base.manifest.record
    ):
        wrong += missing if [*theirs.items()] == latest else [LATEST]
    elif stored == book.store.blobs:
        raise book.damaged(book.state.record, "is missing: the journal ends before its checkpoint")
    if wrong:
        raise JournalDamaged(
            f"{book.store.name} is damaged: its records are sound, but blob {min(wrong)} of its"
            f" checkpoint is not what they give. {REBUILD}."
        )


def rebuild_checkpoint(book: Book) -> None:
    """Put the checkpoint that `check` came to in place of the stored one."""
    store, ours = book.store, book.base.shelf.store
    store.begin()
    _replay_rest(book)
    while numbers := store.blob_numbers(FIRST_NUMBER, 100_000):
        store.delete_blobs(numbers)
    store.delete_blobs([LATEST])
    for page in chain(_blob_pages(ours), [ours.blobs(LATEST, 1)]):
        store.put_blobs(page)
    store.commit()


def verify(book: Book) -> Audit:
    with from_the_start(book):
        check(book)
        check_checkpoint(book, book.store.blobs)
        return Audit(book.state.record, len(book.state.index), book.head.hex())


def _check_rows(book: Book, end: int) -> None:
    edits: dict[tuple[str, str], bytes] = {}
    refused_at = {each.record: each.refused for each in book.state.cells.retractions}
    terms = Terms(book)
    for row, values in book.stored_rows(end):
        for number in _not_plainly_sound(book, row, values, edits, terms):
            record = book.record(number)
            for submit, _ in map(book.submit_of, refused_at.get(number, ())):
                edits.pop((submit.run, submit.key), None)
            try:
                agrees = _rests_on_erased(record, edits) or (
                    (_answers_erased(book, record, edits) or terms.are_kept(record, edits))
                    and _agrees_with_policy(book, record, edits)
                )
            except (PolicyError, ValueError) as error:
                raise book.damaged(number, f"cannot be judged: {error}") from error
            if not agrees:
                raise book.damaged(number, "has an answer that its policy does not give")


def _not_plainly_sound(
    book: Book, row: records.Row, packed: bytes, edits: dict[tuple[str, str], bytes], terms: Terms
) -> Iterator[int]:
    """Passes over sound reports and plain submits, a row at a time, and yields every other."""
    try:
        commands, values = _unpack_commands(row.commands), erasures.unpack_values(packed)
    except (ValueError, msgspec.DecodeError):
        yield from range(row.first, row.first + row.size)
        return
    if len(values) != len(commands):
        raise book.damaged(row.first, "or one in its row has lost or gained a value")
    policy = None
    for number, (tag, fields), value in zip(count(row.first), commands, values):
        if type(value) is bytes and tag == _SUBMIT and len(fields) == _PLAIN_FIELDS:
            run, key, tool, call, _, _, kind, ruling, _, _, parallel, _, _, _ = fields
            is_special = terms.is_frozen or (edits and (run, key) in edits)
            if not is_special and call == call_digest(tool, value):
                try:
                    policy = policy or book.policy(number)
                    if policy.judge(tool, value, kind)[:3] == (kind, ruling, parallel) and (
                        not policy.has_terms or policy.terms(tool, value) == ((), 0)
                    ):
                        continue
                except ValueError:
                    pass  # the closer look says why
        elif type(value) is bytes and tag == _REPORT and fields[4:5] == [value_digest(value)]:
            continue
        yield number
        policy = None  # that record may have changed it


def _rests_on_erased(record: Record, edits: dict[tuple[str, str], bytes]) -> bool:
    """Whether the arguments that were judged are gone. An erasure checks them before they go."""
    command = record.command
    if not isinstance(command, c.Submit | c.Decide):
        return False
    name = command.run, command.key
    if record.erased_by is None and (
        isinstance(command, c.Decide) or edits.get(name) != erasures.ERASED_EDIT
    ):
        return False
    if isinstance(command, c.Decide) and record.verdict.code is Code.OK:
        edits[name] = record.value
    elif record.verdict.reason is Reason.STALE:
        edits.pop(name, None)
    return True


def _answers_erased(book: Book, record: Record, edits: dict[tuple[str, str], bytes]) -> bool:
    """Who had to decide a hold depends on the arguments that it asked about."""
    command = record.command
    if not isinstance(command, c.Decide) or record.verdict.code is not Code.OK:
        return False
    asked = edits.get((command.run, command.key)) or book.submit_of(record.verdict.subject)[1]
    return asked in (erasures.ERASED_ARGS, erasures.ERASED_EDIT)


def _agrees_with_policy(book: Book, record: Record, edits: dict[tuple[str, str], bytes]) -> bool:
    command = record.command
    if isinstance(command, c.Submit):
        runs = edits.get((command.run, command.key), record.value)
        if record.verdict.reason is Reason.STALE:
            edits.pop((command.run, command.key), None)
        judgement = book.policy(record.number).judge(command.tool, runs, command.kind)
        return judgement[:3] == (command.kind, command.ruling, command.parallel)
    if isinstance(command, c.Decide) and command.answer is Answer.APPROVE and record.value:
        if record.verdict.code is Code.OK:
            edits[command.run, command.key] = record.value
        submit, _ = book.submit_of(record.verdict.subject)
        ruling = book.policy(record.number).judge(submit.tool, record.value, submit.kind).ruling
        return command.edit_denied == (ruling is Ruling.DENY)
    if isinstance(command, c.Configure):
        return command.hold_time == book.policy(record.number + 1).hold_time
    return True
