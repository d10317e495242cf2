import json
from decimal import Decimal

import pytest

from effectgate import Gate
from journal.support import sql

UNSEEN = "\x1b[2J\r\n\x00\x7f\x9b\u202e\u2066\u200b\u2028\u00a0\u3164\ufe0f\U000e0041"


def test_pending_shows_holds_and_doubts_of_the_chosen_run(desk):
    desk.doubt(run="a")
    hold_id = desk.hold({"id": "123", "n": 123}, run="b")
    output = desk.ok("pending")
    assert f'{hold_id}  refund in run b\n    id = "123"\n    n = 123\n  reason:' in output
    assert f"expires: {desk.gate.lookup_hold(hold_id).expires:%Y-%m-%d %H:%M:%S} UTC" in output
    assert "effectgate resolve a k" in output
    assert "resolve" not in desk.ok("pending", "--run", "b")
    assert [hold["id"] for hold in desk.json("pending")] == [hold_id]
    assert desk.json("pending", "--run", "a") == desk.json("doubts", "--run", "b") == []


@pytest.mark.parametrize("words", [("pending", "--run"), ("doubts", "--run"), ("show",)])
def test_a_mistyped_run_is_an_error(desk, words):
    assert "no run 'typo'" in desk.error(*words, "typo")


def test_numbers_stay_exact(desk):
    args = {"big": 10**40 + 1, "money": Decimal("12345678901234567890.01")}
    hold_id = desk.hold(args)
    assert desk.json("pending")[0]["args"] == args
    assert "money = 12345678901234567890.01" in desk.ok("pending")
    [hold] = desk.json("approve", hold_id, "--set", "big=0.10000000000000000001")
    assert hold["edited_args"] == args | {"big": Decimal("0.10000000000000000001")}


def test_unseen_characters_are_shown_wherever_they_are(desk):
    desk.doubt(run=UNSEEN, key=f"d{UNSEEN}")
    hold_id = desk.hold({UNSEEN: UNSEEN, "name": "Zoë"}, run=UNSEEN, key=UNSEEN, tool=UNSEEN)
    assert desk.json("pending")[0]["args"][UNSEEN] == UNSEEN
    outputs = [
        desk.ok("pending"),
        desk.ok("pending", "--json"),
        desk.ok("reject", hold_id, "--by", UNSEEN, "--reason", UNSEEN),
        desk.ok("show", UNSEEN),
        desk.error("pending", "--gate", UNSEEN.replace("\0", "")),
    ]
    for output in outputs:
        assert all(" " <= each <= "~" or each in "\në" for each in output)
        assert "\\u202e" in output
        assert not any(line.startswith("\\u0000") for line in output.splitlines())
    assert '"Zoë"' in outputs[0]
    assert "gate.resolve from Python" in outputs[0]


def test_a_cut_value_says_so_and_hides_no_other_argument(desk):
    body = "x" * 5000 + "THE END"
    desk.hold({"body": body, "to": "a@example.com"})
    for words in (["pending"], ["show", "r"]):
        output = desk.ok(*words)
        assert "[CUT: 3,009 more characters; --full shows all]" in output
        assert 'to = "a@example.com"' in output
        assert body in desk.ok(*words, "--full")
    assert desk.json("pending")[0]["args"]["body"] == body


def test_show_tells_the_story_in_order(desk):
    hold_id = desk.hold({"amount": 900})
    desk.ok("approve", hold_id, "--set", "amount=500")
    desk.gate.finish(desk.gate.submit("r", "k", "refund", {"amount": 900}).permit, {"id": "re_1"})
    desk.gate.end_attempt(desk.gate.open_attempt("sub", parent="r"))
    desk.doubt(run="sub", key="c")
    desk.ok("resolve", "sub", "c", "--happened")
    desk.ok("cancel", "r")
    rest = desk.ok("show", "r")
    for words in [
        "Run r, cancelled.",
        f"refund, key k: held (policy), hold {hold_id}",
        "amount = 900",
        "approved by dana",
        "edit amount: 900 -> 500",
        "released",
        'result: {"id":"re_1"}',
        "[sub] attempt ended cleanly",
        'error: "TimeoutError: no reply"',
        'resolved as "happened" by dana',
        "run cancelled by dana",
        "refund in run r, key k: done\n    amount = 500",
    ]:
        assert words in rest
        rest = rest.partition(words)[2]
    effect = desk.json("show", "r")["effects"][0]
    assert (effect["proposed_args"], effect["args"]) == ({"amount": 900}, {"amount": 500})


def test_verify_prints_the_head_and_leaves_it_alone(desk):
    desk.hold({})
    head = desk.gate.verify().head
    assert f"head: {head}" in desk.ok("audit", "verify")
    assert desk.json("audit", "verify")["head"] == head


@pytest.mark.parametrize(
    "change", ["time = time + 1", "vals = cast(replace(vals, '900', '100') as blob)"]
)
def test_verify_names_the_first_bad_record(desk, change):
    desk.gate.submit("r", "first", "charge", {})
    first_bad = desk.gate.verify().records
    desk.hold({"amount": 900}, run="a")
    desk.hold({"amount": 900}, run="b")
    sql(desk.path, f"update journal set {change} where id >= ?", first_bad)
    error = json.loads(desk.error("audit", "verify", "--json"))
    assert error["error"] == "JournalDamaged"
    assert f"record {first_bad} " in error["message"]


def test_namespaces_are_apart_and_never_created(desk):
    assert "no namespace 'eu'" in desk.error("pending", "--namespace", "eu")
    with Gate(desk.path, namespace="eu") as other:
        other.submit("r", "k", "mail", {})
    assert (len(desk.json("pending", "--namespace", "eu")), desk.json("pending")) == (1, [])
