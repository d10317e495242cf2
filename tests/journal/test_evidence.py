"""Signed heads, exports and erasure, through the command line."""

import base64
import csv
import itertools
import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from click.testing import CliRunner

from api.support import LONG
from effectgate import Failed, Gate, Policy, ResultNotStored
from effectgate.cli import main
from effectgate.core.table import Code
from effectgate.engine import transcript
from effectgate.journal import records
from journal.support import sql, write_story
from journal.test_verify import recompute_chain, replace

HOSTILE = "=cmd|' /C calc'!A0\r\n\x1b[2J\u202e\0"
FORMATS = ["jsonl", "csv", "sqlite"]


def run(*words, status=0):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def audit(*words, status=0):
    return run("audit", *words, status=status)


def erase(path, *words):
    return json.loads(audit("erase", "--gate", path, "--before", "0s", "--json", *words))


@pytest.fixture
def story(path, outside):
    with Gate(path, lease=100 * LONG) as gate:
        write_story(gate, outside)
        gate.memory.put("cell", "live value")
        for verdict in gate.submit_many(
            HOSTILE, [(k, "mail", {"n": k}) for k in ("-1", "@2", "3")]
        ):
            gate.finish(verdict.permit, -7)
    return path


@pytest.fixture
def signed(story, tmp_path):
    """The options that check against a head of the whole story."""
    key, head = tmp_path / "key", tmp_path / "head.json"
    audit("keygen", key)
    head.write_text(audit("sign", "--gate", story, "--key", key))
    return "--head", head, "--key", f"{key}.pub"


def test_key_is_private_and_never_overwritten(tmp_path):
    key = tmp_path / "key"
    audit("keygen", key)
    before = key.read_bytes()
    assert "exists" in audit("keygen", key, status=1)
    assert (key.read_bytes(), key.stat().st_mode & 0o777) == (before, 0o600)


def test_journal_that_has_only_grown_passes_its_head(story, signed):
    with Gate(story) as gate:
        gate.submit("later", "k", "mail", {})
    report = json.loads(audit("verify", "--gate", story, *signed, "--json"))
    assert report["records"] > report["signed_records"] > 0


def test_truncation_is_caught_by_a_head(story, signed):
    sql(story, "delete from journal where id >= 9")
    story.with_name("gate.db-highwater").unlink(missing_ok=True)
    audit("verify", "--gate", story)
    assert "record 9 is missing" in audit("verify", "--gate", story, *signed, status=1)


def test_rewritten_chain_is_caught_by_a_head(story, signed):
    replace(story, "commands", b"dana", b"erin")
    recompute_chain(story)
    audit("verify", "--gate", story)
    assert "was rewritten" in audit("verify", "--gate", story, *signed, status=1)


def test_changed_head_and_another_key_are_refused(story, signed, tmp_path):
    audit("keygen", tmp_path / "other")
    words = "verify", "--gate", story, *signed[:3]
    assert "not signed with" in audit(*words, tmp_path / "other.pub", status=1)
    assert "not an Ed25519 public key" in audit(*words, tmp_path / "key", status=1)
    signed[1].write_text(json.dumps(json.loads(signed[1].read_text()) | {"records": 3}))
    assert "was changed" in audit(*words, signed[3], status=1)
    audit(*words[:-1], status=2)


def test_inserted_record_is_named(story):
    sql(story, "update journal set id = -id - 1 where id >= 5")
    sql(story, "update journal set id = -id where id < 0")
    sql(
        story,
        "insert into journal select 5, time, hash, commands, verdicts, vals from journal"
        " where id = 4",
    )
    assert "record 5 does not match" in audit("verify", "--gate", story, status=1)


def row_with(path, value):
    [row] = sql(path, "select id, commands from journal where instr(vals, ?)", value)
    return row


def test_the_first_of_two_bad_records_is_named(story):
    first, _ = row_with(story, b'"bob"')
    replace(story, "vals", b'"bob"', b'"eve"')
    sql(story, "delete from journal where id = ?", first + 2)
    assert f"record {first} has a value" in audit("verify", "--gate", story, status=1)


