"""Histories that seeded traces seldom reach. The verdicts are those of the Lean model."""

from core.support import Machine
from effectgate.core import commands as c
from effectgate.core.table import Code, Kind, Outcome, Reason, Ruling

DAY = 24 * 3600 * 1_000_000


def is_twin(verdict):
    return (verdict.code, verdict.reason) == (Code.HELD, Reason.TWIN)


def test_an_answer_to_the_first_hold_does_not_decide_the_second():
    machine = Machine()
    machine.do(c.Configure(hold_time=10))
    assert machine.submit("a", ruling=Ruling.ASK).number == 1
    machine.decide("a")
    machine.submit("a", ruling=Ruling.ASK)
    machine.report("a", Outcome.NOT_PERFORMED)
    machine.at(10)
    assert machine.submit("a", ruling=Ruling.ASK) == (Code.HELD, Reason.POLICY, 2, 0)
    assert machine.state.detail(0).answered_at is None
    assert machine.decide("a", hold=1).code is Code.CONFLICT
    assert machine.decide("a", hold=2).code is Code.OK
    assert [change.hold for change in machine.state.hold_changes] == [1, 1, 2, 2]


def test_a_hold_lasts_the_configured_time_and_at_least_a_microsecond():
    for configured, lasts in [(None, 7 * DAY), (0, 1), (1, 1), (2, 2)]:
        machine = Machine()
        if configured is not None:
            machine.do(c.Configure(configured))
        machine.submit("a", ruling=Ruling.ASK)
        machine.at(lasts - 1)
        assert machine.submit("a", ruling=Ruling.ASK).code is Code.HELD
        machine.at(lasts)
        assert machine.submit("a", ruling=Ruling.ASK).reason is Reason.EXPIRED


def test_the_end_of_an_attempt_fences_every_attempt_inside_it():
    machine = Machine()
    inner = {2: 1, 3: 1, 4: 2, 5: 3}
    for attempt, outer in inner.items():
        machine.begin(attempt, outer=outer)
    machine.do(c.Finish(1, clean=True))
    assert {machine.submit("a", attempt=attempt).reason for attempt in inner} == {Reason.FENCED}


def test_an_edited_call_in_doubt_has_twins_in_either_version():
    machine = Machine()
    machine.submit("a", "proposed", ruling=Ruling.ASK)
    machine.decide("a", call="edited")
    machine.submit("a", "proposed", ruling=Ruling.ASK)
    machine.report("a", Outcome.INTERRUPTED)
    assert is_twin(machine.submit("b", "edited"))
    assert is_twin(machine.submit("c", "proposed"))


def test_a_late_result_after_did_not_happen_makes_the_effect_an_original_again():
    machine = Machine()
    machine.begin(2)
    machine.submit("a", "same")
    machine.report("a", Outcome.INTERRUPTED)
    machine.report("a", Outcome.DID_NOT_HAPPEN)
    assert machine.submit("b", "same", attempt=2, take=False).reason is Reason.ADMITTED
    assert machine.report("a", Outcome.DONE).code is Code.OK
    assert is_twin(machine.submit("b", "same", attempt=2))


def test_a_running_read_that_is_released_again_as_once_becomes_an_original():
    machine = Machine()
    machine.begin(2)
    machine.submit("a", "same", kind=Kind.READ)
    assert machine.submit("a", "same", kind=Kind.ONCE).code is Code.RELEASED
    assert is_twin(machine.submit("b", "same", attempt=2))
