"""What the pages show and what their forms do, over real HTTP."""

import random
import re
from contextlib import suppress
from decimal import Decimal

import pytest

from effectgate import Held, Policy
from inbox.people import HOSTILE, UNSEEN, hold, words

ALLOW = Policy.parse('default = "allow"')
TWO_PEOPLE = Policy.parse('[[rule]]\ntool = "refund"\nthen = "ask"\napprovals = 2')


def released(gate):
    return gate.submit("r", "k", "refund", {"amount": 900}).permit


def test_a_decision_is_recorded_under_the_tokens_name(gate, dana):
    held = hold(gate)
    assert "is approved" in words(dana.fill_in(dana.open(held), "/approve", by="mallory"))
    assert gate.lookup_hold(held.id).by == "dana"
    assert released(gate).args == {"amount": 900}


def test_a_hold_shows_its_rule_its_expiry_and_its_siblings(gate, dana):
    rule = '[[rule]]\ntool = "refund"\nwhen.amount = { gt = 500 }\nthen = "ask"'
    gate.set_policy(Policy.parse(f'default = "allow"\n{rule}'))
    gate.submit_group("r", [("a", "refund", {"amount": 900}), ("b", "mail", {"to": "kim"})])
    gate.submit("r", "c", "close_ticket", {})
    [held] = gate.pending()
    listed = words(dana.get("/"))
    assert f"Asked by{held.reason} Expiresin 7 days" in listed
    assert "Waiting too mail, close_ticket" in listed
    assert '"kim"' in words(dana.open(held))


def test_an_outdated_hold_and_a_freeze_are_pointed_out(gate, dana):
    refund = gate.effect(name="refund")(lambda amount: None)
    gate.memory.put("order", 900)
    with suppress(Held), gate.run("r"), gate.memory.transaction() as txn:
        refund(txn.get("order"))
    assert "Outdated" not in words(dana.get("/"))
    gate.memory.put("order", 0)
    gate.freeze(by="ops")
    assert "Outdated, and will not run: order changed" in words(dana.get("/"))
    assert "frozen by ops" in words(dana.get("/"))