def test_wrong_verdict_in_the_middle_of_a_row_is_named(story):
    [(first, verdicts)] = sql(story, "select id, verdicts from journal where length(verdicts) = 30")
    forged = verdicts[:10] + bytes([Code.REFUSED]) + verdicts[11:]
    sql(story, "update journal set verdicts = ? where id = ?", forged, first)
    recompute_chain(story)
    assert f"record {first + 1} has a verdict" in audit("verify", "--gate", story, status=1)


def test_plain_submit_that_the_policy_denies_is_named(story):
    row, packed = row_with(story, b'"bob"')
    submit, args = records.unpack_command(records.split(packed)[0]), b'{"amount":20000}'
    forged = submit._replace(tool="refund", call=records.call_digest("refund", args))
    changed = records.pack([records.tagged(forged)]), records.pack([args])
    sql(story, "update journal set commands = ?, vals = ? where id = ?", *changed, row)
    recompute_chain(story)
    assert f"record {row} has an answer" in audit("verify", "--gate", story, status=1)


@pytest.mark.parametrize("suffix", FORMATS)
def test_export_verifies_offline_also_after_an_erasure(story, signed, tmp_path, suffix):
    for name in "whole", "erased":
        file = tmp_path / f"{name}.{suffix}"
        audit("export", file, "--gate", story)
        assert audit("verify", file, *signed) == audit("verify", "--gate", story, *signed)
        assert file.stat().st_mode & 0o777 == 0o600
        erase(story)


def test_every_changed_dropped_moved_or_repeated_line_is_named(story, signed, tmp_path):
    file = tmp_path / "out.jsonl"
    erase(story)
    audit("export", file, "--gate", story)
    lines = file.read_text().splitlines(keepends=True)
    in_a_row = next(at for at, line in enumerate(lines) if '"@2"' in line)
    for at in 4, in_a_row:
        before, (this, following, *rest) = lines[:at], lines[at:]
        for forged in (
            [this.replace('"verdict": "', '"verdict": "x'), following, *rest],
            [this.replace("{", '{"run": "other", ', 1), following, *rest],
            [following, *rest],
            [following, this, *rest],
            [before[-1], this, following, *rest],
        ):
            file.write_text("".join(before + forged))
            assert f"record {at} " in audit("verify", file, status=1)


def test_added_line_that_no_journal_could_hold_is_named(story, tmp_path):
    file = tmp_path / "out.jsonl"
    audit("export", file, "--gate", story)
    lines = file.read_text().splitlines()
    last = json.loads(lines[-1])
    stored = transcript.stored_in((last["stored"],))
    stored.number, stored.time = len(lines), 2**63
    last["stored"] = base64.b64encode(records.pack(stored)).decode()
    file.write_text("\n".join([*lines, json.dumps(last)]))
    assert f"record {len(lines)} " in audit("verify", file, status=1)


@pytest.mark.parametrize("kept", [7, -5])
def test_export_cut_short_is_named(story, signed, tmp_path, kept):
    file = tmp_path / "out.jsonl"
    audit("export", file, "--gate", story)
    lines = file.read_text().splitlines(keepends=True)[:kept]
    file.write_text("".join(lines))
    assert f"record {len(lines)} is missing" in audit("verify", file, *signed, status=1)


def test_csv_has_no_formula_or_control_character_and_its_columns_are_checked(story, tmp_path):
    file = tmp_path / "out.csv"
    audit("export", file, "--gate", story)
    with file.open(encoding="utf-8-sig", newline="") as opened:
        cells = [cell for line in csv.reader(opened) for cell in line]
    assert {"'-1", "'@2", "'3", "'-7"} <= set(cells)
    assert all(cell.isprintable() and not cell.startswith(tuple("=+-@")) for cell in cells)
    file.write_bytes(file.read_bytes().replace(b',"dana",', b',"erin",'))
    assert "column 'by'" in audit("verify", file, status=1)


