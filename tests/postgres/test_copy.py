"""`effectgate copy`, between files and schemas."""

import itertools
import os
import shutil
import signal
import threading
from contextlib import closing
from pathlib import Path

import pytest

from api.support import ALLOW, exit_code, perform
from effectgate import Conflict, Gate, JournalDamaged, JournalError
from effectgate.journal import copying
from effectgate.journal.checkpoint.shelf import seal
from effectgate.journal.copying import copy_gate
from effectgate.journal.postgres import PostgresStore
from effectgate.journal.sqlite import SqliteStore
from effectgate.journal.store import open_store
from effectgate.sidecar.server import Server
from effectgate.sidecar.tokens import TokenStore
from journal.support import write_story
from postgres.workers import die_before_the_commit

KINDS = "file", "schema"
SECRET = ALLOW + '\n[tools]\nlogin = { secret = ["password"] }'


@pytest.fixture
def new(url, tmp_path):
    names = (f"gate{n}" for n in itertools.count())
    return lambda kind: (
        f"{tmp_path}/{next(names)}" if kind == "file" else f"{url}&schema={next(names)}"
    )


def contents(url):
    store = open_store(url, None, create=False, even_moved=True)
    found = {"tokens": store.tokens(), "key": store.key_fingerprint()}
    for name, number in store.namespaces().items():
        store.turn_to(number)
        rows = [store.row_holding(row.first) for row in list(store.rows_from(0))]
        found[name, number] = rows, store.blobs(0, 2**32)
    store.disconnect()
    return found


@pytest.mark.parametrize(("old", "fresh"), list(itertools.product(KINDS, KINDS)))
def test_copy_is_the_same_gate(new, open_gate, outside, cli, old, fresh):
    source, destination = new(old), new(fresh)
    write_story(open_gate(source), outside)
    with closing(TokenStore(source)) as tokens:
        kept, revoked = tokens.create("ann", "agent", "raw"), tokens.create("bob", "admin")
        tokens.revoke("bob")
    raw = open_store(source, "raw", create=False)
    raw.begin()
    for first in range(0, 3000, 3):  # with gaps, and over several pages
        raw.append(first, 0, b"no replay could read this", bytes(10), b"hash", os.urandom(2000))
    raw.put_blobs(seal(n * n, os.urandom(n)) for n in range(2, 700))
    raw.commit()
    raw.disconnect()

    assert "2 namespaces, and 2 tokens" in cli("copy", source, destination).output
    assert contents(destination) == contents(source)
    with closing(TokenStore(destination, create=False)) as tokens:
        assert (tokens.authenticate(kept).name, tokens.authenticate(revoked)) == ("ann", None)
    copy = open_gate(destination, None, create=False)
    assert perform(copy, outside, "r", "done", args={"to": "ann"}).kind == "replayed"
    assert perform(open_gate(destination, namespace="third"), outside, "r", "k").kind == "released"


@pytest.mark.parametrize("kind", KINDS)
def test_copy_of_a_gate_in_use_is_of_one_moment(new, open_gate, outside, monkeypatch, kind):
    source, destination = new(kind), new("file")
    gates = [open_gate(source, namespace=name) for name in "ab"]
    before, write = contents(source), copying._write

    def busy(pieces, store):
        for n, piece in enumerate(write(pieces, store)):
            for gate in gates:
                perform(gate, outside, "r", f"k{n}")
            yield piece

    monkeypatch.setattr(copying, "_write", busy)
    copy_gate(source, destination)
    assert contents(destination) == before != contents(source)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("move", [False, True])
def test_destination_that_is_not_empty_is_refused(new, url, gate, outside, kind, move):
    Gate(taken := new(kind)).close()
    before = contents(taken)
    with pytest.raises(Conflict, match="Name a"):
        copy_gate(url, taken, move=move)
    assert contents(taken) == before
    assert perform(gate, outside, "r", "k").kind == "released"


@pytest.mark.parametrize("kind", KINDS)
def test_killed_move_leaves_no_gate_and_can_be_made_again(
    new, url, open_gate, outside, spawn, tmp_path, kind
):
    with Gate(url, None) as gate:
        gate.submit("r", "k", "refund", {"amount": 1})
    destination = new(kind)
    assert exit_code(spawn(die_before_the_commit, url, destination)) == -signal.SIGKILL
    for each in destination, *tmp_path.glob("*/draft"):
        with pytest.raises(JournalError, match=r"no gate at|not an effectgate journal"):
            Gate(each, create=False)
    copy_gate(url, destination, move=True)
    assert [hold.key for hold in open_gate(destination, create=False).pending()] == ["k"]


