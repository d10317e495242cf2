"""One more command costs the same however many came before. Work is counted in index reads."""

import pytest

from core.support import Machine
from effectgate.core import commands as c
from effectgate.core.table import Answer, Code, Ruling


def identical_calls_in_one_attempt(machine, keys):
    for key in keys:
        assert machine.submit(key, "same").code is Code.RELEASED
        machine.report(key)
        yield


def identical_calls_in_clean_attempts(machine, keys):
    for attempt, key in enumerate(keys, 2):
        machine.begin(attempt)
        assert machine.submit(key, "same", attempt=attempt).code is Code.RELEASED
        machine.report(key)
        machine.do(c.Finish(attempt, clean=True))
        yield


def a_long_group_in_order(machine, keys):
    for key in keys:
        machine.submit(key, group="g", take=False)
    for key in keys:
        assert machine.submit(key, group="g").code is Code.RELEASED
        machine.report(key)
        yield


def a_long_group_of_rejected_holds(machine, keys):
    for key in keys:
        machine.submit(key, group="g", ruling=Ruling.ASK)
    for key in keys:
        assert machine.decide(key, Answer.REJECT).code is Code.OK
        yield


def a_cancel_after_each_finished_call(machine, keys):
    for key in keys:
        assert machine.submit(key, run=key).code is Code.RELEASED
        machine.report(key, run=key)
        machine.do(c.Cancel(key))
        yield


def reads_of_the_last_round(workload, rounds):
    machine = Machine()
    totals = [machine.state.index.reads for _ in workload(machine, [*map(str, range(rounds))])]
    return totals[-1] - totals[-2]


@pytest.mark.parametrize(
    "workload",
    [
        identical_calls_in_one_attempt,
        identical_calls_in_clean_attempts,
        a_long_group_in_order,
        a_long_group_of_rejected_holds,
        a_cancel_after_each_finished_call,
    ],
)
def test_the_fortieth_round_reads_as_much_as_the_tenth(workload):
    assert reads_of_the_last_round(workload, 40) == reads_of_the_last_round(workload, 10) > 0


def test_a_held_member_has_one_place_in_its_groups_queue():
    machine = Machine()
    machine.submit("a", group="g", ruling=Ruling.ASK)
    machine.decide("a")
    assert machine.submit("a", group="g", ruling=Ruling.ASK).code is Code.RELEASED
    assert machine.state.detail(0).group.queues == {None: [0]}
