import pytest

from effectgate import Conflict, Held, Refused


@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize("answer", ["approve", "reject"])
def test_decision_at_the_top_reaches_a_tool_inside_sub_agents(gate, shop, outside, depth, answer):
    @gate.effect
    def delegate(level):
        with gate.run(f"agent-{level}"):
            return shop.refund("o-1") if level == depth else delegate(level + 1)

    with pytest.raises(Held), gate.run("top"):
        delegate(1)
    [hold] = gate.pending("top")
    getattr(gate, answer)(hold.id, by="dana")
    if answer == "approve":
        with gate.run("top"):
            assert delegate(1) == "refund o-1 900"
    else:
        with pytest.raises(Refused), gate.run("top"):
            delegate(1)
    assert outside.seen == (["refund o-1 900"] if answer == "approve" else [])


def test_hold_in_a_child_stops_its_parent_and_siblings_only(gate, shop, outside):
    with gate.run("top"):
        with pytest.raises(Held), gate.run("a"):
            shop.refund("o-1")
        with pytest.raises(Held), gate.run("b"):
            shop.mail("sibling")
        with pytest.raises(Held):
            shop.mail("parent")
        with gate.run("detached", parent=None):
            shop.mail("detached")
    assert [len(gate.pending(run)) for run in ("top", "a", "b", "unknown")] == [1, 1, 0, 0]
    assert outside.seen == ["mail detached"]


def test_cancel_covers_descendants_old_and_new_but_not_the_parent(gate, shop, outside):
    with gate.run("top"), gate.run("middle"), gate.run("old"):
        gate.cancel("middle")
    for run, options in (("old", {}), ("new", {"parent": "middle"})):
        with pytest.raises(Refused), gate.run(run, **options):
            shop.mail(run)
    with gate.run("top"):
        shop.mail("top")
    assert outside.seen == ["mail top"]


def test_inner_attempt_is_fenced_with_the_outer(gate, shop, outside):
    with gate.run("top") as top, gate.run("child"):
        gate.end_attempt(top.attempt)
        with pytest.raises(Refused):
            shop.mail("ann")
    assert outside.seen == []


def test_run_cannot_change_its_parent(gate):
    with gate.run("a"), gate.run("child"):
        pass
    with pytest.raises(Conflict, match="parent"), gate.run("b"), gate.run("child"):
        pass
    assert gate.lookup_run("child").parent == "a"
