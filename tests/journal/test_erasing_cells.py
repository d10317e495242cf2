"""Erasing what is kept in cells: shared memory, and edits that waited for a second approver."""

import json

import pytest
from click.testing import CliRunner

from effectgate import Gate, JournalDamaged, Policy
from effectgate.cli import main
from effectgate.core.commands import Submit
from effectgate.engine import erasing
from effectgate.engine.book import Book
from effectgate.journal.store import open_store
from journal.test_archives import archive, command

TWO_PEOPLE = Policy.parse('[[rule]]\ntool = "refund"\nthen = "ask"\napprovals = 2')


def erase(path, before="0s"):
    done = command(path, "audit", "erase", "--before", before)
    assert done.exit_code == 0, done.stderr


def stored(path):
    """The files' bytes, and the rows' values for when those are in PostgreSQL."""
    store = open_store(path, "default", create=False)
    values = [packed for _, packed in store.page(0)]
    store.disconnect()
    return b"".join([*values, *(each.read_bytes() for each in path.parent.glob(f"{path.name}*"))])


def audited_export(gate, path):
    gate.verify()
    assert gate.anomalies().level == "L4"
    file = path.with_name("all.jsonl")
    for words in ("checkpoint", "--rebuild"), ("audit", "export", file):
        assert command(path, *words).exit_code == 0
    verified = CliRunner().invoke(main, ["audit", "verify", str(file)])
    assert verified.exit_code == 0, verified.stderr
    return [json.loads(line) for line in file.read_text().splitlines()]


def test_a_version_is_erased_once_nothing_can_read_it(gate, path):
    gate.memory.put("address", "Old Street")
    gate.memory.put("address", "New Street")
    gate.memory.put("phone", "555-0100")
    gate.memory.delete("phone")
    with gate.memory.transaction() as txn:
        txn.put("a", "Outlived")
        txn.put("b", "Current")
    gate.memory.put("a", None)
    erase(path)
    assert b"Old Street" in stored(path)
    gate.memory.reclaim(keep=0)
    erase(path)
    assert b"Old Street" not in stored(path) and b"555-0100" not in stored(path)
    with Gate(path) as fresh:
        assert [fresh.memory.get(key) for key in ("address", "b")] == ["New Street", "Current"]
    assert "Old Street" not in str(audited_export(gate, path))


def test_a_version_that_a_retraction_would_restore_is_kept(gate, path):
    for street in "First Street", "Second Street", "Third Street":
        gate.memory.put("address", street)
    gate.memory.reclaim(keep=1)
    erase(path)
    assert b"First Street" not in stored(path)
    with Gate(path) as fresh:
        fresh.memory.retract(fresh.memory.read("address").txn)
        assert fresh.memory.get("address") == "Second Street"
    audited_export(gate, path)


def test_an_archived_version_is_erased(gate, path):
    for street in "Old Street", "New Street":
        gate.memory.put("address", street)
    gate.memory.reclaim(keep=0)
    archive(path, "old.archive")
    assert b"Old Street" in path.with_name("old.archive").read_bytes()
    erase(path)
    path.with_name("old.archive").unlink()
    assert "Old Street" not in str(audited_export(gate, path))


def test_a_current_value_that_was_wrongly_erased_is_damage(gate, path, monkeypatch):
    gate.memory.put("address", "Old Street")
    monkeypatch.setattr(Book, "readable_commits", lambda book: set())
    erase(path)
    with Gate(path) as fresh, pytest.raises(JournalDamaged, match="can still be read"):
        fresh.memory.get("address")


def test_an_edit_that_waited_is_erased_and_its_approvers_stay_on_record(gate, path):
    gate.set_policy(TWO_PEOPLE)
    call, edit = ("r", "k", "refund", {"to": "First Street"}), {"to": "Edited Street"}
    hold = gate.submit(*call).hold
    gate.approve(hold.id, by="lee", args={"to": "Dropped Street"})
    gate.approve(hold.id, by="dana", args=edit)
    erase(path)
    with Gate(path) as fresh:
        assert json.loads(fresh.lookup_hold(hold.id).edit_json) == edit
        fresh.approve(hold.id, by="kim", args=edit)
    permit = gate.submit(*call).permit
    assert permit.args == edit
    gate.finish(permit, None)
    for _ in range(2):
        erase(path)
    assert b"Street" not in stored(path)
    lines = audited_export(gate, path)
    assert [each["by"] for each in lines if each["action"] == "commit"] == ["lee", "dana", "kim"]
    with Gate(path) as fresh:
        assert fresh.lookup_hold(hold.id).state == "approved"
    shown = command(path, "show", "r").stdout
    assert "dana" in shown and "Street" not in shown


def test_a_hold_that_ends_in_the_middle_of_an_erasure_still_verifies(gate, path, monkeypatch):
    gate.set_policy(TWO_PEOPLE)
    call = "r", "k", "refund", {"to": "First Street"}
    hold = gate.submit(*call).hold
    for person in "dana", "kim":
        gate.approve(hold.id, by=person, args={"to": "Edited Street"})
    gate.finish(gate.submit(*call).permit, None)
    # Only the ballots go: the call was needed when it was looked at, and the decision is too new.
    needed = iter([True, False, False])
    monkeypatch.setattr(
        erasing, "_is_needed", lambda book, it: not isinstance(it, Submit) or next(needed, True)
    )
    erase(path)
    assert [each["action"] for each in audited_export(gate, path) if each["erased_by"]] == [
        *["commit", "commit"]
    ]
