from decimal import Decimal

import pytest

from effectgate import Held, Refused
from effectgate.values import MAX_BYTES

ARGS = {
    "amount": 900,
    "id": "o-1",
    "notify": True,
    "note": None,
    "address": {"zip": "94110", "x.y": "a"},
    "items": [{"qty": 1}],
    "rate": Decimal("0.12345678901234567890123"),
}


def test_the_edited_call_is_what_runs(desk):
    sent = []

    @desk.gate.effect
    def refund(order: str, amount: Decimal):
        sent.append((order, amount))

    with pytest.raises(Held) as held, desk.gate.run("r"):
        refund("o-1", Decimal(900))
    output = desk.ok("approve", held.value.hold.id, "--set", "amount=19.99", "--set", "order=007")
    with desk.gate.run("r"):
        refund("o-1", Decimal(900))
    assert sent == [("007", Decimal("19.99"))]
    assert "approved by dana" in output
    assert output.splitlines()[1:] == ["  amount: 900 -> 19.99", '  order: "o-1" -> "007"']


def test_a_rejected_call_does_not_run_and_the_agent_hears_why(desk):
    sent = []

    @desk.gate.effect
    def mail(to: str):
        sent.append(to)

    with pytest.raises(Held) as held, desk.gate.run("r"):
        mail("a@example.com")
    desk.ok("reject", held.value.hold.id, "--reason", "wrong address", "--by", "lee")
    with pytest.raises(Refused, match="by lee: 'wrong address'"), desk.gate.run("r"):
        mail("a@example.com")
    assert sent == []


@pytest.mark.parametrize(
    ("setting", "change", "printed"),
    [
        ("id=123", {"id": "123"}, 'id: "o-1" -> "123"'),
        ("id=a=b", {"id": "a=b"}, 'id: "o-1" -> "a=b"'),
        ("id=", {"id": ""}, 'id: "o-1" -> ""'),
        ("id:=123", {"id": 123}, 'id: "o-1" -> 123'),
        ("notify=false", {"notify": False}, "notify: true -> false"),
        ("notify:=1", {"notify": 1}, "notify: true -> 1"),
        ('note:="hi"', {"note": "hi"}, 'note: null -> "hi"'),
        ("extra:=null", {"extra": None}, "extra: (absent) -> null"),
        ("items[0].qty=2", {"items": [{"qty": 2}]}, "items[0].qty: 1 -> 2"),
        ("items.0.qty=2", {"items": [{"qty": 2}]}, "items[0].qty: 1 -> 2"),
        ("items=[]", {"items": []}, 'items: [{"qty":1}] -> []'),
        ("address.zip=01234", {"address": {"zip": "01234", "x.y": "a"}}, '"94110" -> "01234"'),
        ('address."x.y"=b', {"address": {"zip": "94110", "x.y": "b"}}, '"x.y": "a" -> "b"'),
        ("amount=900.00", {}, "The edit changes nothing."),
    ],
)
def test_set_changes_one_value_and_no_other(desk, setting, change, printed):
    [_, line] = desk.ok("approve", desk.hold(ARGS), "--set", setting).splitlines()
    assert line.endswith(printed)
    assert desk.gate.submit("r", "k", "refund", ARGS).permit.args == ARGS | change


@pytest.mark.parametrize(
    ("option", "given", "message"),
    [
        ("--set", "amuont=5", "Did you mean 'amount'?"),
        ("--set", "zzz=5", "zzz:=JSON"),
        ("--set", "amount=0123", "expected a number"),
        ("--set", "amount=true", "expected a number, not true or false"),
        ("--set", "amount=NaN", "NaN"),
        ("--set", "note=5", "type is unknown"),
        ("--set", "id:=abc", "not valid JSON"),
        ("--set", "items[1].qty=2", "the list has 1 item"),
        ("--set", "items.-1:=2", "no item '-1'"),
        ("--set", "address[0]:=2", "not a list"),
        ("--set", "amount.cents:=2", "neither an object nor a list"),
        ("--set", "amount", "name=value"),
        ("--set", "id=\udcff", "surrogate"),
        ("--args", "null", "a JSON object"),
        ("--args", "", "not valid JSON"),
        ("--args", '{"amount": 5}', "lacks"),
        ("--args", '{"amount": 5, "amount": 6}', "duplicate key"),
        ("--args", "@no-such-file.json", "no-such-file.json"),
    ],
)
def test_a_bad_edit_approves_nothing(desk, option, given, message):
    hold_id = desk.hold(ARGS)
    assert message in desk.error("approve", hold_id, option, given)
    assert desk.gate.lookup_hold(hold_id).state == "pending"


