"""What verdicts do not show, worked out the slow way after each step of the oracle's vectors."""

from collections import Counter
from copy import copy

import pytest

from core.support import Machine, oracle_traces, submission
from effectgate.core import commands as c
from effectgate.core.facts import Proposal
from effectgate.core.index import ALIKE, OPEN_ATTEMPT, OPEN_RUN, PLAIN_TREE, RUN
from effectgate.core.state import Life, State
from effectgate.core.step import advance, step
from effectgate.core.table import Answer, Code, Kind, Outcome, Reason, Status
from effectgate.journal.native import NativeIndex
from effectgate.journal.python_index import PythonIndex
from effectgate.journal.records import VERDICT, pack, tagged, unpack_verdict


def effects_of(state):
    return [copy(state.index.read(slot)) for slot in range(len(state.index))]


def having(effects, *statuses):
    return {slot for slot, effect in enumerate(effects) if effect.status in statuses}


def root_of(run):
    return run.number if run.parent is None else root_of(run.parent)


def check_indexes(state, effects):
    held, waiting = having(effects, Status.HELD), having(effects, Status.HELD, Status.READY)
    assert state.undecided == held
    assert state.doubts == having(effects, Status.DOUBT)
    assert sorted(state.index.running()) == sorted(having(effects, Status.RUNNING))
    assert state.unswept == set()
    roots = [root_of(run) for run in state.runs_by_number]
    for number, run in enumerate(state.runs_by_number):
        assert state.runs[run.id] is run
        assert state.index.find(RUN, 0, run.id.encode()) == run.number == number
        assert run.waiting == {slot for slot in waiting if effects[slot].run == number}
        assert run.tree.undecided == {s for s in held if roots[effects[s].run] == roots[number]}
    for client, lease in state.leases.items():
        active = [a for a in state.attempts.values() if a.life is Life.ACTIVE]
        assert lease.until > state.now
        assert lease.attempts == {attempt for attempt in active if attempt.client == client}


def check_marks(state):
    """A mark that is wrongly off changes no verdict: it only keeps the C loop from acting."""
    find = state.index.find
    for run in state.runs_by_number:
        assert find(OPEN_RUN, run.number, b"") == (0 if run.cancelled else root_of(run) + 1)
        assert find(PLAIN_TREE, root_of(run), b"") == (0 if run.tree.undecided else 1)
    for number, attempt in state.attempts.items():
        assert attempt.life in list(Life)
        assert (find(OPEN_ATTEMPT, number, b"") or 0) == (attempt.life is Life.ACTIVE)


