"""What reaches the database: secrets, erased values, tampering and write errors."""

import os

import pytest

from api.support import ALLOW, perform
from effectgate import Gate, JournalDamaged, JournalError, Policy
from effectgate.journal import postgres
from effectgate.journal.store import open_store
from journal.support import write_story

SECRET = ALLOW + '\n[tools]\nlogin = { secret = ["password"] }'
LOGIN = {"user": "visible-name", "password": "correct horse"}


@pytest.fixture
def key(tmp_path, monkeypatch):
    monkeypatch.setenv("EFFECTGATE_SECRET_KEY_FILE", str(tmp_path / "key"))
    return tmp_path / "key"


@pytest.fixture
def on_disk(cluster, sql):
    """All the files of the test's database."""

    def on_disk():
        sql("checkpoint")
        [(number,)] = sql("select oid from pg_database where datname = current_database()")
        files = (cluster.data / "base" / str(number)).iterdir()
        return b"".join(file.read_bytes() for file in files)

    return on_disk


def test_neither_secret_nor_key_reaches_the_database(key, open_gate, outside, on_disk):
    perform(open_gate(policy=SECRET), outside, "r", "k", "login", LOGIN)
    assert perform(open_gate(policy=None), outside, "r", "k", "login", LOGIN).kind == "replayed"
    stored = on_disk()
    wanted = b"visible-name", b"correct horse", key.read_bytes()
    assert [each in stored for each in wanted] == [True, False, False]
    assert key.stat().st_mode & 0o777 == 0o600


def test_secrets_need_a_key_file(url, monkeypatch):
    monkeypatch.delenv("EFFECTGATE_SECRET_KEY_FILE", raising=False)
    with pytest.raises(JournalError, match="Set EFFECTGATE_SECRET_KEY_FILE"):
        Gate(url, Policy.parse(SECRET))


def test_machine_with_another_key_releases_nothing(key, open_gate, outside):
    open_gate(policy=SECRET)
    key.write_bytes(os.urandom(32))
    with pytest.raises(JournalError, match="is not the key"):
        perform(open_gate(policy=SECRET), outside, "r", "k", "login", LOGIN)
    assert outside.seen == []


def test_erased_values_leave_the_tables_files(url, gate, outside, on_disk, cli, sql):
    for n, padding in enumerate(["", "x" * 50_000] * 3):  # in the row, and out of line
        perform(gate, outside, "r", f"k{n}", args={"to": "private-address" + padding})
    sql("analyze")
    assert b"private-address" in on_disk()
    assert cli("audit", "erase", "--before", "0s", "--gate", url).exit_code == 0
    assert b"private-address" not in on_disk()
    assert perform(gate, outside, "r", "k0", args={"to": "private-address"}).permit is None
    assert cli("audit", "verify", "--gate", url).exit_code == 0


def test_scrub_says_when_a_reader_keeps_old_values(url, gate, outside, monkeypatch):
    monkeypatch.setattr(postgres, "LOCK_WAIT_SECONDS", 0.1)
    reader, eraser = (open_store(url, "default", create=False) for _ in range(2))
    reader.snapshot()
    perform(gate, outside, "r", "k")
    with pytest.raises(JournalError, match="a long reader"):
        eraser.scrub()
    reader.disconnect()
    eraser.disconnect()


@pytest.mark.parametrize(
    "change",
    [
        *(
            f"update journal set {column} = set_bit({column}, 20, 1 - get_bit({column}, 20))"
            for column in ("hash", "commands", "verdicts", "vals")
        ),
        "update journal set time = time + 1",
        "delete from journal",
    ],
)
def test_changed_row_is_caught(url, open_gate, outside, sql, cli, change):
    with open_gate() as gate:
        write_story(gate, outside)
    assert cli("audit", "verify", "--gate", url).exit_code == 0
    sql(f"{change} where first = (select min(first) from journal where vals like '%ann%')")
    result = cli("audit", "verify", "--gate", url)
    assert (result.exit_code != 0, "damaged" in result.output) == (True, True)


def test_journal_cut_short_is_caught_by_a_gate_that_has_read_it(url, outside, sql):
    gate = Gate(url, Policy.parse(ALLOW))
    perform(gate, outside, "r", "k")
    sql("delete from journal where first > 0")
    with pytest.raises(JournalDamaged):
        perform(gate, outside, "r", "k")
    assert outside.seen == ["k"]
    gate._session.abandon()


def test_full_disk_releases_and_loses_nothing(gate, outside, sql):
    """A trigger raises the error that the server gives for a full disk."""
    permit = gate.submit("r", "running", "mail", {}).permit
    sql(
        "create function no_room() returns trigger language plpgsql as"
        " $$ begin raise disk_full; end $$;"
        "create trigger no_room before insert on journal execute function no_room()"
    )
    with pytest.raises(JournalError, match="the disk is full"):
        perform(gate, outside, "r", "k", args={"n": 1})
    assert outside.seen == []
    sql("drop trigger no_room on journal")
    gate.finish(permit, "sent")
    assert gate.submit("r", "running", "mail", {}).result == "sent"
    perform(gate, outside, "r", "k", args={"n": 1})
    assert outside.seen == ["k"]