def test_args_come_from_the_line_a_file_or_stdin(desk, tmp_path):
    (tmp_path / "edit.json").write_text('{"n": 2}')
    for n, source in enumerate(['{"n": 1}', f"@{tmp_path}/edit.json", "-"], 1):
        desk.ok("approve", desk.hold({"n": 0}, run=f"r{n}"), "--args", source, input='{"n": 3}')
        assert desk.gate.submit(f"r{n}", "k", "refund", {"n": 0}).permit.args == {"n": n}


def test_oversized_input_is_refused(desk):
    padded = '{"n": 1}' + " " * MAX_BYTES
    assert "16 MiB" in desk.error("approve", desk.hold({"n": 0}), "--args", "-", input=padded)


def test_an_edit_cannot_get_past_a_deny_rule(desk):
    hold_id = desk.hold({"amount": 5}, tool="wire")
    assert "still pending" in desk.error("approve", hold_id, "--set", "amount=5000")
    assert "edit, not applied, amount: 5 -> 5000" in desk.ok("show", "r")


def test_an_edit_is_one_change_to_one_hold(desk):
    first, second = desk.hold({"n": 1}, run="a"), desk.hold({"n": 1}, run="b")
    desk.error("approve", first, second, "--set", "n=2", status=2)
    desk.error("approve", first, "--set", "n=2", "--args", '{"n": 3}', status=2)
    desk.error("approve", first, "--set", "n=2", "--use-earlier-result", status=2)
    assert len(desk.gate.pending()) == 2


def test_one_mistyped_id_decides_nothing(desk):
    assert "no hold 'h9-00000000'" in desk.error("approve", desk.hold({}), "h9-00000000")
    assert len(desk.gate.pending()) == 1


def test_decisions_made_before_a_conflict_are_reported(desk):
    first, second, third = (desk.hold({}, run=run) for run in "abc")
    desk.ok("reject", second)
    result = desk.invoke("approve", first, second, third)
    assert result.exit_code == 1
    assert result.stdout == f"{first} approved by dana: refund in run a\n"
    assert "already rejected" in result.stderr
    assert [hold.id for hold in desk.gate.pending()] == [third]


def test_a_whole_group_can_be_rejected_at_once(desk):
    desk.gate.submit_group("r", [("a", "mail", {"n": 1}), ("b", "mail", {"n": 2})])
    decided = desk.json("reject", *(hold.id for hold in desk.gate.pending()))
    assert [hold["state"] for hold in decided] == ["rejected", "rejected"]


def test_a_twin_can_be_answered_with_the_earlier_result(desk):
    desk.doubt()
    twin = desk.hold({"amount": 5}, key="again", tool="charge")
    assert "--use-earlier-result" in desk.ok("pending")
    assert "no result yet" in desk.error("approve", twin, "--use-earlier-result")
    desk.ok("resolve", "r", "k", "--happened", "--result", '{"id": "ch_1"}')
    desk.ok("approve", twin, "--use-earlier-result")
    assert desk.gate.submit("r", "again", "charge", {"amount": 5}).result == {"id": "ch_1"}


def test_an_effect_that_did_not_happen_may_run_again(desk):
    desk.doubt()
    desk.error("resolve", "r", "k", status=2)
    desk.error("resolve", "r", "k", "--happened", "--did-not-happen", status=2)
    desk.error("resolve", "r", "k", "--did-not-happen", "--result", "null", status=2)
    assert [effect["key"] for effect in desk.json("doubts")] == ["k"]
    assert desk.json("resolve", "r", "k", "--did-not-happen")["state"] == "not_performed"
    assert desk.gate.submit("r", "k", "charge", {"amount": 5}).permit.number == 2


def test_withdraw_takes_back_an_approval_but_not_a_permit(desk):
    desk.ok("approve", desk.hold({}))
    assert desk.ok("withdraw", "r", "k") == desk.ok("withdraw", "r", "k")
    assert desk.gate.submit("r", "k", "refund", {}).reason == "withdrawn"
    desk.gate.submit("r", "out", "charge", {})
    assert "it is running" in desk.error("withdraw", "r", "out")
    assert "no effect" in desk.error("withdraw", "r", "typo")
    assert "typo" not in desk.ok("show", "r")


def test_cancel_fences_the_run_and_lists_what_still_runs(desk):
    desk.gate.submit("r", "out", "charge", {})
    assert "charge in run r, key out: running" in desk.ok("cancel", "r")
    cancelled = desk.json("cancel", "r")
    assert [effect["key"] for effect in cancelled["running"]] == ["out"]
    assert cancelled["run"] == desk.json("show", "r")["run"]
    assert desk.gate.submit("r", "next", "charge", {"n": 2}).reason == "cancelled"


def test_an_unknown_run_is_cancelled_only_on_purpose(desk):
    assert "--in-advance" in desk.error("cancel", "later")
    assert desk.gate.lookup_run("later") is None
    desk.ok("cancel", "later", "--in-advance")
    assert desk.gate.submit("later", "k", "charge", {}).reason == "cancelled"
