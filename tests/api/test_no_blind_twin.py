import pytest

from api.support import perform
from effectgate import Conflict, Held


@pytest.fixture
def crashed(gate, outside):
    """A mail went out under the key "first", and its attempt then ended badly."""
    attempt = gate.open_attempt("r")
    perform(gate, outside, "r", "first", attempt=attempt)
    gate.end_attempt(attempt, clean=False)


@pytest.mark.parametrize(
    ("answer", "kind", "seen"),
    [
        ("approve", "released", ["first", "second"]),
        ("reject", "refused", ["first"]),
        ("reuse", "replayed", ["first"]),
    ],
)
def test_same_call_under_a_new_key_is_put_to_a_person(gate, outside, crashed, answer, kind, seen):
    verdict = perform(gate, outside, "r", "second")
    assert (verdict.kind, verdict.reason, verdict.hold.twin_of) == ("held", "twin", ("r", "first"))
    getattr(gate, answer)(verdict.hold.id, by="dana")
    verdict = perform(gate, outside, "r", "second")
    assert (verdict.kind, outside.seen) == (kind, seen)
    assert verdict.result == ("first" if answer == "reuse" else None)


def test_twin_is_found_across_the_run_tree(gate, outside, crashed):
    child = gate.open_attempt("child", parent="r")
    assert perform(gate, outside, "child", "second", attempt=child).reason == "twin"


@pytest.mark.parametrize(
    ("run", "options"),
    [
        ("r", {"seen": ["first"]}),
        ("r", {"args": {"to": "bob"}}),
        ("r", {"kind": "idempotent"}),
        ("other", {}),
    ],
    ids=["saw the result", "other arguments", "idempotent", "other run"],
)
def test_call_that_is_no_blind_repeat_runs(gate, outside, crashed, run, options):
    perform(gate, outside, run, "second", **options)
    assert outside.seen == ["first", "second"]


def test_replay_counts_as_seeing_the_result(gate, outside, crashed):
    for key in ("first", "second"):
        perform(gate, outside, "r", key)
    assert outside.seen == ["first", "second"]


def test_repeat_after_a_clean_attempt_runs(gate, shop, outside):
    for request in ("monday", "tuesday"):
        with gate.run("r") as run, run.step(request):
            shop.mail("ann")
    assert outside.seen == ["mail ann"] * 2


def test_repeat_after_a_block_that_raised_is_held(gate, shop, outside):
    with pytest.raises(KeyError), gate.run("r") as run, run.step("turn-1"):
        raise KeyError(shop.mail("ann"))
    with pytest.raises(Held, match="repeat"), gate.run("r") as run, run.step("turn-2"):
        shop.mail("ann")
    assert outside.seen == ["mail ann"]


def test_twin_of_a_doubt_is_held_whatever_the_caller_claims(gate, outside):
    gate.fail(gate.submit("r", "first", "mail", {}).permit, TimeoutError())
    hold = perform(gate, outside, "r", "second", seen=["first"]).hold
    with pytest.raises(Conflict, match="no result yet"):
        gate.reuse(hold.id, by="dana")
    gate.resolve("r", "first", happened=True, by="dana", result="found it")
    gate.reuse(hold.id, by="dana")
    assert perform(gate, outside, "r", "second").result == "found it"
    assert outside.seen == []


def test_twin_of_a_call_that_another_attempt_is_running_is_held(gate, open_gate, outside):
    gate.submit("r", "first", "mail", {})
    assert perform(open_gate(), outside, "r", "second").reason == "twin"
    assert outside.seen == []
