"""Both stores do what `Store` says, and PostgreSQL's does it in few round trips."""

import asyncio
import random
import time
from multiprocessing import get_context

import pytest

from api.support import ALLOW, exit_code, perform
from effectgate.journal.records import Row
from effectgate.journal.store import open_store


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    url = tmp_path / "gate.db" if request.param == "sqlite" else request.getfixturevalue("url")
    store = open_store(url, "default", create=True)
    yield store
    store.disconnect()


def row(first):
    return Row(first, first, b"commands", bytes(10), first.to_bytes(32))


def test_blobs_come_back_as_they_were_put(store):
    noise = random.Random(1).randbytes
    wanted = {n: noise(10_000) for n in range(600)} | {n: noise(n % 3) for n in range(600, 20_000)}
    wanted[2**32 - 1] = b"last"
    store.begin()
    store.put_blobs([(7, b"replaced"), (7, b"twice"), *wanted.items(), (30_000, b"deleted")])
    store.delete_blobs([30_000, 30_001])
    assert store.blobs(7, 1) == [(7, wanted[7])]
    store.commit()
    assert store.blobs(0, 2**32) == list(wanted.items())
    assert store.blob_numbers(19_998, 5) == [19_998, 19_999, 2**32 - 1]


def test_rows_are_found_across_gaps_and_pages(store):
    store.begin()
    for first in range(1500):
        store.append(*row(first), bytes(2000))
    store.delete_rows(range(100, 200))
    store.commit()
    kept = [row(first) for first in range(1500) if not 100 <= first < 200]
    assert list(store.rows_from(0)) == kept
    assert store.row_holding(150) == (row(99), bytes(2000))
    assert [each for each, _ in store.page(0)] == kept[:523]


def test_what_is_not_committed_leaves_nothing(store):
    store.begin()
    store.append(*row(0), b"")
    store.put_blobs([(0, b"x")])
    assert list(store.rows_from(0)) == [row(0)]
    store.disconnect()
    store.connect()
    store.begin()
    assert (list(store.rows_from(0)), store.blobs(0, 1)) == ([], [])


def test_snapshot_holds_nobody_up_and_sees_nothing_later(store):
    other = store.another()
    other.connect()
    other.snapshot()
    assert other.page(0) == []
    store.begin()
    store.append(*row(0), b"")
    store.commit()
    assert other.page(0) == []
    other.commit()
    assert other.page(0) == [(row(0), b"")]
    other.disconnect()


def test_write_is_two_round_trips_and_read_one(relay, open_gate, outside):
    gate = open_gate(relay.url, ALLOW, lease=3600)
    perform(gate, outside, "r", "first")
    before = relay.messages
    permit = gate.submit("r", "k", "mail", {}).permit
    assert relay.messages - before == 2
    gate.lookup_run("r")
    assert relay.messages - before == 3
    gate.finish(permit, None)


def test_time_is_the_servers(open_gate, sql, outside, monkeypatch):
    real = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: real() + 10**18)
    monkeypatch.setattr(time, "time", lambda: real() / 1e9 + 10**9)
    [(before,)] = sql("select now()")
    gate = open_gate()
    hold = gate.submit("r", "k", "refund", {"amount": 1}).hold
    assert [each.id for each in gate.pending()] == [hold.id]  # by this clock it has expired
    [(after,)] = sql("select now() + interval '1 second'")
    assert before <= gate.timeline("r").events[0].time <= after


def test_tasks_of_one_turn_share_a_commit(open_gate, sql):
    async def submit_all():
        await asyncio.gather(*(gate.aio.submit(f"r{n}", "k", "mail", {}) for n in range(128)))

    gate, commits = open_gate(lease=3600), "select count(distinct xmin::text) from journal"
    [(before,)] = sql(commits)
    asyncio.run(submit_all())
    assert sql(commits) == [(before + 1,)]


@pytest.mark.forks
def test_forked_child_has_a_connection_of_its_own(gate, outside):
    gate.wait(gate.submit("held", "k", "refund", {"amount": 1}).hold.id, 0.01)  # it now listens
    child = get_context("fork").Process(target=perform, args=(gate, outside, "r", "child"))
    child.start()
    perform(gate, outside, "other", "parent")
    assert (exit_code(child), sorted(outside.seen)) == (0, ["child", "parent"])
    assert perform(gate, outside, "r", "child").kind == "replayed"
