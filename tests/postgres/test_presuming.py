"""A lone writer commits in one round trip, and only if the journal is as it presumed."""

from contextlib import closing, suppress

import pytest

from api.support import ALLOW, LONG, eventually, perform
from effectgate import JournalError
from effectgate.journal import follower, postgres
from effectgate.journal.catalog import Interrupted
from effectgate.journal.copying import copy_gate
from effectgate.journal.store import open_store
from postgres.relay import cut
from postgres.test_outages import KEY, MARKER, lose_answer, lose_request, submits

HOUR = 3600 * 10**6


@pytest.fixture(autouse=True)
def eager(monkeypatch):
    """It presumes whenever it can, however slow this machine is."""
    for name in "CALM_COMMITS", "CALM_COMMITS_AFTER_A_MISS":
        monkeypatch.setattr(postgres, name, 1)
    for name in "LOOK_MICROSECONDS", "SLACK_MICROSECONDS", "MICROSECONDS_PER_LOOK":
        monkeypatch.setattr(postgres, name, HOUR)


@pytest.fixture
def lone(relay, open_gate, outside):
    gate = open_gate(relay.url, ALLOW, lease=3600)
    perform(gate, outside, "r", "first")
    return gate


@pytest.fixture
def store(relay):
    """It has written one row, and presumes that this is the last."""
    store = open_store(relay.url, "default", create=True)
    store.begin()
    assert list(store.rows_from(0)) == []
    append(store, 0, b"head")
    store.commit()
    assert store.presume(b"head")
    yield store
    store.disconnect()


@pytest.fixture
def other(url, store):
    other = open_store(url, "default", create=False)
    yield other
    other.disconnect()


def append(store, first, hash):
    store.append(first, 0, hash, bytes(10), hash, b"")


def hashes(sql):
    return [hash for (hash,) in sql("select hash from journal order by first")]


def send(gate, outside, key):
    return perform(gate, outside, "r", key, args={"to": key})


def round_trips(relay, gate, outside, key):
    before = relay.messages
    assert send(gate, outside, key).kind == "released"
    return relay.messages - before


def test_whole_call_is_two_round_trips(relay, lone, outside):
    assert round_trips(relay, lone, outside, "k") == 2


def test_alternating_writers_run_each_effect_once(lone, open_gate, outside):
    gates, keys = [lone, open_gate(policy=None)], [f"k{n}" for n in range(10)]
    for key in keys:
        assert [send(gate, outside, key).kind for gate in gates] == ["released", "replayed"]
        gates.reverse()
    assert outside.seen == ["first", *keys]
    assert lone.verify()


def test_stale_writer_releases_nothing_after_anothers_cancel(lone, open_gate, outside):
    open_gate(policy=None).cancel("r")
    verdict = perform(lone, outside, "r", "k")
    assert (verdict.kind, verdict.reason, outside.seen) == ("refused", "cancelled", ["first"])


@pytest.mark.parametrize("is_cut", [False, True])
def test_write_that_appends_nothing_is_checked_too(relay, lone, open_gate, outside, is_cut):
    perform(open_gate(policy=None), outside, "unheard-of", "k")
    if is_cut:
        relay.cut()
    assert lone.close_run("unheard-of").cancelled


def test_writer_that_was_wrong_takes_the_lock_first_for_a_while(
    relay, lone, open_gate, outside, monkeypatch
):
    monkeypatch.setattr(postgres, "CALM_COMMITS_AFTER_A_MISS", 6)
    send(open_gate(policy=None), outside, "other")
    send(lone, outside, "wrong")
    assert [round_trips(relay, lone, outside, key) for key in "abc"] == [4, 4, 2]


def test_read_is_not_answered_after_anothers_row(store, other):
    other.begin()
    append(other, 1, b"other")
    other.commit()
    with pytest.raises(Interrupted):
        store.page(0)


def test_read_takes_the_lock_and_commits_nothing(store, sql):
    append(store, 1, b"own")
    assert len(store.page(0)) == 2
    assert len(sql("select pid from pg_locks where locktype = 'advisory'")) == 1
    assert hashes(sql) == [b"head"]
    store.commit()
    assert hashes(sql) == [b"head", b"own"]


def test_nothing_is_appended_while_another_has_the_lock(store, other, sql):
    other.begin()
    append(store, 1, b"own")
    with pytest.raises(Interrupted):
        store.commit()
    assert hashes(sql) == [b"head"]


@pytest.mark.parametrize("archived", [[1], [0, 1]])
def test_gap_that_archiving_left_is_not_filled(store, other, sql, archived):
    other.begin()
    append(other, 1, b"archived")
    append(other, 2, b"last")
    other.delete_rows(archived)
    other.commit()
    append(store, 1, b"own")
    with pytest.raises(Interrupted):
        store.commit()
    assert b"own" not in hashes(sql)


@pytest.mark.parametrize("error", [-HOUR // 2, HOUR // 2])
def test_time_that_is_not_the_servers_is_turned_down(store, sql, monkeypatch, error):
    store.commit()
    monkeypatch.setattr(postgres, "SLACK_MICROSECONDS", HOUR // 4)
    monkeypatch.setattr(store, "now", lambda now=store.now: now() + error)
    assert store.presume(b"head")
    append(store, 1, b"own")
    with pytest.raises(Interrupted):
        store.commit()
    assert hashes(sql) == [b"head"]


@pytest.mark.parametrize("fault", [lose_request, lose_answer])
def test_commit_of_unknown_outcome_is_made_once(relay, lone, outside, fault):
    relay.on(MARKER, fault)
    assert perform(lone, outside, "r", KEY).kind == "released"
    assert relay.sprung.wait(LONG)
    assert (outside.seen, submits(lone)) == (["first", KEY], ["released"])


def test_commit_that_arrives_late_cannot_take_effect(relay, store, sql):
    held_back = []
    relay.on(MARKER, lambda data, client, server: (held_back.append((server, data)), cut(client)))
    append(store, 1, MARKER)
    with pytest.raises(Interrupted):
        store.commit()
    [(server, data)] = held_back
    with closing(server), suppress(OSError):
        server.sendall(data)
    eventually(
        lambda: not sql("select 1 from pg_stat_activity where application_name = 'effectgate'")
    )
    assert hashes(sql) == [b"head"]


@pytest.mark.parametrize(
    "failure", ["raise 'no'", "perform pg_terminate_backend(pg_backend_pid()), pg_sleep(9)"]
)
def test_commit_that_fails_after_its_insert_releases_nothing(lone, outside, sql, failure):
    sql(f"create function fail() returns trigger language plpgsql as $$ begin {failure}; end $$")
    sql(
        "create constraint trigger at_commit after insert on journal initially deferred"
        " for each row execute function fail()"
    )
    with pytest.raises(JournalError):
        perform(lone, outside, "r", "k")
    sql("drop trigger at_commit on journal")
    assert outside.seen == ["first"]


def test_move_stops_a_lone_writer(url, lone, outside, tmp_path):
    copy_gate(url, f"{tmp_path}/new.db", move=True)
    for call in lambda: perform(lone, outside, "r", "k"), lone.close:
        with pytest.raises(JournalError, match="was moved"):
            call()
    assert outside.seen == ["first"]


def test_lone_writer_makes_checkpoints(lone, outside, sql, monkeypatch):
    monkeypatch.setattr(follower, "CHECKPOINT_WORK", 1)
    perform(lone, outside, "r", "k")
    assert sql("select number from blobs")
    assert perform(lone, outside, "r", "first").kind == "replayed"
    assert lone.verify()
