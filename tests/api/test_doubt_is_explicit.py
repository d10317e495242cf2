import signal

import pytest

from api import workers
from api.support import eventually, exit_code, perform
from effectgate import Conflict, InDoubt, NotFound, Refused


def wrapped_timeout():
    error = RuntimeError("the request failed")
    error.__cause__ = TimeoutError()
    return error


@pytest.mark.parametrize("kind", ["once", "idempotent"])
@pytest.mark.parametrize(
    "error",
    [
        TimeoutError(),
        ConnectionResetError(),
        KeyboardInterrupt(),
        wrapped_timeout(),
        ExceptionGroup("several", [ValueError(), TimeoutError()]),
    ],
    ids=lambda error: type(error).__name__,
)
def test_body_that_is_cut_off_is_not_run_again(gate, outside, kind, error):
    @gate.effect(kind=kind)
    def pay():
        outside.do("pay")
        raise error

    for raised in (type(error), InDoubt):
        with pytest.raises(raised), gate.run("r"):
            pay()
    assert [effect.tool for effect in gate.doubts()] == ["pay"]
    assert outside.seen == ["pay"]


@pytest.mark.parametrize(("own_timeout", "state"), [(False, "failed"), (True, "in_doubt")])
def test_only_the_bodys_own_timeout_causes_doubt(gate, own_timeout, state):
    @gate.effect
    def fallback():
        try:
            if own_timeout:
                raise TimeoutError
        finally:
            raise ValueError("declined")

    with gate.run("r"):
        try:
            raise TimeoutError
        except TimeoutError:
            with pytest.raises(ValueError, match="declined"):
                fallback()
    assert [effect.state for effect in gate.timeline("r").effects] == [state]


def test_worker_killed_after_its_write_leaves_a_doubt_until_resolved(
    gate, opener, shop, outside, spawn
):
    assert exit_code(spawn(workers.charge_then_die, opener, outside)) == -signal.SIGKILL
    for run in ("r", "r", "retry"):
        with pytest.raises(InDoubt, match="lease lapsed") as doubt, gate.run(run):
            shop.charge("o-1")
    with pytest.raises(Refused) as refused, gate.run("r"):
        shop.charge("o-1", 6)
    assert refused.value.reason == "mismatch"
    effect = doubt.value.effect
    assert gate.doubts() == [effect]
    gate.resolve(effect.run, effect.key, happened=True, by="dana", result="receipt")
    with gate.run("r"):
        assert shop.charge("o-1") == "receipt"
    assert (gate.doubts(), outside.seen) == ([], ["charge o-1 5"])


def test_did_not_happen_gives_one_more_permit(gate, outside):
    gate.fail(gate.submit("r", "k", "mail", {}).permit, TimeoutError())
    gate.resolve("r", "k", happened=False, by="dana")
    assert [perform(gate, outside, "r", "k").kind for _ in range(2)] == ["released", "replayed"]
    assert outside.seen == ["k"]


def test_late_finish_resolves_the_doubt(gate, open_gate):
    worker = open_gate()
    permit = worker.submit("r", "k", "mail", {}).permit
    worker.close()
    assert gate.submit("r", "k", "mail", {}).kind == "in_doubt"
    assert gate.finish(permit, "late")
    assert gate.submit("r", "k", "mail", {}).result == "late"


def test_late_finish_corrects_a_mistaken_did_not_happen(gate):
    permit = gate.submit("r", "k", "mail", {}).permit
    gate.fail(permit, TimeoutError())
    gate.resolve("r", "k", happened=False, by="dana")
    assert gate.finish(permit, "it did")
    assert gate.submit("r", "k", "mail", {}).result == "it did"


def test_only_a_doubt_can_be_resolved(gate):
    with pytest.raises(NotFound):
        gate.resolve("r", "k", happened=False, by="dana")
    permit = gate.submit("r", "k", "mail", {}).permit
    with pytest.raises(Conflict, match="running"):
        gate.resolve("r", "k", happened=False, by="dana")
    gate.fail(permit, TimeoutError())
    for _ in range(2):
        assert gate.resolve("r", "k", happened=True, by="dana", result=1).result == 1
    with pytest.raises(Conflict, match="done"):
        gate.resolve("r", "k", happened=False, by="eli")


def test_read_that_is_cut_off_causes_no_doubt(gate):
    gate.fail(gate.submit("r", "k", "get_order", {}).permit, TimeoutError())
    assert gate.doubts() == []
    assert gate.submit("r", "k", "get_order", {}).kind == "released"


def test_gate_carries_on_after_its_process_was_suspended(gate, opener, outside, spawn):
    worker = spawn(workers.sleep_through_the_lease, opener, outside)
    eventually(gate.doubts)
    workers.resume(worker)
    assert exit_code(worker) == 0
    assert (gate.doubts(), outside.seen) == ([], ["before", "after"])