class Diary:
    """Notes, from commands, verdicts and changes of status, which record did what."""

    def __init__(self, state, met):
        self.state, self.met = state, met
        self.effects, self.hold_changes, self.configured_at = [], [], []
        self.submitted_at, self.result_at, self.edited_at, self.calls = {}, {}, {}, {}
        self.holds, self.held_at, self.answered_at, self.originals = Counter(), {}, {}, {}
        self.cancelled, self.first_release = set(), {}

    def note(self, record, command=None, verdict=None):
        before, self.effects = self.effects, effects_of(self.state)
        for slot in range(len(before), len(self.effects)):
            self.submitted_at[slot], self.calls[slot] = record, command.call
        answer = None
        if isinstance(command, c.Configure):
            self.configured_at.append(record)
        elif isinstance(command, c.Cancel):
            self.cancelled.add(command.run)
        elif isinstance(command, c.Report) and verdict.code is Code.OK:
            self.result_at[verdict.subject] = record
        elif isinstance(command, c.Decide) and verdict.code is Code.OK:
            answer = command.answer
            self._answered(record, command, verdict.subject)
        elif isinstance(command, c.Submit) and verdict.code is Code.RELEASED:
            self._released(command, verdict.subject)
        for slot in having(before, Status.RUNNING):
            if self.effects[slot].outcome is Outcome.LAPSED:
                self.result_at[slot] = record
                self.met["lapse"] += 1
        was_held, is_held = having(before, Status.HELD), having(self.effects, Status.HELD)
        for slot in sorted(was_held - is_held):
            ending = self.state.detail(slot).reason if answer is None else answer
            self.hold_changes.append((slot, self.holds[slot], repr(ending)))
            self.met[ending.name] += 1
        for slot in is_held - was_held:
            self._raised(record, command, slot, verdict.reason)

    def _names(self, slot):
        effect = self.effects[slot]
        root = root_of(self.state.runs_by_number[effect.run])
        return {(root, effect.proposed), (root, self.calls[slot])}

    def _released(self, submit, slot):
        if submit.kind is Kind.ONCE:
            for name in self._names(slot):
                self.first_release.setdefault(name, slot)

    def _is_cancelled(self, run):
        return run is not None and (run.id in self.cancelled or self._is_cancelled(run.parent))

    def _answered(self, record, decide, slot):
        self.answered_at[slot] = record
        if decide.answer is Answer.REUSE:
            self.result_at[slot] = self.result_at[self.originals[slot]]
        if decide.answer is Answer.APPROVE and decide.call != self.calls[slot]:
            self.calls[slot] = decide.call
            self.edited_at[decide.run, decide.key] = record
            self.met["edit"] += 1

    def _raised(self, record, submit, slot, reason):
        self.holds[slot] += 1
        self.held_at[slot], self.answered_at[slot] = record, None
        self.hold_changes.append((slot, self.holds[slot], "None"))
        self.originals[slot] = self._original(submit, slot)
        self.met[reason.name] += 1

    def _original(self, submit, twin):
        state, root = self.state, root_of(self.state.runs[submit.run])
        for slot, effect in enumerate(self.effects):
            alike = (
                submit.kind is effect.kind is Kind.ONCE
                and effect.permits > 0
                and (root, self.calls[twin]) in self._names(slot)
            )
            unseen = (
                alike
                and effect.status in (Status.RUNNING, Status.DONE, Status.FAILED)
                and effect.attempt != submit.attempt
                and state.attempts[effect.attempt].life is not Life.CLEAN
                and slot not in state.attempts[submit.attempt].saw
            )
            if unseen or (alike and effect.status is Status.DOUBT):
                return slot
        return None

    def check(self):
        state = self.state
        check_indexes(state, self.effects)
        check_marks(state)
        for run in state.runs_by_number:
            assert run.cancelled is self._is_cancelled(run)
        assert state.configured_at == self.configured_at
        assert state.edited_at == self.edited_at
        # By repr, because an answer and a reason can be the same number.
        assert [(s, hold, repr(end)) for s, hold, end in state.hold_changes] == self.hold_changes
        for slot, effect in enumerate(self.effects):
            detail = state.detail(slot)
            assert effect.submitted_at == self.submitted_at[slot]
            assert effect.result_at == self.result_at.get(slot, 0)
            assert detail.held_at == self.held_at.get(slot, 0)
            assert detail.answered_at == self.answered_at.get(slot)
            assert detail.original == self.originals.get(slot)
            if effect.permits == 0:
                assert (effect.outcome, effect.attempt, effect.ticket) == (Outcome.PENDING, 0, 0)
            if slot not in self.held_at and effect.status is not Status.REFUSED:
                assert detail.reason is Reason.NONE
            for name in self._names(slot):
                assert state.index.find(ALIKE, *name) == self.first_release.get(name)


@pytest.mark.parametrize("new_index", [PythonIndex, NativeIndex])
def test_indexes_marks_and_record_pointers_agree_with_the_history(new_index):
    met = Counter()
    for trace in oracle_traces():
        state = State(new_index())
        diary = Diary(state, met)
        for record, (time, command, _) in enumerate(trace):
            if time > state.now:
                advance(state, time)
                diary.note(record)
            diary.note(record, command, step(state, command))
            diary.check()
    endings = {"APPROVE", "REJECT", "REUSE", "EXPIRED", "WITHDRAWN", "CANCELLED", "DENIED"}
    assert met.keys() == {*endings, "POLICY", "TWIN", "edit", "lapse"}


def test_the_c_loop_finds_the_marks_and_takes_a_plain_submit():
    machine, verdicts = Machine(NativeIndex), bytearray(VERDICT.size)
    machine.do(c.Enter("r", None))
    packed = pack(tagged(submission("a")))
    taken, _ = machine.state.index.run(packed, 0, machine.state.record, verdicts, 0, None)
    assert (taken, unpack_verdict(verdicts, 0).code) == (1, Code.RELEASED)


def test_the_obstacle_is_what_the_submit_then_waits_for():
    met = set()
    for trace in oracle_traces():
        state = State(PythonIndex())
        for time, command, expected in trace:
            advance(state, time)
            asked = isinstance(command, c.Submit) and command.run in state.runs
            if asked:
                obstacle = Proposal(state, state.runs[command.run], command).obstacle()
                held_before = set(state.undecided)
            verdict = step(state, command)
            # Asking must change no verdict.
            assert (verdict.code.name.lower(), verdict.reason.name.lower(), verdict.number) == (
                expected["code"], expected["reason"], expected["number"],
            )  # fmt: skip
            if not asked:
                continue
            waits = (
                verdict.code is Code.RUNNING
                or verdict.reason in (Reason.BARRIER, Reason.ORDER, Reason.TAKEN)
                or (verdict.code is Code.HELD and verdict.subject in held_before)
            )
            assert obstacle == (verdict.subject if waits else None)
            if waits:
                met.add(verdict.reason.name)
    assert met == {"NONE", "BARRIER", "ORDER", "TAKEN", "POLICY", "TWIN"}
