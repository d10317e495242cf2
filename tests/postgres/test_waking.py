"""Waiters hear of decisions made through another connection. Polling is switched off."""

import asyncio
import threading
from contextlib import closing
from tempfile import TemporaryDirectory

import grpc
import pytest

from api.support import LONG, Shop, eventually, perform
from effectgate import Refused
from effectgate.client import submitting
from effectgate.sidecar import schema
from effectgate.sidecar.server import Server

NEVER = 100 * LONG
LISTENERS = """select pid from pg_stat_activity
    where datname = current_database() and query like 'listen %' and state = 'idle'"""


@pytest.fixture(autouse=True)
def no_polling(monkeypatch):
    monkeypatch.setattr(submitting, "_PAUSE_SECONDS", (NEVER, NEVER))


@pytest.fixture
def hold(gate):
    return gate.submit("r", "k", "refund", {"amount": 1}).hold.id


@pytest.fixture
def asleep(gate, sql):
    """Waits until the gate listens, and somebody has gone back to sleep since."""

    def asleep(bell=gate._session.engine.bell):
        eventually(lambda: sql(LISTENERS) and bell.rings > 1)
        eventually(lambda: bell._sleepers)

    return asleep


@pytest.mark.parametrize("style", ["sync", "async"])
def test_wait_ends_on_a_decision(gate, open_gate, hold, threads, asleep, style):
    if style == "sync":
        waiting = threads.submit(gate.wait, hold, NEVER)
    else:
        waiting = threads.submit(asyncio.run, gate.aio.wait(hold, NEVER))
    asleep()
    open_gate().approve(hold, by="dana")
    assert waiting.result(LONG).state == "approved"


def test_watch_hears_of_a_new_hold(gate, open_gate, hold, threads, asleep):
    watching = threads.submit(gate.watch, 1, wait=NEVER)
    asleep()
    open_gate().submit("other", "k", "refund", {"amount": 2})
    assert [change.run for change in watching.result(LONG)] == ["other"]


@pytest.mark.parametrize("is_approved", [True, False])
def test_waiting_call_goes_on(gate, open_gate, outside, threads, asleep, is_approved):
    def call():
        with gate.run("r", wait=NEVER):
            return Shop(gate, outside).refund("o-1")

    calling, other = threads.submit(call), open_gate()
    asleep()
    if is_approved:
        other.approve(other.pending()[0].id, by="dana")
    else:
        other.cancel("r")
    assert isinstance(calling.exception(LONG), type(None) if is_approved else Refused)
    assert outside.seen == ["refund o-1 900"] * is_approved


def test_decision_made_while_nobody_listened_is_noticed(
    gate, open_gate, hold, threads, asleep, sql
):
    waiting, other = threads.submit(gate.wait, hold, NEVER), open_gate()
    asleep()
    sql("select pg_terminate_backend(%s, 10000)", sql(LISTENERS)[0][0])
    other.approve(hold, by="dana")
    assert waiting.result(LONG).state == "approved"


def test_sidecars_watch_hears_of_a_decision(url, gate, hold, sql):
    with (
        TemporaryDirectory(prefix="eg") as folder,
        Server(url, f"unix:{folder}/gate.sock") as server,
        grpc.insecure_channel(server.url) as channel,
    ):
        token = server.tokens.create("dana", "approver")
        method = schema.METHODS["Watch"]
        watch = channel.unary_stream(f"/{schema.SERVICE}/Watch")(
            schema.MESSAGES[method.input_type.name](after=1).SerializeToString(),
            metadata=[("authorization", f"Bearer {token}")],
            timeout=LONG,
        )
        eventually(lambda: sql(LISTENERS))
        gate.reject(hold, by="dana")
        assert schema.MESSAGES[method.output_type.name].FromString(next(watch)).state == "rejected"


def test_plain_calls_notify_nobody(cluster, url, gate, outside):
    with closing(cluster.connect(url)) as listener:
        listener.execute(f"listen {gate._session.engine._book.store._channel}")
        with gate.run("r"):
            Shop(gate, outside).mail("ann")
        perform(gate, outside, "r", "k")
        gate.submit("r", "held", "refund", {"amount": 1})
        gate.cancel("r")
        heard = [len(each.payload) for each in listener.notifies(timeout=LONG, stop_after=2)]
    assert heard == [2, 512]  # one run, then all


def test_closing_ends_the_listener(gate, hold, sql):
    before = set(threading.enumerate())
    gate.wait(hold, 0.01)
    started = {each for each in set(threading.enumerate()) - before if "listener" in each.name}
    gate.close()
    assert [each.is_alive() for each in started] == [False]
