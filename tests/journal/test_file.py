import asyncio
import os
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from api.support import LONG, Shop, eventually, perform
from effectgate import Gate, Policy
from journal.support import connection_of, sql

FORMAT_1 = Path(__file__).with_name("format-1.sql")


def modes(path):
    return [stat.S_IMODE(Path(f"{path}{end}").stat().st_mode) for end in ("", "-wal", "-shm")]


@pytest.mark.parametrize("exists", [False, True], ids=["new", "empty"])
def test_files_are_private_whatever_the_umask(path, exists):
    umask = os.umask(0)
    try:
        if exists:
            path.touch()
        with Gate(path) as gate:
            gate.submit("r", "k", "mail", {})
            assert modes(path) == [0o600] * 3
    finally:
        os.umask(umask)


def test_every_connection_syncs_each_commit_to_a_write_ahead_log(gate, path):
    for _ in ("first", "after reconnecting"):
        assert connection_of(gate).execute("pragma synchronous").fetchall() == [(2,)]
        gate.verify()
    assert sql(path, "pragma journal_mode") == [("wal",)]


def test_restored_backup_keeps_a_write_ahead_log(gate, path, outside):
    perform(gate, outside, "r", "k")
    sql(path, "vacuum into ?", str(backup := path.with_name("backup.db")))
    with Gate(backup) as restored:
        assert perform(restored, outside, "r", "k").kind == "replayed"
    assert sql(backup, "pragma journal_mode") == [("wal",)]


def trace(gate):
    statements = []
    connection_of(gate).set_trace_callback(statements.append)
    return statements


def test_tasks_of_one_turn_share_a_commit(path):
    async def submit_all():
        await asyncio.gather(*(gate.aio.submit(f"r{n}", "k", "mail", {}) for n in range(128)))

    with Gate(path, lease=100 * LONG) as gate:
        statements = trace(gate)
        asyncio.run(submit_all())
        assert statements.count("commit") == 1
        assert len(gate.pending()) == 128


def test_threads_that_wait_together_share_a_commit(path, threads):
    with Gate(path, lease=100 * LONG) as gate, closing(sqlite3.connect(path)) as rival:
        statements = trace(gate)
        rival.execute("begin immediate")
        callers = [threads.submit(gate.submit, "first", "k", "mail", {})]
        eventually(lambda: "begin immediate" in statements)
        callers += [threads.submit(gate.submit, f"r{n}", "k", "mail", {}) for n in range(12)]
        eventually(lambda: len(gate._session.engine._queue) >= 12)
        assert not any(caller.done() for caller in callers)
        rival.rollback()
        assert {caller.result(LONG).kind for caller in callers} == {"held"}
        assert statements.count("commit") == 2


def test_journal_of_format_1_keeps_opening(path, outside):
    """Never regenerate the dump: it stands for the files that users already have."""
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(FORMAT_1.read_text())
    with Gate(path, create=False) as gate:
        assert gate.verify().effects == 9
        assert {effect.key: effect.state for effect in gate.timeline("r").effects} == {
            "done": "done",
            "failed": "failed",
            "doubt": "in_doubt",
            "denied": "refused",
            "edited": "done",
            "a": "refused",
            "b": "refused",
        }
        assert gate.lookup("r", "edited").args == {"amount": 400}
        assert perform(gate, outside, "r", "done", args={"to": "ann"}).result == "done"
        assert perform(gate, outside, "child", "new").reason == "cancelled"
        with gate.run("decorated") as run, run.step("step"):
            shop = Shop(gate, outside)
            assert (shop.mail("ann"), shop.charge("o-1")) == ("mail ann", "charge o-1 5")
        perform(gate, outside, "r", "new")
    assert outside.seen == ["new"]


def test_reading_the_files_from_the_gates_own_process_hides_no_later_commit(tmp_path):
    path = tmp_path / "gate.db"
    other = (
        "import sys, effectgate; gate = effectgate.Gate(sys.argv[1]);"
        " print(getattr(gate.lookup('r', 'k'), 'state', None)); gate.close()"
    )
    look = [sys.executable, "-c", other, path]
    with Gate(path, Policy.parse('default = "allow"')) as gate:
        for file in tmp_path.glob("gate.db*"):
            file.read_bytes()
        assert subprocess.check_output(look, text=True) == "None\n"
        gate.finish(gate.submit("r", "k", "pay", {}).permit)
        assert subprocess.check_output(look, text=True) == "done\n"
    assert {file.name for file in tmp_path.glob("gate.db*")} == {"gate.db", "gate.db-highwater"}
