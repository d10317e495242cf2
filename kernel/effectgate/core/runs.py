"""Runs, attempts and leases."""

from heapq import heappush

from effectgate.core.commands import Begin, Cancel, Enter, Finish, Renew, Verdict
from effectgate.core.facts import lives
from effectgate.core.guards import deadline_after
from effectgate.core.index import OPEN_ATTEMPT, OPEN_RUN, PLAIN_TREE, RUN
from effectgate.core.state import Alarm, Attempt, Lease, Life, Run, State, Tree
from effectgate.core.table import Code

OK = Verdict(Code.OK)
UNCHANGED = Verdict(Code.UNCHANGED)
CONFLICT = Verdict(Code.CONFLICT)


def know(state: State, run_id: str, parent: Run | None = None) -> Run:
    """A run's parent is fixed when the run is first heard of."""
    if run_id in state.runs:
        return state.runs[run_id]
    number = len(state.runs_by_number)
    if parent is None:
        run = Run(run_id, number, None, Tree(number), cancelled=False)
    else:
        run = Run(run_id, number, parent, parent.tree, parent.cancelled, parent.closed)
        parent.children.append(run)
    state.runs[run_id] = run
    state.runs_by_number.append(run)
    mark(state, run)
    return run


def mark(state: State, run: Run) -> None:
    state.index.bind(RUN, 0, run.id.encode(), run.number)
    state.index.bind(PLAIN_TREE, run.tree.root, b"", not run.tree.undecided)
    state.index.bind(OPEN_RUN, run.number, b"", 0 if run.cancelled else run.tree.root + 1)


def enter(state: State, command: Enter) -> Verdict:
    if command.parent is None:
        know(state, command.run)
    elif (run := state.runs.get(command.run)) is not None:
        if not run.cancelled and (run.parent is None or run.parent.id != command.parent):
            return CONFLICT
    elif command.parent == command.run:
        return CONFLICT
    else:
        know(state, command.run, know(state, command.parent))
    return OK


def cancel(state: State, command: Cancel) -> Verdict:
    for run in know(state, command.run).with_descendants():
        run.closed, run.cancelled = run.closed if run.cancelled else command.closes, True
        mark(state, run)
        state.unswept |= run.waiting
    return OK


def begin(state: State, command: Begin) -> Verdict:
    if command.attempt in state.attempts:
        return UNCHANGED
    outer_is_open = command.outer is None or lives(state, command.outer, Life.ACTIVE)
    renew(state, Renew(command.client, command.lease))
    attempt = state.attempts[command.attempt] = Attempt(command.attempt, command.client)
    if not outer_is_open:
        attempt.life = Life.BROKEN
        return OK
    state.leases[command.client].attempts.add(attempt)
    state.index.bind(OPEN_ATTEMPT, attempt.id, b"", 1)
    if command.outer is not None:
        state.attempts[command.outer].inner.append(attempt)
    if command.timeout is not None:
        deadline = deadline_after(state.now, command.timeout)
        heappush(state.alarms, (deadline, Alarm.ATTEMPT, attempt.id))
    return OK


def finish(state: State, command: Finish) -> Verdict:
    if not lives(state, command.attempt, Life.ACTIVE):
        return UNCHANGED
    fence(state, attempt := state.attempts[command.attempt])
    attempt.life = Life.CLEAN if command.clean else Life.BROKEN
    return OK


def fence(state: State, outermost: Attempt) -> None:
    todo = [outermost]
    while todo:
        attempt = todo.pop()
        if attempt.life is Life.ACTIVE:
            attempt.life = Life.BROKEN
            state.index.bind(OPEN_ATTEMPT, attempt.id, b"", 0)
            state.leases[attempt.client].attempts.remove(attempt)
            todo += attempt.inner


def renew(state: State, command: Renew) -> Verdict:
    until = deadline_after(state.now, command.lease)
    state.leases.setdefault(command.client, Lease(until)).until = until
    heappush(state.alarms, (until, Alarm.LEASE, command.client))
    return OK