@pytest.mark.parametrize(("kind", "store"), [("file", SqliteStore), ("schema", PostgresStore)])
def test_copy_that_reads_back_wrong_is_dropped(new, url, gate, monkeypatch, kind, store):
    append, destination = store.append, new(kind)
    monkeypatch.setattr(store, "append", lambda self, *row: append(self, *row[:-1], b"other"))
    with pytest.raises(JournalDamaged, match="did not give back"):
        copy_gate(url, destination)
    monkeypatch.undo()
    with pytest.raises(JournalError, match="no gate at"):
        Gate(destination, create=False)


@pytest.mark.parametrize(("old", "fresh"), [KINDS, KINDS[::-1]])
def test_move_under_load_runs_each_effect_once(new, open_gate, outside, threads, old, fresh):
    source, destination, started = new(old), new(fresh), threading.Event()
    open_gate(source).close()
    gate, tokens = Gate(source), TokenStore(source)
    tokens.create("ann", "agent")

    def work():
        for n in itertools.count():
            perform(gate, outside, "r", f"k{n}", args={"n": n})
            started.set()

    working = threads.submit(work)
    started.wait()
    copy_gate(source, destination, move=True)
    assert f"was moved to {destination} " in str(working.exception())
    with pytest.raises(JournalError, match="was moved"):
        gate.close()
    with closing(tokens), pytest.raises(JournalError, match="was moved"):
        tokens.revoke("ann")
    with pytest.raises(Conflict, match="two live copies"):
        copy_gate(source, new(fresh), move=True)

    moved, count = open_gate(destination), len(outside.seen) + 2
    for n in range(count):
        perform(moved, outside, "r", f"k{n}", args={"n": n})
    assert outside.seen == [f"k{n}" for n in range(count)]


@pytest.mark.parametrize("kind", KINDS)
def test_moved_gate_says_where_it_went(new, cli, tmp_path, kind):
    source, destination = new(kind), new(kind)
    Gate(source).close()
    assert cli("copy", "--move", source, destination).exit_code == 0
    for words in ["pending"], ["token", "list"], ["token", "create", "ann", "--role", "agent"]:
        result = cli(*words, "--gate", source)
        assert result.exit_code and f"was moved to {destination} " in result.output
    with pytest.raises(JournalError, match="was moved to"):
        Server(source, f"unix:{tmp_path}/gate.sock")
    assert f"moved to {destination} already" in cli("copy", "--move", source, destination).output
    assert cli("audit", "verify", "--gate", source).exit_code == 0
    assert cli("copy", source, new("file")).exit_code == 0


@pytest.mark.parametrize("kind", KINDS)
def test_copy_names_the_archives_that_it_needs(new, open_gate, outside, cli, tmp_path, kind):
    source, destination, archive = new(kind), new("file"), tmp_path / "old.archive"
    with open_gate(source) as gate:
        perform(gate, outside, "r", "k")
        gate.close_run("r")
    assert "archive" not in cli("copy", source, new("file")).output.replace(str(tmp_path), "")
    assert cli("archive", archive, "--before", "0s", "--gate", source).exit_code == 0
    output = cli("copy", source, destination).output
    assert "were not copied" in output and f"  {archive}\n" in output
    assert cli("audit", "verify", "--gate", destination).exit_code == 0


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("move", [False, True])
def test_garbled_checkpoint_is_not_copied_and_can_still_be_rebuilt(new, open_gate, cli, kind, move):
    source, destination = new(kind), new("file")
    open_gate(source).close()
    assert cli("checkpoint", "--gate", source).exit_code == 0
    store = open_store(source, "default", create=False)
    store.begin()
    number, data = store.blobs(0, 2**32)[-1]
    store.put_blobs([(number, b"?" + data)])
    store.commit()
    store.disconnect()
    with pytest.raises(JournalDamaged, match=f"blob {number} of its checkpoint is garbled"):
        copy_gate(source, destination, move=move)
    assert cli("checkpoint", "--rebuild", "--gate", source).exit_code == 0
    assert copy_gate(source, destination, move=move).blobs


def test_key_has_to_be_taken_along(new, open_gate, outside, cli, tmp_path, monkeypatch):
    source, destination, login = new("file"), new("schema"), {"password": "correct horse"}
    perform(open_gate(source, SECRET), outside, "r", "k", "login", login)
    assert f"It is {source}-secret-key" in cli("copy", source, destination).output
    gate, key = open_gate(destination, None), Path(tmp_path, "key")
    monkeypatch.setenv("EFFECTGATE_SECRET_KEY_FILE", str(key))
    with pytest.raises(JournalError, match="cannot be read"):
        perform(gate, outside, "r", "k", "login", login)
    shutil.copy(f"{source}-secret-key", key)
    assert perform(gate, outside, "r", "k", "login", login).kind == "replayed"


@pytest.mark.parametrize("kind", KINDS)
def test_mistyped_source_creates_nothing(new, cli, tmp_path, kind):
    assert "There is no gate at" in cli("copy", new(kind), new("file")).output
    assert list(tmp_path.iterdir()) == []
