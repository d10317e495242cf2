"""The client against a real server that is slow, cut off, stopped or killed."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from api.support import LONG, Outside, eventually
from effectgate import Forbidden, Gate, Refused, Unreachable
from effectgate.sidecar import batch, streams
from sidecar.proxy import Proxy

SHORT = 0.5


@pytest.fixture
def proxy(sidecar, socket_path):
    with closing(Proxy(socket_path.with_name("proxy.sock"), socket_path)) as proxy:
        yield proxy


class Agent:
    """Charges from a thread or from an event loop. `before` runs once the stream is open."""

    def __init__(self, gate, world, is_async):
        self.gate, self._is_async = gate, is_async
        self.during = lambda: None

        def pay(order):
            self.during()
            return world.do(order)

        async def pay_async(order):
            return pay(order)

        effect = gate.effect(name="charge", key=lambda order: order)
        self._charge = effect(pay_async if is_async else pay)

    def charge(self, before=lambda: None, after=lambda: None):
        async def main():
            async with self.gate.run("r"):
                before()
                try:
                    return await self._charge("o-1")
                finally:
                    after()

        if self._is_async:
            return asyncio.run(main())
        with self.gate.run("r"):
            before()
            try:
                return self._charge("o-1")
            finally:
                after()


@pytest.fixture
def world(tmp_path):
    return Outside(tmp_path / "outside.txt")


@pytest.fixture
def pool():
    with ThreadPoolExecutor() as pool:
        yield pool


@pytest.fixture(params=["thread", "asyncio", "asyncio beside another loop"])
def open_agent(request, world, monkeypatch):
    if request.param == "asyncio beside another loop":
        monkeypatch.setattr(streams._poller, "claim", lambda loop: False)
    return lambda gate: Agent(gate, world, request.param != "thread")


def state(gate):
    effect = gate.lookup("r", "charge:o-1")
    return effect and effect.state


@pytest.fixture
def batches(monkeypatch):
    """The size of each batch that the server answers. It answers none while `go` is clear."""

    class Batches(list):
        go = threading.Event()

    def answer(inspector, jobs, real=batch.answer):
        sizes.append(len(jobs))
        assert sizes.go.wait(LONG)
        return real(inspector, jobs)

    sizes = Batches()
    sizes.go.set()
    monkeypatch.setattr(batch, "answer", answer)
    return sizes


def test_tasks_share_batches_and_each_gets_its_own_verdict(sidecar, batches):
    gate, keys = sidecar.gate(), [str(n) for n in range(200)]

    async def main():
        await gate.aio.submit("first", "k", "charge", {})
        batches.clear()
        return await asyncio.gather(*(gate.aio.submit(k, k, "charge", {"n": k}) for k in keys))

    assert [verdict.permit.args["n"] for verdict in asyncio.run(main())] == keys
    assert sum(batches) >= len(keys)
    assert len(batches) < 10


def test_threads_that_call_during_a_commit_share_the_next(sidecar, batches):
    gate, keys = sidecar.gate(), [str(n) for n in range(40)]
    gate.submit("first", "k", "charge", {})
    batches.clear()
    batches.go.clear()
    with ThreadPoolExecutor(len(keys)) as callers:
        verdicts = callers.map(lambda k: gate.submit(k, k, "charge", {"n": k}), keys)
        eventually(lambda: len(gate._session.engine._thread_link._outbox.jobs) >= len(keys))
        batches.go.set()
        assert [verdict.permit.args["n"] for verdict in verdicts] == keys
    assert sum(batches) >= len(keys)
    assert len(batches) < 10


def test_resend_after_a_lost_reply_gets_the_same_permit(sidecar, proxy, open_agent, world, pool):
    onlooker = sidecar.gate("approver")
    with Gate(proxy.url, token=sidecar.token(), deadline=LONG) as gate:
        call = pool.submit(open_agent(gate).charge, proxy.lose_replies)
        eventually(lambda: state(onlooker) == "running")
        assert world.seen == []
        proxy.cut()
        assert call.result() == "o-1"
    effect = onlooker.lookup("r", "charge:o-1")
    assert (effect.state, effect.permits, world.seen) == ("done", 1, ["o-1"])


def test_resend_after_a_cancel_gets_no_permit_and_leaves_nothing_running(
    sidecar, proxy, open_agent, world, pool
):
    approver = sidecar.gate("approver")
    with Gate(proxy.url, token=sidecar.token(), deadline=LONG) as gate:
        call = pool.submit(open_agent(gate).charge, proxy.lose_replies)
        eventually(lambda: state(approver) == "running")
        approver.cancel("r")
        proxy.cut()
        with pytest.raises(Refused, match="cancelled"):
            call.result()
        eventually(lambda: state(approver) not in ("running", "in_doubt"))
    assert (state(approver), approver.doubts(), world.seen) == ("refused", [], [])


def test_permit_whose_reply_never_came_is_handed_back(sidecar, proxy, open_agent, world):
    with Gate(proxy.url, token=sidecar.token(), deadline=SHORT) as gate:
        agent = open_agent(gate)
        with pytest.raises(Unreachable):
            agent.charge(proxy.lose_replies, proxy.cut)
        assert world.seen == []
        eventually(lambda: state(gate) not in ("running", "in_doubt"))
        assert agent.charge() == "o-1"
        assert (gate.lookup("r", "charge:o-1").permits, world.seen) == (2, ["o-1"])


def test_result_whose_reply_was_lost_is_recorded_once(sidecar, proxy, open_agent, world, pool):
    onlooker = sidecar.gate("approver")
    with Gate(proxy.url, token=sidecar.token(), deadline=LONG) as gate:
        agent = open_agent(gate)
        agent.during = proxy.lose_replies
        call = pool.submit(agent.charge)
        eventually(lambda: state(onlooker) == "done")
        proxy.cut()
        assert (call.result(), agent.charge(), world.seen) == ("o-1", "o-1", ["o-1"])


def test_killed_sidecar_runs_no_tool_and_the_call_works_afterwards(
    spawn_sidecar, open_agent, world
):
    sidecar = spawn_sidecar()
    with Gate(sidecar.url, token=sidecar.token(), deadline=SHORT) as gate:
        agent = open_agent(gate)
        with pytest.raises(Unreachable, match=r"within 0\.5 seconds"):
            agent.charge(lambda: (sidecar.process.kill(), sidecar.process.wait()))
        assert world.seen == []
        spawn_sidecar()
        assert (when_reachable(agent.charge), world.seen) == ("o-1", ["o-1"])


def test_stopped_sidecar_runs_no_tool_and_the_call_works_afterwards(
    spawn_sidecar, open_agent, world
):
    sidecar = spawn_sidecar()

    def stop():
        sidecar.process.send_signal(signal.SIGSTOP)
        os.waitpid(sidecar.process.pid, os.WUNTRACED)

    with Gate(sidecar.url, token=sidecar.token(), deadline=SHORT) as gate:
        agent = open_agent(gate)
        with pytest.raises(Unreachable, match=r"within 0\.5 seconds"):
            agent.charge(stop)
        assert world.seen == []
        sidecar.process.send_signal(signal.SIGCONT)
        eventually(lambda: when_reachable(lambda: [state(gate)])[0] not in ("running", "in_doubt"))
        assert (when_reachable(agent.charge), world.seen) == ("o-1", ["o-1"])


def when_reachable(call):
    def attempt():
        try:
            return call()
        except Unreachable:
            return None

    return eventually(attempt)


def test_result_that_could_not_be_recorded_is_retried(sidecar, proxy, open_agent, world):
    def go_down():
        proxy.is_down = True
        proxy.cut()

    onlooker = sidecar.gate("approver")
    with Gate(proxy.url, token=sidecar.token(), deadline=SHORT) as gate:
        agent = open_agent(gate)
        agent.during = go_down
        with pytest.raises(Unreachable, match="has run, so do not repeat it"):
            agent.charge()
        assert state(onlooker) == "running"
        proxy.is_down = False
        eventually(lambda: state(onlooker) == "done")
        assert (when_reachable(agent.charge), world.seen) == ("o-1", ["o-1"])


def test_token_revoked_during_the_tool_says_that_the_tool_has_run(sidecar, open_agent, world):
    agent = open_agent(sidecar.gate(name="bot"))
    agent.during = lambda: sidecar.revoke("bot")
    with pytest.raises(Forbidden, match="has run, so do not repeat it"):
        agent.charge()
    assert world.seen == ["o-1"]


PRELUDE = """
import asyncio, os, sys, threading
from concurrent.futures import ThreadPoolExecutor
from effectgate import Gate, Misuse