def test_sqlite_export_answers_queries_and_its_columns_are_checked(story, tmp_path):
    file = tmp_path / "out.sqlite"
    audit("export", file, "--gate", story)
    query = "select tool, by, json_extract(value, '$.amount') from records where action = 'decide'"
    assert sql(file, query) == [("refund", "dana", 400)]
    sql(file, "update records set value = '{}' where action = 'decide'")
    assert "column 'value'" in audit("verify", file, status=1)
    assert "not an export" in audit("verify", story, status=1)


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("content", [b"", b"\xff\0 no export\n", b"[1]\n"])
def test_file_that_is_no_export_is_refused(tmp_path, suffix, content):
    file = tmp_path / f"out.{suffix}"
    file.write_bytes(content)
    assert str(file) in audit("verify", file, status=1)


def test_damaged_journal_is_not_exported_or_erased(story, tmp_path):
    replace(story, "vals", b'"ann', b'"eve')
    assert "digest" in audit("export", tmp_path / "out.csv", "--gate", story, status=1)
    assert "digest" in audit("erase", "--gate", story, "--before", "0s", status=1)
    assert not (tmp_path / "out.csv").exists()


def on_disk(path):
    """Read in another process: closing the file here would drop this one's SQLite locks."""
    return subprocess.check_output(["cat", *path.parent.glob(f"{path.name}*")])


def test_erased_values_leave_the_disk_and_their_calls_never_run_again(gate, path):
    sent = []

    @gate.effect
    def mail(to):
        sent.append(to)
        if to == "PRIVATE-bad":
            raise ValueError("PRIVATE-error")
        return "PRIVATE-result" * 2000

    with gate.run("r"):
        mail("PRIVATE-good")
        with pytest.raises(ValueError, match="PRIVATE"):
            mail("PRIVATE-bad")
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript(
            "pragma secure_delete = off; create table t as select * from journal; drop table t"
        )
    assert erase(path, "--dry-run")["erased"] == 4
    assert b"PRIVATE" in on_disk(path)
    assert erase(path)["erased"] == 4
    assert b"PRIVATE" not in on_disk(path)
    with gate.run("r"):
        with pytest.raises(ResultNotStored, match="its result was erased") as replay:
            mail("PRIVATE-good")
        with pytest.raises(Failed, match="erased"):
            mail("PRIVATE-bad")
        mail("new")
    assert "a person changed" not in str(replay.value)
    assert sent == ["PRIVATE-good", "PRIVATE-bad", "new"]
    assert gate.verify().effects == 3


def test_what_is_still_needed_is_kept(story):
    with Gate(story) as gate:
        running = gate.submit("a", "k", "mail", {"to": "running"})
        held = gate.submit("b", "k", "refund", {"amount": 901}).hold
        for name in "approved", "paused":
            hold = gate.submit(name, "k", "refund", {"amount": 902}).hold
            gate.approve(hold.id, by="dana", args={"amount": 903})
        gate.pause(gate.submit("paused", "k", "refund", {"amount": 902}).permit)
        assert erase(story)["kept"]
        assert gate.pending() == [held]
        assert [each.args for each in gate.doubts()] == [{"to": "cy"}]
        assert gate.lookup("a", "k").args == running.permit.args
        for name in "approved", "paused":
            assert gate.submit(name, "k", "refund", {"amount": 902}).permit.args == {"amount": 903}
        assert gate.memory.get("cell") == "live value"
        assert gate.submit("r", "edited", "refund", {"amount": 900}).kind == "replayed"
        assert gate.submit("r", "edited", "refund", {"amount": 5}).reason == "mismatch"
        gate.verify()


def test_result_that_a_held_repeat_may_use_is_kept(gate, path):
    attempt = gate.open_attempt("r")
    gate.finish(gate.submit("r", "a", "mail", {}, attempt=attempt).permit, "sent")
    gate.end_attempt(attempt, clean=False)
    hold = gate.submit("r", "b", "mail", {}).hold
    erase(path)
    gate.reuse(hold.id, by="dana")
    assert gate.submit("r", "b", "mail", {}).result == "sent"


