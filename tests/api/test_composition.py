"""Effects, memory, claims and changes at once: examples/composition.py, and where they meet."""

import runpy
import subprocess
from pathlib import Path

import pytest

from api.support import ASK_REFUNDS, Shop
from effectgate import Blocked, Held, Refused

EXAMPLE = Path(__file__).parents[2] / "examples" / "composition.py"


def test_only_approved_fresh_claimed_and_uncancelled_work_gets_out(open_gate, tmp_path, capsys):
    def git(*words):
        return subprocess.check_output(["git", "-C", tmp_path / "repo", *words], text=True)

    runpy.run_path(str(EXAMPLE))["main"](open_gate(), tmp_path)

    assert [line for line in capsys.readouterr().out.splitlines() if "approved" in line] == [
        "Price of 10, approved: refused, stale",
        "Price of 12, approved: done",
        "Lesson, approved: done",
        "Flyer, approved: refused, revoked",
        "Poster, approved: refused, cancelled",
        "Boast, approved: refused, cancelled",
    ]
    assert {box.name: box.read_text() for box in (tmp_path / "outbox").iterdir()} == {"kim": "12\n"}
    assert git("log", "--format=%s", "main").splitlines() == ["Put 12 in price.txt", "Start"]
    assert git("ls-tree", "--name-only", "main") == "price.txt\n"
    assert (tmp_path / "repo/price.txt").read_text() == "12\n"
    assert (tmp_path / "agent/prompt.md").read_text() == "Be brief. Prices change."
    # Both had begun, so it is the gate that kept their work from the branch.
    assert (tmp_path / "flyer/flyer.txt").exists() and (tmp_path / "poster/poster.txt").exists()

    later = open_gate()
    assert later.memory.scan() == {"price": 12, "published/price.txt": 12}
    assert [each.spent for each in later.spending("launch")] == [1]
    assert later.pending() == [] and later.doubts() == []
    assert later.verify().effects == 11


def ask_refund(gate, shop):
    with gate.run("payer", parent="team"), gate.memory.transaction() as txn:
        shop.refund("o-1", txn.get("total"))


def mail(gate, shop, to):
    with gate.run("bystander", parent="team"):
        shop.mail(to)


def test_an_approved_call_that_went_stale_keeps_nobody_waiting(open_gate, outside):
    gate = open_gate(ASK_REFUNDS, patience=0.05)
    shop = Shop(gate, outside)
    gate.memory.put("total", 10)
    with pytest.raises(Held) as held:
        ask_refund(gate, shop)
    with pytest.raises(Held):
        mail(gate, shop, "kim")
    gate.approve(held.value.hold.id, by="dana")
    with pytest.raises(Blocked):
        mail(gate, shop, "kim")

    gate.memory.put("total", 12)  # the payer will come back with other arguments, if at all
    with pytest.raises(Refused) as refusal:
        mail(gate, shop, "kim")
    assert refusal.value.reason == "group"
    mail(gate, shop, "lee")
    assert outside.seen == ["mail lee"]
    gate.verify()


def test_an_approval_outlasts_its_claim_and_keeps_its_place(open_gate, outside):
    gate = open_gate(ASK_REFUNDS, patience=0.05)
    shop = Shop(gate, outside)
    wanted = {"id": "a", "owner": "payer", "base": "0", "operations": [{"path": "ledger"}]}

    def refund(intent):
        with gate.run("payer", parent="team"), gate.claims.require(intent, "ledger"):
            shop.refund("o-1")

    first = gate.claims.admit(wanted).intent
    with pytest.raises(Held) as held:
        refund(first)
    with pytest.raises(Held):
        mail(gate, shop, "kim")
    gate.approve(held.value.hold.id, by="dana")
    gate.claims.release(first)
    with pytest.raises(Refused) as refusal:
        refund(first)
    assert refusal.value.reason == "revoked"
    with pytest.raises(Blocked):
        mail(gate, shop, "kim")

    refund(gate.claims.admit(wanted).intent)
    mail(gate, shop, "kim")
    assert outside.seen == ["refund o-1 900", "mail kim"]
