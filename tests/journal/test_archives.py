import json

import pytest
from click.testing import CliRunner

from api.support import perform
from effectgate import Failed, Gate, NotFound, ResultNotStored
from effectgate.cli import main
from effectgate.journal.checkpoint.shelf import ARCHIVES
from effectgate.journal.store import open_store
from journal.support import write_story


def command(path, *words):
    words = [*map(str, words), "--gate", str(path)]
    return CliRunner().invoke(main, words, catch_exceptions=False)


def archive(path, file, *words):
    done = command(path, "archive", path.with_name(file), "--before", "0s", "--json", *words)
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def mail(gate):
    @gate.effect(key=lambda to: to)
    def mail(to):
        mail.sent.append(to)
        if to == "nobody":
            raise ValueError("bounced")
        return f"a letter to {to}"

    mail.sent = []
    for to in "ann", "bob":
        with gate.run(to):
            mail(to)
    with gate.run("nobody"), pytest.raises(ValueError, match="bounced"):
        mail("nobody")
    return mail


def test_an_archived_key_never_runs_again_and_an_open_run_keeps_its_result(gate, path, mail):
    gate.close_run("ann")
    gate.close_run("nobody")
    done = archive(path, "old.archive")
    assert done["archived"] > 0 < done["kept"]
    path.with_name("old.archive").unlink()  # the gate needs nothing of it
    with gate.run("later"):
        with pytest.raises(ResultNotStored, match="archived"):
            mail("ann")
        with pytest.raises(Failed):
            mail("nobody")
        assert mail("bob") == "a letter to bob"
    assert mail.sent == ["ann", "bob", "nobody"]
    with Gate(path) as fresh:
        assert fresh.submit("ann", "new", "mail", {}).reason == "cancelled"
        assert [event.action for event in fresh.timeline("bob").events] == [
            *["enter", "submit", "report", "leave"]
        ]


def test_an_audit_reads_the_archives_wherever_they_are(gate, path, mail, outside, monkeypatch):
    write_story(gate, outside)
    gate.close_run("bob")
    first = archive(path, "1.archive")
    second = archive(path, "2.archive", "--close-idle")
    assert (first["closed"], second["closed"]) == (0, 2)  # "r" is unfinished
    assert first["archived"] > 0 < second["archived"]
    effects = gate.verify().effects
    assert gate.timeline("ann").effects[0].result == "a letter to ann"
    assert gate.anomalies().level == "L4"
    (cold := path.with_name("cold")).mkdir()
    path.with_name("1.archive").rename(cold / "1.archive")
    with pytest.raises(NotFound, match=r"1\.archive.*EFFECTGATE_ARCHIVES"):
        gate.verify()
    monkeypatch.setenv("EFFECTGATE_ARCHIVES", str(cold))
    assert gate.verify().effects == effects
    assert command(path, "audit", "export", cold / "all.jsonl").exit_code == 0
    assert "a letter to bob" in (cold / "all.jsonl").read_text()
    assert command(path, "checkpoint", "--rebuild").exit_code == 0


def test_a_changed_archive_fails_the_audit(gate, path, mail):
    archive(path, "old.archive", "--close-idle")
    file = path.with_name("old.archive")
    file.write_bytes(file.read_bytes().replace(b"a letter to ann", b"a letter to eve"))
    audited = command(path, "audit", "verify")
    assert (audited.exit_code, "does not match its digest" in audited.stderr) == (1, True)


def test_erasing_copies_an_archive_and_leaves_the_one_that_backups_share(gate, path, mail):
    archive(path, "old.archive", "--close-idle")
    before = (old := path.with_name("old.archive")).read_bytes()
    assert b"a letter to ann" in before
    assert f"Delete {old}" in command(path, "audit", "erase", "--before", "0s").stdout
    [new] = path.parent.glob("old.archive.erased-*")
    assert b"a letter to" not in new.read_bytes()
    assert old.read_bytes() == before
    old.unlink()
    gate.verify()


def test_a_run_that_an_agent_is_inside_is_not_idle(gate, path, mail):
    with gate.run("live"):
        mail("cy")
        assert archive(path, "old.archive", "--close-idle")["closed"] == 3
        mail("dee")
    assert mail.sent[-2:] == ["cy", "dee"]


def test_a_garbled_list_of_archives_can_be_made_again(gate, path, mail):
    gate.close_run("bob")
    archive(path, "1.archive")
    archive(path, "2.archive", "--close-idle")
    store = open_store(path, "default", create=False)
    store.begin()
    store.put_blobs([(ARCHIVES, b"garbled")])
    store.commit()
    store.disconnect()
    assert "--archive FILE" in command(path, "audit", "verify").stderr
    words = "checkpoint", "--rebuild", "--archive", path.with_name("1.archive")
    assert "have record" in command(path, *words).stderr
    assert command(path, *words, "--archive", path.with_name("2.archive")).exit_code == 0
    assert "run closed" in command(path, "show", "bob").stdout


def test_what_is_still_needed_stays(gate, path, outside):
    write_story(gate, outside)
    with gate.run("writer"):
        gate.memory.put("order", 1)
    permit = gate.submit("cancelled", "k", "mail", {"to": "dee"}).permit
    gate.cancel("cancelled")
    hold = gate.submit("waits", "k", "refund", {"amount": 7}).hold
    archive(path, "old.archive", "--close-idle")
    path.with_name("old.archive").unlink()
    gate.finish(permit, "late")
    with Gate(path) as fresh:
        assert fresh.memory.get("order") == 1
        assert fresh.lookup("cancelled", "k").args == {"to": "dee"}
        assert [each.args for each in fresh.doubts()] == [{"to": "cy"}]
        fresh.approve(hold.id, by="dana")
        assert perform(fresh, outside, "waits", "k", "refund", {"amount": 7}).kind == "released"


def test_recent_runs_are_neither_closed_nor_archived(gate, path, mail):
    file = path.with_name("old.archive")
    done = command(path, "archive", file, "--before", "1h", "--close-idle")
    assert done.stdout == "Closed 0 runs.\nMoved nothing. Old records still needed: 0.\n"
    assert not file.exists()


def test_no_file_is_overwritten(gate, path, mail):
    (file := path.with_name("notes.txt")).write_text("mine")
    done = command(path, "archive", file, "--before", "0s", "--close-idle")
    assert (done.exit_code, file.read_text()) == (1, "mine")
    assert not gate.lookup_run("ann").cancelled
