"""Restarts, failovers, cut connections and stalled holders of the lock."""

import logging
import os
import signal
import time
from contextlib import closing, suppress

import pytest

from api.support import ALLOW, LONG, eventually, exit_code, perform, processes
from effectgate import Gate, JournalDamaged, JournalError, Policy, Unavailable
from effectgate.journal import postgres_session
from effectgate.journal.catalog import Interrupted
from effectgate.journal.store import open_store
from effectgate.sidecar.server import Server
from effectgate.sidecar.tokens import TokenStore
from postgres.cluster import Cluster
from postgres.relay import Relay, cut
from postgres.workers import freeze_with_the_lock

MARKER = b"the-marked-key"
KEY = MARKER.decode()
HOLDERS = """select wait_event from pg_locks join pg_stat_activity using (pid)
    where locktype = 'advisory' and granted and datname = current_database()"""


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(postgres_session, "STALL_SECONDS", 0.2)
    # Otherwise the server's own timeout would end an idle holder, and prove nothing.
    monkeypatch.setattr(postgres_session, "LOCK_WAIT_SECONDS", 10)


def submits(gate):
    return [e.answer for e in gate.timeline("r").events if (e.action, e.key) == ("submit", KEY)]


@pytest.mark.parametrize("mode", ["fast", "kill"])
def test_calls_wait_out_a_restart(cluster, url, gate, outside, threads, mode):
    with closing(TokenStore(url)) as tokens:
        token = tokens.create("dana", "approver")
        perform(gate, outside, "r", "before")
        cluster.kill() if mode == "kill" else cluster.stop()
        during = threads.submit(perform, gate, outside, "r", "during")
        cluster.start()
        assert during.result().kind == "released"
        assert perform(gate, outside, "r", "before").kind == "replayed"
        assert tokens.authenticate(token).name == "dana"
    assert outside.seen == ["before", "during"]


def test_long_outage_releases_nothing_and_the_gate_recovers(cluster, gate, outside, monkeypatch):
    cluster.stop()
    with monkeypatch.context() as patch:
        patch.setattr(postgres_session, "RECONNECT_SECONDS", 0.1)
        try:
            with pytest.raises(JournalError, match="is unreachable"):
                perform(gate, outside, "r", "k")
        finally:
            cluster.start()
    assert outside.seen == []
    perform(gate, outside, "r", "k")
    assert outside.seen == ["k"]


@pytest.mark.parametrize("noticed_by", [None, "default"], ids=["tokens", "engine"])
def test_sidecar_tells_caller_and_log_why_it_cannot_answer(
    relay, outside, monkeypatch, caplog, tmp_path, noticed_by
):
    caplog.set_level(logging.INFO, "effectgate.sidecar")
    monkeypatch.setattr(postgres_session, "RECONNECT_SECONDS", 0.05)
    monkeypatch.setattr("effectgate.sidecar.tokens._TRUST_SECONDS", 3600 if noticed_by else 0)
    with Server(relay.url, f"unix:{tmp_path}/s", {"default": Policy.parse(ALLOW)}) as server:
        token = server.tokens.create("ann", "agent")
        with Gate(server.url, token=token, deadline=1) as gate:
            perform(gate, outside, "r", "before")
            target, relay.target = relay.target, relay.target.with_name("gone")
            relay.cut()
            status = "" if noticed_by else "UNAVAILABLE: "
            for _ in range(2):
                with pytest.raises(Unavailable, match=f"{status}The journal .* is unreachable: ."):
                    gate.lookup_run("r")
            relay.target = target
            perform(gate, outside, "r", "after")
    assert outside.seen == ["before", "after"]
    failed, recovered = [each for each in caplog.records if each.msg.startswith("journal_")]
    assert (failed.msg, failed.fields["namespace"]) == ("journal_failed", noticed_by)
    assert "is unreachable" in failed.fields["error"]
    assert (recovered.msg, recovered.fields) == ("journal_recovered", {"namespace": noticed_by})
    assert not [each for each in caplog.records if each.exc_info]


def lose_request(data, client, server):
    cut(client, server)


def lose_answer(data, client, server):
    server.sendall(data)
    cut(client)


@pytest.mark.parametrize("fault", [lose_request, lose_answer])
def test_commit_of_unknown_outcome_is_made_once(relay, open_gate, outside, fault):
    gate = open_gate(relay.url)
    relay.on(MARKER, fault)
    assert perform(gate, outside, "r", KEY).kind == "released"
    assert relay.sprung.wait(LONG)
    assert (outside.seen, submits(gate)) == ([KEY], ["released"])


@pytest.mark.parametrize("fault", [lose_request, lose_answer])
def test_commit_with_no_row_is_looked_up_too(relay, fault):
    with closing(TokenStore(relay.url)) as tokens:
        relay.on(MARKER, fault)
        token = tokens.create(KEY, "agent")
        assert relay.sprung.wait(LONG)
        assert [each.number for each in tokens.list()] == [tokens.authenticate(token).number]