def test_erased_read_that_is_held_later_shows_its_arguments(gate, path):
    gate.finish(gate.submit("r", "k", "look", {"at": "x"}, kind="read").permit, 1)
    erase(path)
    assert "(erased)" in gate.lookup("r", "k").args
    gate.set_policy(Policy.parse('[[rule]]\ntool = "look"\nthen = "ask"'))
    hold = gate.submit("r", "k", "look", {"at": "x"}, kind="read").hold
    gate.approve(hold.id, by="dana")
    assert hold.args == gate.submit("r", "k", "look", {"at": "x"}, kind="read").permit.args
    assert hold.args == {"at": "x"}


def test_approvals_of_an_erased_call_still_verify(gate, path):
    rules = (
        '[[rule]]\ntool = "pay"\nthen = "ask"\nwhen.amount = { gt = 500 }\napprovers = ["cfo"]\n'
    )
    gate.set_policy(Policy.parse(rules))
    gate.approve(gate.submit("r", "k", "pay", {"amount": 1}).hold.id, by="dana")
    gate.finish(gate.submit("r", "k", "pay", {"amount": 1}).permit, "paid")
    assert erase(path)["erased"] == 3
    assert gate.verify().effects == 1


def test_newer_values_are_kept(story):
    assert "Erased 0 values" in audit("erase", "--gate", story, "--before", "1d")
    for bad in "9999-01-01", "soon", "9" * 30 + "d":
        audit("erase", "--gate", story, "--before", bad, status=2)


def test_every_view_copes_with_an_erasure(story):
    history = audit("history", "--gate", story)
    erase(story)
    assert erase(story)["erased"] == 0
    assert audit("history", "--gate", story) == history
    shown = run("show", "r", "--gate", story)
    assert "(erased)" in shown
    assert "ann" not in shown
    for words in ["show", "r"], ["pending"], ["doubts"], ["audit", "anomalies"]:
        json.loads(run(*words, "--gate", story, "--json"))


@pytest.mark.parametrize("claim", ["blank", "erasure", "itself", 0, 10**6, 2**63])
def test_value_that_is_merely_missing_is_damage(story, claim):
    erase(story)
    [(erasure,)] = sql(story, "select max(id) from journal")
    [(row,)] = sql(story, "select id from journal where instr(vals, ?)", b'"cy"')
    value = {"blank": b"", "erasure": erasure, "itself": row}.get(claim, claim)
    sql(story, "update journal set vals = ? where id = ?", records.pack([value]), row)
    assert f"record {row} " in audit("verify", "--gate", story, status=1)


def test_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "cryptography.hazmat.primitives", None)
    assert "effectgate[audit]" in audit("keygen", tmp_path / "key", status=1)


def test_mistyped_path_never_becomes_a_gate(tmp_path):
    audit("keygen", tmp_path / "key")
    for words in (
        ["erase", "--before", "0s"],
        ["export", tmp_path / "typo.csv"],
        ["sign", "--key", tmp_path / "key"],
    ):
        assert "There is no gate at" in audit(*words, "--gate", tmp_path / "typo.db", status=1)
    assert "typo.sqlite" in audit("verify", tmp_path / "typo.sqlite", status=1)
    assert not list(tmp_path.glob("typo*"))


def test_erasure_of_many_pages_leaves_other_namespaces_alone(gate, path):
    with Gate(path, Policy.parse('default = "allow"'), namespace="other") as other:
        for each, key in itertools.product((gate, other), "abcd"):
            each.finish(each.submit("r", key, "mail", {"to": key}).permit, key * 700_000)
        assert erase(path)["erased"] == 8
        assert other.lookup("r", "d").result == "d" * 700_000
        assert gate.lookup("r", "d").result_erased
        assert gate.verify().effects == other.verify().effects == 4