def test_the_pages_follow_holds_as_they_come_and_go(gate, dana):
    chance = random.Random(0)
    for turn in range(4):
        for number in range(12):
            hold(gate, f"r{turn}-{number}")
        for held in chance.sample(gate.pending(), 5):
            gate.reject(held.id, by="kim")
        pending = [each.id for each in gate.pending()]
        pages = [dana.get("/", params={"page": n + 1}).text for n in range(-(-len(pending) // 10))]
        assert re.findall(r"/hold\?id=([\w-]+)", "".join(pages)) == pending
    assert "Page 3 of 3" in words(dana.get("/?page=99"))
    assert dana.get("/?page=x").status_code == 400


def test_the_list_cuts_long_arguments_and_the_page_that_decides_does_not(gate, dana):
    held = hold(gate, a="x" * 5000 + "tail", **{f"n{n}": n for n in range(9)})
    listed = dana.get("/")
    assert "[CUT: 4,846 more characters]" in words(listed)
    assert "And 4 more arguments" in words(listed)
    assert "/approve" not in listed.text
    assert 'xtail" n00' in words(dana.open(held)) and "n88" in words(dana.open(held))


def test_an_edit_keeps_numbers_exact(gate, dana):
    big, fine = 2**80 + 1, Decimal("0.10000000000000000000001")
    args = {"amount": fine, "ids": [big]}
    held = hold(gate, **args)
    assert f"{fine} ids[ {big} ]" in words(dana.open(held))
    review = dana.review(held, f'{{"amount": {fine}1, "ids": [{big}]}}')
    assert f"<del>{fine}</del><ins>{fine}1</ins>" in review.text
    assert gate.pending() == [held]
    dana.fill_in(review, "/approve")
    permit = gate.submit("r", "k", "refund", args).permit
    assert permit.args == {"amount": Decimal(f"{fine}1"), "ids": [big]}


@pytest.mark.parametrize(
    ("draft", "cause"),
    [
        ("{", "not valid JSON"),
        ("[1]", "a JSON object"),
        ('{"amount": 1, "amount": 2}', "duplicate key"),
        ('{"amount": 900}', "changes nothing"),
        ('{"amount": "lots"}', "a whole number for 'amount'"),
        ('{"amont": 5}', "lacks ['amount']"),
    ],
)
def test_a_bad_edit_names_the_cause_and_keeps_the_draft(gate, dana, draft, cause):
    gate.tools.register({"refund": {"properties": {"amount": {"type": "integer"}}}})
    review = dana.review(hold(gate), draft)
    assert review.status_code == 400 and cause in words(review) and draft in words(review)


def test_an_edit_that_the_policy_denies_leaves_the_hold_pending(gate, dana):
    gate.set_policy(Policy.parse('[[rule]]\ntool="refund"\nwhen.amount={gt=1000}\nthen="deny"'))
    held = hold(gate)
    assert "policy denies" in words(dana.fill_in(dana.review(held, '{"amount": 2000}'), "/approve"))
    assert gate.pending() == [held]


def test_a_decision_is_bound_to_the_arguments_that_were_on_screen(gate, dana, log_in):
    gate.set_policy(TWO_PEOPLE)
    held, kim = hold(gate), log_in("kim")
    before = dana.open(held)
    assert "needs more" in words(kim.fill_in(kim.review(held, '{"amount": 9000}'), "/approve"))
    for action in "/approve", "/reject":
        assert dana.fill_in(before, action, reason="").status_code == 409
    assert released(gate) is None
    after = dana.open(held)
    assert "<del>900</del><ins>9000</ins>" in after.text and "1 of 2: kim" in words(after)
    dana.fill_in(after, "/approve")
    assert released(gate).args == {"amount": 9000}


def test_a_second_and_contrary_decision_is_refused(gate, dana):
    held = hold(gate)
    page = dana.open(held)
    gate.reject(held.id, by="kim")
    assert "already rejected by 'kim'" in words(dana.fill_in(page, "/approve"))
    assert "/approve" not in dana.open(held).text


def test_a_secret_argument_stays_off_the_page_and_survives_an_edit(gate, dana):
    gate.set_policy(Policy.parse('[tools]\nrefund = { secret = ["card"] }'))
    args = {"amount": 900, "card": "4242-4242-4242"}
    held = hold(gate, **args)
    review = dana.review(held, held.args_json.decode().replace(":900", ":5"))
    assert args["card"] not in dana.get("/").text + dana.open(held).text + review.text
    dana.fill_in(review, "/approve")
    assert gate.submit("r", "k", "refund", args).permit.args == args | {"amount": 5}


def doubt(gate):
    with suppress(TimeoutError), gate.run(HOSTILE):

        @gate.effect(name="pay")
        def pay(to):
            raise TimeoutError(HOSTILE)

        pay(HOSTILE)
    [effect] = gate.doubts()
    return {"run": effect.run, "key": effect.key}


def test_a_doubt_is_resolved_once_for_each_time_that_it_was_seen(gate, dana):
    gate.set_policy(ALLOW)
    name = doubt(gate)
    assert "1 effect in doubt" in words(dana.get("/doubts"))
    first = dana.get("/doubt", params=name)
    assert "<img" not in first.text and not set(UNSEEN) & set(first.text)
    dana.fill_in(first, "/resolve", outcome="did not happen")
    assert doubt(gate) == name
    assert dana.fill_in(first, "/resolve", outcome="did not happen").status_code == 409
    dana.fill_in(
        dana.get("/doubt", params=name), "/resolve", outcome="happened", result='{"id": 7}'
    )
    assert gate.lookup(**name).result == {"id": 7}


def test_a_possible_repeat_is_answered_with_the_earlier_result(gate, dana):
    gate.set_policy(ALLOW)
    crashed = gate.open_attempt("r")
    gate.finish(gate.submit("r", "first", "refund", {"amount": 900}, attempt=crashed).permit, 7)
    gate.end_attempt(crashed, clean=False)
    page = dana.open(hold(gate))
    assert "key first of run r" in words(page)
    dana.fill_in(page, "/reuse")
    assert gate.submit("r", "k", "refund", {"amount": 900}).result == 7


def test_a_run_is_cancelled_from_its_timeline(gate, dana):
    hold(gate, HOSTILE)
    page = dana.fill_in(dana.get("/run", params={"id": HOSTILE}), "/cancel")
    assert "run cancelled by dana" in words(page) and "amount = 900" in words(page)
    assert gate.lookup_run(HOSTILE).cancelled and gate.pending() == []
    assert dana.get("/run?id=typo").status_code == 404


def test_live_claims_and_applied_changes_are_listed(gate, dana):
    gate.set_policy(ALLOW)
    for name in "first", "second":
        operations = [{"path": "<img>.py"}]
        gate.claims.admit({"id": name, "owner": HOSTILE, "base": "b", "operations": operations})
    harness = gate.harness("support", initial={"config/greeting": "hello"})
    with gate.run("r"):
        harness.apply(
            harness.propose([{"op": "set", "address": "config/greeting", "value": HOSTILE}])
        )
    claims, changes = dana.get("/claims"), dana.get("/changes")
    assert re.search("2 live claims.*admitted.*<img>.py.*queued", words(claims))
    assert re.search('1 change support applied config/greeting.*"hello".*gpj.exe', words(changes))
    for page in claims, changes:
        assert "<img" not in page.text and not set(UNSEEN) & set(page.text)
