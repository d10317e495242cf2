import sqlite3
from contextlib import closing
from functools import reduce
from pathlib import Path

import pytest

from api.support import Shop, perform
from effectgate import Gate, InvalidValue, JournalError, ResultNotStored
from effectgate.values import parse_json
from journal.support import sql

BAD_VALUES = {
    "16 MiB": lambda: "x" * (16 * 1024 * 1024 + 1),
    "100 deep": lambda: reduce(lambda inner, _: [inner], range(101), []),
    "NaN": lambda: float("nan"),
    "surrogate": lambda: "\ud800",
}


@pytest.mark.parametrize("cause", BAD_VALUES)
def test_bad_argument_or_edit_changes_nothing(gate, outside, cause):
    hold = gate.submit("held", "k", "refund", {"amount": 1}).hold
    value, before = BAD_VALUES[cause](), gate.verify().effects
    with pytest.raises(InvalidValue, match=cause), gate.run("r"):
        Shop(gate, outside).mail(value)
    with pytest.raises(InvalidValue, match=cause):
        gate.submit_many("r", [("good", "mail", {}), ("bad", "mail", {"to": value})])
    with pytest.raises(InvalidValue, match=cause):
        gate.approve(hold.id, by="dana", args={"amount": value})
    assert (gate.verify().effects, gate.pending(), outside.seen) == (before, [hold], [])


@pytest.mark.parametrize("cause", BAD_VALUES)
def test_bad_result_is_reported_and_the_effect_is_not_repeated(gate, outside, cause):
    with pytest.raises(ResultNotStored, match=cause):
        gate.finish(gate.submit("r", "k", "mail", {}).permit, BAD_VALUES[cause]())
    assert perform(gate, outside, "r", "k").kind == "replayed"
    assert outside.seen == []


def test_values_and_ids_just_within_the_limits_are_kept(gate, path):
    name = "é" * 512
    args = {"big": "x" * (16 * 1024 * 1024 - 1024), "deep": reduce(lambda x, _: [x], range(99), 0)}
    gate.finish(gate.submit(name, name, name, args).permit, args["deep"])
    with Gate(path) as reopened:
        assert reopened.submit(name, name, name, args).result == args["deep"]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [("x" * 1025, "1024"), ("é" * 513, "1024"), ("\ud800", "surrogate"), ("", "empty"), (7, "int")],
    ids=["long", "long in bytes", "surrogate", "empty", "number"],
)
def test_bad_id_is_refused_wherever_it_is_given(gate, path, bad, cause):
    hold = gate.submit("held", "k", "refund", {"amount": 1}).hold
    for use in (
        lambda: gate.submit(bad, "k", "mail", {}),
        lambda: gate.submit("r", bad, "mail", {}),
        lambda: gate.submit("r", "k", bad, {}),
        lambda: gate.submit("r", "k", "mail", {}, group=bad),
        lambda: gate.submit("r", "k", "mail", {}, seen=[bad]),
        lambda: gate.submit_group("r", [("k", "mail", {})], parent=bad),
        lambda: gate.run(bad),
        lambda: gate.open_attempt("r", parent=bad),
        lambda: gate.approve(hold.id, by=bad),
        lambda: gate.cancel(bad),
        lambda: Gate(path, namespace=bad),
    ):
        with pytest.raises(InvalidValue, match=cause):
            use()
    assert (gate.verify().effects, gate.pending()) == (1, [hold])


def test_duplicate_json_keys_are_refused_in_text_and_in_values(gate):
    with pytest.raises(InvalidValue, match="duplicate"):
        parse_json('{"amount": 1, "amount": 20000}')
    with pytest.raises(InvalidValue, match="key"):
        gate.submit("r", "k", "mail", {"to": {1: "ann", "1": "bob"}})
    assert gate.verify().effects == 0


def contents(folder):
    return {file.name: (file.read_bytes(), file.stat().st_mode) for file in folder.iterdir()}


def assert_refused_untouched(path, cause):
    before = contents(path.parent)
    with pytest.raises(JournalError, match=cause):
        Gate(path)
    assert contents(path.parent) == before


@pytest.mark.parametrize("data", [b"\n", b"ab", b"notes\n" * 2000], ids=len)
def test_file_that_is_no_database_is_left_as_it_was(path, data):
    path.write_bytes(data)
    assert_refused_untouched(path, "not an effectgate journal")


@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_someone_elses_database_is_left_as_it_was(path, mode):
    sql(path, f"pragma journal_mode = {mode}")
    sql(path, "create table journal (entry)")
    assert_refused_untouched(path, "not an effectgate journal")


def test_someone_elses_database_with_an_unmerged_log_is_left_as_it_was(path):
    live = path.with_name("live.db")
    with closing(sqlite3.connect(live)) as connection:
        connection.executescript("pragma journal_mode = wal; create table notes (entry)")
        crashed = {Path(f"{path}{end}"): Path(f"{live}{end}").read_bytes() for end in ("", "-wal")}
    for file, data in crashed.items():
        file.write_bytes(data)
    with pytest.raises(JournalError, match="not an effectgate journal"):
        Gate(path)
    assert {file: file.read_bytes() for file in crashed} == crashed


def test_journal_of_a_newer_format_is_left_as_it_was(gate, path):
    gate.close()
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("pragma user_version = 3")
    assert_refused_untouched(path, r"format 3.*Upgrade")


def test_mistyped_path_or_namespace_creates_nothing(gate, path):
    with pytest.raises(JournalError, match="no gate"):
        Gate(path.with_name("gaet.db"), create=False)
    with pytest.raises(JournalError, match="no namespace"):
        Gate(path, namespace="defualt", create=False)
    for unusable in (path.parent / "missing" / "gate.db", path.parent):
        with pytest.raises(JournalError, match="cannot be used"):
            Gate(unusable)
    assert not path.with_name("gaet.db").exists()
    assert sql(path, "select name from namespaces") in ([("default",)], [(b"default",)])
