"""Erases old arguments, results, errors and versions of cells that the gate no longer needs."""

import secrets
from itertools import takewhile
from typing import NamedTuple

import msgspec

from effectgate.core import commands as c
from effectgate.core.table import Kind, Status
from effectgate.engine import controls
from effectgate.engine.book import Book
from effectgate.journal import archives, erasures, records

_FINAL = (Status.DONE, Status.FAILED, Status.REFUSED)
HARNESS_TOOLS = "harness."


class Erased(NamedTuple):
    erased: int
    kept: int  # old enough, but still needed
    archives: dict[str, str]  # the files that still have the values, each with its erased copy


def erase(book: Book, before: int, by: str, *, dry_run: bool) -> Erased:
    """A page of rows a commit, each with its own erasure, so that other processes get turns."""
    erased = kept = first = 0
    book.catch_up(lock=False)
    end = book.state.record
    readable = book.readable_commits()  # no older commit can become readable again
    redaction = archives.Redaction(book.store, secrets.token_hex(4))
    while first < end:
        book.shed()
        book.catch_up(lock=True)
        book.reads_archives = True
        page = book.page(first)
        old = list(takewhile(lambda each: each[0].time < before and each[0].first < end, page))
        reusable = _reusable_results(book)
        numbers: list[int] = []
        ballots: dict[int, bytes] = {}
        rewritten = []
        for row, packed in old:
            values, count = erasures.unpack_values(packed), len(numbers)
            for at, raw in enumerate(records.split(row.commands)):
                if not values[at] or isinstance(values[at], int):
                    continue
                number, command = row.first + at, records.unpack_command(raw)
                if vote := _vote_with_edit(book, number, command):
                    is_needed = _is_needed(book, book.submit_of(vote.slot)[0])
                elif erasures.stand_in(command) is None:
                    continue
                elif isinstance(command, c.Commit):
                    is_needed = number in readable
                else:
                    is_needed = number in reusable or _is_needed(book, command)
                if is_needed:
                    kept += 1
                else:
                    values[at] = book.state.record  # the number that the erasure is about to get
                    numbers.append(number)
                    if vote:
                        remains = vote.ballot.with_edit(erasures.ERASED_EDIT)
                        ballots[number] = msgspec.json.encode(remains)
            if len(numbers) > count:
                rewritten.append((row.first, records.pack(values)))
        if numbers and not dry_run:
            book.time = book.store.now()
            book.write(*erasures.erasure(before, numbers, by, ballots))
            for each in rewritten:
                book.replace_values(*each)
        book.commit()
        if not dry_run:
            redaction.replace_values(rewritten)
        erased += len(numbers)
        first = old[-1][0].first + old[-1][0].size if old else end
    book.catch_up(lock=True)
    replaced = redaction.finish()
    book.commit()
    if not dry_run:
        book.store.scrub()  # even with nothing new, to finish an erasure that was interrupted
    return Erased(erased, kept, replaced)


def _vote_with_edit(book: Book, number: int, command: c.Command) -> controls.Vote | None:
    is_control = isinstance(command, c.Commit) and command.txn < 0
    vote = controls.vote_in(book.record(number)) if is_control else None
    return vote if vote and vote.ballot.edit is not None else None


def _reusable_results(book: Book) -> set[int]:
    """The records of the results that a person may yet give to a possible repeat."""
    originals = (book.state.detail(slot).original for slot in book.state.undecided)
    return {book.state.index.read(slot).result_at for slot in originals if slot is not None}


def _is_needed(book: Book, command: c.Command) -> bool:
    assert isinstance(command, c.Submit | c.Report | c.Decide)
    state = book.state
    if (slot := state.slot(command.run, command.key)) is None:
        return False
    effect = state.index.read(slot)
    if effect.status not in (*_FINAL, Status.REPEATABLE):
        return True
    tool = command.tool if isinstance(command, c.Submit) else book.submit_of(slot)[0].tool
    if tool.startswith(HARNESS_TOOLS):
        return True
    if effect.status in _FINAL or isinstance(command, c.Report):
        return False
    # It may be released again. A read brings its arguments along, unless an approver edited them.
    if effect.kind is Kind.READ and state.detail(slot).edit is None:
        return False
    return effect.business or not state.runs[command.run].cancelled