gate = Gate(sys.argv[1], token=sys.argv[2])

@gate.effect
async def charge(order):
    return order

async def work(name):
    async def one(n):
        async with gate.run(f"{name}-{n}"):
            return await charge(n)
    assert await asyncio.gather(*map(one, range(5))) == list(range(5))
"""
PROGRAMS = {
    "loops in turn": ("for n in range(4): asyncio.run(work(n))", 20),
    "loops at once": (
        "with ThreadPoolExecutor(4) as pool:\n"
        "    list(pool.map(lambda n: asyncio.run(work(n)), range(4)))",
        20,
    ),
    "a loop left open": ("asyncio.new_event_loop().run_until_complete(work(0))", 5),
    "a loop closed by hand": (
        "loop = asyncio.new_event_loop()\nloop.run_until_complete(work(0))\nloop.close()\n"
        "asyncio.run(work(1))",
        10,
    ),
    "closed inside the loop": (
        "async def main():\n    await work(0)\n    await gate.aio.close()\n"
        "    while len(asyncio.all_tasks()) > 1: await asyncio.sleep(0.01)\n"
        "asyncio.run(main())",
        5,
    ),
    "threads only": ("gate.finish(gate.submit('r', 'k', 'charge', {}).permit)", 1),
    "a fork between loops": (
        "asyncio.run(work(0))\n"
        "if not (child := os.fork()):\n    asyncio.run(work(1))\n    os._exit(0)\n"
        "assert os.waitpid(child, 0)[1] == 0\nasyncio.run(work(2))",
        15,
    ),
}


def run_program(sidecar, *parts):
    command = [sys.executable, "-c", "\n".join([PRELUDE, *parts]), sidecar.url, sidecar.token()]
    return subprocess.run(command, capture_output=True, text=True, timeout=LONG)


@pytest.mark.parametrize("ending", ["gate.close()", "pass"], ids=["closed", "never closed"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_program_does_its_work_and_exits_without_a_word(sidecar, name, ending):
    body, effects = PROGRAMS[name]
    done = run_program(sidecar, body, ending)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert sidecar.gate("auditor").verify().effects == effects


def test_child_forked_inside_a_loop_submits_nothing_and_its_parent_carries_on(sidecar):
    program = """
async def main():
    await work(0)
    if not (child := os.fork()):
        try:
            gate.submit("r", "k", "charge", {})
        except Misuse as error:
            print(error, flush=True)
        os._exit(0)
    await work(1)
    print("child's signal:", os.WTERMSIG(os.waitpid(child, 0)[1]))
    await work(2)
asyncio.run(main())
"""
    done = run_program(sidecar, program)
    assert done.returncode == 0, done.stderr
    # The threads that grpcio restarts in such a child sometimes abort it before it can be told.
    is_aborted = f"signal: {signal.SIGABRT:d}" in done.stdout
    assert is_aborted or ("forkserver" in done.stdout and "signal: 0" in done.stdout), done.stderr
    assert sidecar.gate("auditor").verify().effects == 15
