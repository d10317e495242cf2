import pytest

from api.support import Opener, exit_code
from journal import full_disk


@pytest.fixture
def play(gate, path, native, outside, spawn):
    def play(scenario, *args):
        assert exit_code(spawn(scenario, Opener(str(path), native), outside, *args)) == 0
        gate.verify()

    return play


def test_nothing_is_released_or_lost_and_the_gate_recovers(play, outside):
    play(full_disk.submit_and_decide)
    assert outside.seen == ["before", "during"]


def test_every_caller_of_a_failed_commit_fails(play, outside):
    play(full_disk.whole_batch)
    assert outside.seen == [str(n) for n in range(20)]


def test_result_is_recorded_once_there_is_room(play, gate, outside):
    play(full_disk.result, True)
    assert [effect.result for effect in gate.timeline("r").effects] == ["paid"]
    assert outside.seen == ["paid"]


def test_result_that_is_never_recorded_is_not_performed_again(play, gate, outside):
    play(full_disk.result, False)
    [effect] = gate.timeline("r").effects
    assert gate.submit("r", effect.key, "pay", {}).kind in ("running", "in_doubt")
    assert outside.seen == ["paid"]


def test_attempt_that_ended_on_a_full_disk_stays_fenced(play, outside):
    play(full_disk.fence)
    assert outside.seen == []