def test_commit_that_arrives_late_cannot_take_effect(relay, url, sql):
    held_back = []
    with_relay = open_store(relay.url, "default", create=True)
    relay.on(MARKER, lambda data, client, server: (held_back.append((server, data)), cut(client)))
    with_relay.begin()
    with_relay.append(0, 0, MARKER, bytes(10), b"hash", b"")
    with pytest.raises(Interrupted):
        with_relay.commit()
    [(server, data)] = held_back
    with suppress(OSError):
        server.sendall(data)
    eventually(lambda: not sql(HOLDERS))
    assert sql("select first from journal") == []


def test_outcome_that_cannot_be_looked_up_releases_nothing(relay, open_gate, outside, monkeypatch):
    gate, target = open_gate(relay.url), relay.target

    def lose_the_server(data, client, server):
        relay.target = target.with_name("gone")
        lose_answer(data, client, server)

    relay.on(MARKER, lose_the_server)
    monkeypatch.setattr(postgres_session, "RECONNECT_SECONDS", 0.1)
    with pytest.raises(JournalError, match="could not be looked up"):
        perform(gate, outside, "r", KEY)
    relay.target = target
    assert outside.seen == []
    eventually(lambda: perform(gate, outside, "r", KEY).kind == "released")
    assert outside.seen == [KEY]


def test_failover_is_followed_unless_it_lost_commits(outside):
    with Cluster() as primary, closing(Relay(primary, primary.url())) as relay:
        gate = Gate(relay.url, Policy.parse(ALLOW))
        perform(gate, outside, "r", "replicated")
        with Cluster(copy_of=primary, standby=True) as standby:
            for extra in "", "&target_session_attrs=any":
                with pytest.raises(JournalError, match="standby"):
                    Gate(standby.url() + extra)
            with standby.connect() as connection:
                connection.execute("select pg_promote(false)")
            relay.target = standby.socket
            relay.cut()
            assert perform(gate, outside, "r", "replicated").kind == "replayed"
            perform(gate, outside, "r", "lost")
        relay.target = primary.socket
        for _ in range(2):
            with pytest.raises(JournalDamaged, match="is gone"):
                perform(gate, outside, "r", "lost")
        with suppress(JournalDamaged):
            gate.close()
    assert outside.seen == ["replicated", "lost"]


def test_namespaces_commit_independently(url, open_gate, outside, sql):
    holder = open_store(url, "busy", create=True)
    holder.begin()
    perform(open_gate(namespace="free"), outside, "r", "k")
    assert (outside.seen, len(sql(HOLDERS))) == (["k"], 1)
    holder.disconnect()


def test_frozen_holder_is_cut_off_and_commits_nothing(url, gate, outside, sql, spawn, impatient):
    woke = processes.Event()
    frozen = spawn(freeze_with_the_lock, url, woke)
    eventually(lambda: sql(HOLDERS))
    perform(gate, outside, "r", "k")
    eventually(lambda: woke.is_set() or os.kill(frozen.pid, signal.SIGCONT))
    assert (exit_code(frozen), outside.seen) == (0, ["k"])
    assert sql("select data from blobs where number = 12345") == []


@pytest.mark.parametrize("stall", ["ClientRead", "ClientWrite"])
def test_holder_that_stalls_in_a_message_is_cut_off(
    relay, gate, outside, sql, threads, impatient, stall
):
    holder = open_store(relay.url, "default", create=False)
    holder.begin()
    holder.put_blobs((n, bytes(100_000)) for n in range(1000, 1050))
    holder.blob_numbers(0, 1)
    share = slice(-20) if stall == "ClientRead" else slice(None)
    relay.on(b"data from blobs", lambda data, client, server: server.sendall(data[share]))
    stalled = threads.submit(holder.blobs, 1000, 50)
    eventually(lambda: relay.sprung.is_set() and sql(HOLDERS) == [(stall,)])
    perform(gate, outside, "r", "k")
    assert outside.seen == ["k"]
    relay.cut()
    assert isinstance(stalled.exception(), Interrupted)
    holder.disconnect()


def test_slow_holder_keeps_the_lock(url, gate, outside, sql, threads):
    holder = open_store(url, "default", create=False)
    holder.begin()
    waiter = threads.submit(perform, gate, outside, "r", "k")
    time.sleep(1.5)
    holder.put_blobs([(12345, b"slow")])
    assert outside.seen == []
    holder.commit()
    holder.disconnect()
    assert waiter.result().kind == "released"
    assert sql("select data from blobs where number = 12345") == [(b"slow",)]


def test_holder_waits_out_a_rewrite_of_the_tables(cluster, url, threads):
    holder = open_store(url, "default", create=True)
    holder.begin()
    with cluster.connect(url) as rewriter, rewriter.transaction():
        rewriter.execute("lock table effectgate.blobs")
        reading = threads.submit(holder.blobs, 0, 1)
        time.sleep(0.7)  # longer than one round of waiting for the namespace's lock
    assert reading.result() == []
    holder.disconnect()
