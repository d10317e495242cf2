"""The forks happen in a worker, so that a child never carries on as the test runner."""

from api import workers
from api.support import exit_code


def test_child_drops_the_run_and_uses_the_gate_afresh(open_gate, opener, outside, spawn):
    assert exit_code(spawn(workers.fork_inside_a_run, opener, outside)) == 0
    assert outside.seen == ["charge o-1 5", "child has no run", "mail child", "mail parent"]
    assert open_gate().verify().effects == 3


def test_child_that_closes_the_gate_leaves_its_parents_permit_alone(opener, outside, spawn):
    assert exit_code(spawn(workers.fork_with_a_permit_out, opener, outside)) == 0
    assert outside.seen == ["running"]


def test_child_forked_in_a_body_does_not_report_its_outcome(open_gate, opener, outside, spawn):
    assert exit_code(spawn(workers.fork_inside_a_body, opener, outside)) == 0
    assert outside.seen == ["child", "parent"]
    assert [effect.result for effect in open_gate().timeline("r").effects] == ["parent"]
