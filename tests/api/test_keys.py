from uuid import UUID

import pytest

from effectgate import Held, InvalidValue, Misuse, NoRun, Refused, Repeated, current_permit


def test_default_key_is_the_call_within_its_run(gate, shop, outside):
    for run in ("a", "a", "b"):
        with gate.run(run):
            shop.mail("ann")
            shop.mail("bob")
    assert outside.seen == ["mail ann", "mail bob"] * 2


def test_identical_call_in_one_step_raises_and_names_both_ways_out(gate, shop, outside):
    for _ in ("performed", "replayed"):
        with gate.run("r"):
            shop.mail("ann")
            for _ in range(2):
                with pytest.raises(Repeated, match=r"run\.step.*key="):
                    shop.mail("ann")
    assert outside.seen == ["mail ann"]


def test_steps_make_a_repeat_deliberate_and_replay_in_any_order(gate, shop, outside):
    for names in (["a", "b", 1], [1, "b", "a"]):
        with gate.run("r") as run:
            for name in names:
                with run.step(name):
                    shop.mail("ann")
    assert outside.seen == ["mail ann"] * 3


def test_nested_steps_differ_from_their_joined_names(gate, shop, outside):
    with gate.run("r") as run:
        for outer, inner in (("a", "b"), ("b", "a")):
            with run.step(outer), run.step(inner):
                shop.mail("ann")
        with run.step("a/b"):
            shop.mail("ann")
    assert outside.seen == ["mail ann"] * 3


def test_enclosing_effect_is_part_of_the_key(gate, shop, outside):
    @gate.effect
    def close_ticket(number):
        shop.mail("ann")

    with gate.run("r"):
        close_ticket(1)
        close_ticket(2)
    assert outside.seen == ["mail ann"] * 2


def test_business_key_runs_once_across_retries_steps_and_runs(gate, shop, outside):
    for name in ("a", "b"):
        with gate.run(name) as run:
            assert shop.charge("o-1") == shop.charge("o-1") == "charge o-1 5"
            with run.step("again"):
                shop.charge("o-1")
            with pytest.raises(Refused, match="different call"):
                shop.charge("o-1", 6)
    assert outside.seen == ["charge o-1 5"]


def test_business_key_belongs_to_its_tool(gate, shop, outside):
    @gate.effect(key=lambda order: order)
    def ship(order):
        outside.do("ship")

    with gate.run("r"):
        shop.charge("o-1")
        ship("o-1")
    assert outside.seen == ["charge o-1 5", "ship"]


def test_uuid_and_its_text_are_one_business_key(gate, shop, outside):
    with gate.run("r"):
        shop.charge(UUID(int=1))
        shop.charge(str(UUID(int=1)))
    assert len(outside.seen) == 1


def test_refused_business_key_is_free_to_another_run_that_needs_its_own_approval(gate, outside):
    @gate.effect(key=lambda order, **_: order)
    def refund(order, amount):
        outside.do("refund")

    def ask(run):
        with pytest.raises(Held) as held, gate.run(run):
            refund("o-1", 1)
        return held.value.hold

    first = ask("a")
    assert ask("b") == first
    gate.reject(first.id, by="dana")
    second = ask("b")
    assert (second.run, outside.seen) == ("b", [])
    gate.approve(second.id, by="dana")
    with gate.run("b"):
        refund("o-1", 1)
    with pytest.raises(Refused), gate.run("a"):
        refund("o-1", 1)
    assert outside.seen == ["refund"]


@pytest.mark.parametrize("order", [None, ""])
def test_empty_business_key_is_refused(gate, shop, outside, order):
    with pytest.raises(InvalidValue, match="names nothing"), gate.run("r"):
        shop.charge(order)
    assert outside.seen == []


def test_body_has_one_idempotency_key_for_all_its_permits(gate, outside):
    @gate.effect(kind="idempotent", key=lambda order: order)
    def put(order):
        raise ValueError(outside.do(current_permit().idempotency_key))

    for run, order in (("a", "o-1"), ("a", "o-1"), ("b", "o-1"), ("b", "o-2")):
        with pytest.raises(ValueError), gate.run(run):
            put(order)
    assert outside.seen[0] == outside.seen[1] == outside.seen[2] != outside.seen[3]


def test_call_outside_any_run_raises(gate, shop, outside):
    with gate.run("r"):
        pass
    with pytest.raises(NoRun, match=r"gate\.run"):
        shop.mail("ann")
    assert outside.seen == []


def test_two_functions_cannot_share_a_name_by_accident(gate):
    class Drafts:
        @gate.effect(ignore=["self"])
        def delete(self, id): ...

    with pytest.raises(Misuse, match=r"Customers\.delete needs a name=.*Drafts\.delete"):

        class Customers:
            @gate.effect(ignore=["self"])
            def delete(self, id): ...


def test_an_edit_cannot_move_an_effect_from_under_its_business_key(open_gate):
    gate, paid = open_gate('default = "ask"'), []

    @gate.effect(key=lambda order: order)
    def pay(order: str):
        paid.append(order)

    with pytest.raises(Held) as held, gate.run("first"):
        pay("o-1")
    gate.approve(held.value.hold.id, by="dana", args={"order": "o-2"})
    with pytest.raises(InvalidValue, match="changes its business key"), gate.run("first"):
        pay("o-1")
    assert paid == []
