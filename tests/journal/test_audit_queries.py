"""The sample queries of the manual, on a real export."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from api.support import ASK_REFUNDS
from effectgate import Conflict, Gate, Policy
from journal.test_evidence import audit

MANUAL = Path(__file__).parents[2] / "docs" / "audit.md"


def test_sample_queries_give_what_was_decided_and_what_ran(path, tmp_path):
    with Gate(path, policy=Policy.parse(ASK_REFUNDS)) as gate:

        def submit(amount):
            return gate.submit(f"r{amount}", "k", "refund", {"amount": amount})

        hold = submit(900).hold
        with pytest.raises(Conflict, match="denies"):
            gate.approve(hold.id, by="eli", args={"amount": 20000})
        gate.approve(hold.id, by="dana", args={"amount": 400})
        gate.pause(submit(900).permit)
        gate.finish(submit(900).permit)
        assert submit(900).kind == "replayed"
        for amount in 801, 802:
            gate.approve(submit(amount).hold.id, by="dana")
        gate.fail(submit(801).permit, "declined")
        gate.fail(late := submit(802).permit, TimeoutError())
        gate.resolve("r802", "k", happened=True, by="dana")
        gate.finish(late)
    audit("export", export := tmp_path / "export.sqlite", "--gate", path)
    audit("verify", export)
    decisions, total = re.search(r"```sql\n(.*?)\n```", MANUAL.read_text(), re.S)[1].splitlines()
    with closing(sqlite3.connect(export)) as db:
        assert [row[1:] for row in db.execute(decisions)] == [("dana", "refund", "approve")] * 3
        assert db.execute(total).fetchall() == [(400 + 802,)]
        released = db.execute("select value ->> 'amount' from records where verdict = 'released'")
        assert [amount for (amount,) in released] == [400, 400, 801, 802]
