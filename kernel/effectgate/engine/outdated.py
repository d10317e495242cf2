"""Clears away a waiting call whose premise has failed, once it is in another call's way.

The rules refuse such a call at its next submit, so that submit is made on its behalf.
"""

from collections.abc import Iterator, Sequence

from effectgate.core import commands as c
from effectgate.core.facts import WAITING
from effectgate.core.index import OWNER
from effectgate.core.premises import failed_premise
from effectgate.core.state import State
from effectgate.engine.book import Book
from effectgate.engine.requests import Request, Submission
from effectgate.engine.rows import write_row


def clear_the_way(book: Book, requests: Sequence[Request]) -> None:
    state, looked_at = book.state, set[object]()
    submissions = [request for request in requests if type(request) is Submission]
    # A call that is submitted here hears of its own refusal.
    looked_at.update(_own_slot(state, each) for each in submissions)
    for request in submissions:
        for slot in _in_the_way(state, request, looked_at):
            if slot not in looked_at and failed_premise(state, slot):
                submit, args = book.submit_of(slot)
                write_row(book, [_on_behalf(submit, args, request)], 0)
            looked_at.add(slot)


def _own_slot(state: State, request: Submission) -> int | None:
    """Looked up only where it may be waiting."""
    run = state.runs.get(request.run)
    return state.slot(request.run, request.key) if run is not None and run.waiting else None


def _in_the_way(state: State, request: Submission, looked_at: set[object]) -> Iterator[int]:
    run = state.runs.get(request.run)
    if run is not None and run.tree.undecided and run.tree not in looked_at:
        looked_at.add(run.tree)
        yield from sorted(run.tree.undecided)
    if (own := _own_slot(state, request)) is not None:
        behind = state.detail(own).behind
        yield from sorted(each for each in behind if state.index.read(each).status in WAITING)
    owner = state.index.find(OWNER, 0, request.key.encode()) if request.business else None
    if owner is not None and state.index.read(owner).status in WAITING:
        yield owner


def _on_behalf(submit: c.Submit, args: bytes, request: Submission) -> Submission:
    return Submission(
        submit.run, submit.key, submit.tool, args, request.attempt, request.ticket, submit.kind,
        False, submit.business, None, None, (),
    )  # fmt: skip
