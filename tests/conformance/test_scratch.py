import tempfile

import pytest

from conformance.samples import BEGIN, released, submit
from effectgate import Gate, InvalidValue, JournalDamaged, Misuse
from effectgate.journal import machine
from effectgate.journal.postgres import PostgresStore
from effectgate.journal.sqlite import SqliteStore
from effectgate.scratch import Scratch, paths


@pytest.fixture(params=paths())
def scratch(request):
    with Scratch(request.param) as opened:
        yield opened


def at_once(*commands):
    return [(0, command) for command in (BEGIN.command, *commands)]


def test_each_trace_starts_from_an_empty_gate(scratch):
    for _ in range(2):
        answers = scratch.answer([at_once(submit(3)), [], at_once(submit(3))])
        assert answers == [[BEGIN.verdict, released(3).verdict], [], answers[0]]


def test_an_edit_changes_the_call_of_later_verdicts_only(scratch):
    asked = submit(ruling="ask")
    edit = {"op": "decide", "run": 0, "key": 0, "hold": 1, "answer": "approve", "call": 7}
    [answers] = scratch.answer([at_once(asked, {**edit, "edit_denied": False}, asked)])
    calls = [(each["code"], each["call"]) for each in answers[1:]]
    assert calls == [("held", 0), ("ok", None), ("released", 7)]


@pytest.mark.parametrize("path", paths())
@pytest.mark.parametrize("switch", ["0", "1"])
def test_the_path_asked_for_is_the_one_that_runs(monkeypatch, path, switch):
    monkeypatch.setenv("EFFECTGATE_NATIVE", switch)
    in_python, step = [], machine.step
    monkeypatch.setattr(machine, "step", lambda *args: in_python.append(args) or step(*args))
    with Scratch(path) as scratch:
        [answers] = scratch.answer([at_once(*map(submit, range(600)))])
    assert answers[1:] == [released(key).verdict for key in range(600)]
    # Live and again in replay. C leaves the attempt, and the submit that makes the run known.
    assert len(in_python) == 2 * (2 if path == "c" else 601)


def test_a_row_that_never_reached_the_disk_is_noticed(scratch, monkeypatch):
    for store in SqliteStore, PostgresStore:
        monkeypatch.setattr(store, "append", lambda *_: None)
    with pytest.raises(JournalDamaged, match="did not come back"):
        scratch.answer([at_once()])


@pytest.mark.parametrize(
    "step",
    [
        (0, {"op": "launch"}),
        (0, {"op": "cancel"}),
        (0, {"op": "cancel", "run": -1}),
        (0, {"op": "cancel", "run": 0, "colour": 1}),
        (0, submit(kind="twice")),
        (0, submit(take=1)),
        (0, submit(seen=[1])),
        (-1, {"op": "tick"}),
    ],
)
def test_a_bad_step_is_refused(scratch, step):
    with pytest.raises(InvalidValue):
        scratch.answer([[step]])


def test_the_clock_moves_only_its_own_gates(scratch, tmp_path):
    with Gate(tmp_path / "real.db") as real:
        gates = scratch.open(), real
        holds = [gate.submit("r", "k", "refund", {}).hold.id for gate in gates]
        scratch.advance(7 * 24 * 3600 - 1)
        assert gates[0].lookup_hold(holds[0]).state == "pending"
        scratch.advance(1)
        states = [gate.lookup_hold(hold).state for gate, hold in zip(gates, holds, strict=True)]
    assert states == ["expired", "pending"]


def test_closing_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with Scratch() as scratch:
        gate = scratch.open()
        assert list(tmp_path.iterdir())
    assert not list(tmp_path.iterdir())
    with pytest.raises(Misuse, match="closed"):
        gate.pending()
