"""SIGKILL, again and again, under load. It does not cut the power: tests/journal covers writes."""

import asyncio
import itertools
import os
import random
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

from api.support import ASK_REFUNDS, LONG, Outside, eventually
from effectgate import Gate, Held, InDoubt, Policy, Refused, Unreachable
from effectgate.sidecar.tokens import TokenStore

KILLS, THREADS, TASKS = 100, 4, 8
# Imports once and never starts gRPC itself, so that each new server is only a fork away.
RESTARTER = """
import os, sys
from effectgate.sidecar.server import Server

while child := os.fork():
    if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) != -9:
        sys.exit()
server = Server(*sys.argv[1:])
print(os.getpid(), flush=True)
sys.stdin.read()
os._exit(0)
"""


class Load:
    """Callers who note each answer that they were given, and each effect in `outside`."""

    def __init__(self, agent, hasty, approver, outside):
        self.agent, self.hasty, self.approver, self.outside = agent, hasty, approver, outside
        self.stop = threading.Event()
        self.receipts, self.holds, self.decisions, self.refunded = [], [], {}, {}
        self.gave_up = 0
        self._calls = itertools.count()

        def pay(order, run):
            return outside.do(f"charge {order} {run}")

        async def pay_async(order, run):
            await asyncio.sleep(0)
            return pay(order, run)

        by_order = {"name": "charge", "key": lambda order, **_: order, "ignore": ["run"]}
        self.charge = agent.effect(**by_order)(pay)
        self.charge_async = agent.effect(**by_order)(pay_async)
        self.charge_hastily = hasty.effect(**by_order)(pay)
        self.refund = agent.effect(name="refund")(
            lambda run, amount=900: outside.do(f"refund {run} {amount}")
        )

    def orders(self):
        """Each order comes up twice, in two runs that race for it."""
        while not self.stop.is_set():
            number = next(self._calls)
            yield f"o{number // 2}", f"r{number}"

    def charge_from_a_thread(self):
        for order, run in self.orders():
            with self.agent.run(run):
                self.receipts.append((order, self.charge(order, run)))

    def charge_from_tasks(self):
        async def task():
            for order, run in self.orders():
                async with self.agent.run(run):
                    self.receipts.append((order, await self.charge_async(order, run)))

        async def main():
            await asyncio.gather(*(task() for _ in range(TASKS)))

        asyncio.run(main())

    def charge_with_a_short_deadline(self):
        """Gives up while the sidecar is down, and tries the same run again."""
        order = 0
        while not self.stop.is_set():
            try:
                with suppress(InDoubt), self.hasty.run(run := f"hasty{order}"):
                    self.receipts.append((f"h{order}", self.charge_hastily(f"h{order}", run)))
                order += 1
            except Unreachable:
                self.gave_up += 1

    def refund_with_approval(self):
        for number in itertools.takewhile(lambda _: not self.stop.is_set(), itertools.count()):
            run = f"refund{number}"
            try:
                with self.agent.run(run):
                    self.refund(run)
            except Held as held:
                self.holds.append(hold := held.hold)
            else:
                raise AssertionError("it ran without approval")
            decide = self.approver.approve if number % 3 else self.approver.reject
            self.decisions[hold.id] = decide(hold.id, by="dana").state
            with suppress(Refused), self.agent.run(run):
                self.refunded[hold.id] = self.refund(run)


def test_a_hundred_kills_lose_no_verdict_and_repeat_no_effect(tmp_path, socket_path, capsys):
    path, url = tmp_path / "gate.db", f"unix:{socket_path}"
    outside, pauses, start = Outside(tmp_path / "outside.txt"), random.Random(0), time.monotonic()
    Gate(path, Policy.parse(ASK_REFUNDS)).close()
    with closing(TokenStore(path)) as tokens:
        agent, approver = tokens.create("bot", "agent"), tokens.create("dana", "approver")

    with ExitStack() as stack:
        command = [sys.executable, "-c", RESTARTER, path, url]
        servers = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        stack.callback(servers.communicate)
        server = int(servers.stdout.readline())
        callers = (agent, LONG), (agent, 0.05), (approver, LONG)
        gates = [open_gate(url, token, deadline) for token, deadline in callers]
        load = Load(*gates, outside)
        work = [load.charge_from_tasks, load.charge_with_a_short_deadline]
        work += [load.refund_with_approval] + [load.charge_from_a_thread] * THREADS
        pool = stack.enter_context(ThreadPoolExecutor(len(work)))
        stack.callback(load.stop.set)
        running = [pool.submit(each) for each in work]

        for _ in range(KILLS):
            # Each server has to have served threads or tasks, and a person, before it dies.
            receipts, decisions = len(load.receipts) + 2 * TASKS, len(load.decisions)
            eventually(
                lambda receipts=receipts, decisions=decisions: (
                    any(each.done() for each in running)
                    or (len(load.receipts) > receipts and len(load.decisions) > decisions)
                )
            )
            assert not [each.result() for each in running if each.done()]
            time.sleep(pauses.uniform(0, 0.05))
            os.kill(server, signal.SIGKILL)
            server = int(servers.stdout.readline())

        load.stop.set()
        for each in running:
            each.result()
        with Gate(url, token=approver) as onlooker:
            # What the hasty caller still owes is sent in the background.
            eventually(lambda: all(is_recorded(onlooker, line) for line in hasty_lines(outside)))
            eventually(lambda: not onlooker.doubts())
        for gate in gates:
            with suppress(Unreachable):
                gate.close()

    seen = outside.seen
    performed = Counter(tuple(line.split()[:2]) for line in seen)
    assert [effect for effect, times in performed.items() if times > 1] == []
    charges = {line.split()[1]: line for line in seen if line.startswith("charge")}
    assert [each for each in load.receipts if charges.get(each[0]) != each[1]] == []
    approved = {hold for hold, state in load.decisions.items() if state == "approved"}
    assert load.refunded.keys() == approved
    assert sorted(load.refunded.values()) == sorted(set(seen) - set(charges.values()))

    with Gate(path) as journal:
        assert [line for line in charges.values() if not is_recorded(journal, line)] == []
        for hold in load.holds:
            stored = journal.lookup_hold(hold.id)
            assert (stored.state, stored.by) == (load.decisions[hold.id], "dana")
            assert journal.lookup(hold.run, hold.key).result == load.refunded.get(hold.id)
        assert (journal.pending(), journal.doubts()) == ([], [])
        audit = journal.verify()
    assert audit.effects >= len(charges) + len(load.holds)
    assert audit.records < 100 * audit.effects  # retries must not multiply
    with capsys.disabled():
        print(
            f"\n{KILLS} kills in {time.monotonic() - start:.0f} s: {len(load.receipts):,} results"
            f" and {len(load.decisions):,} decisions acknowledged, none lost; {len(seen):,}"
            f" effects, none twice; {load.gave_up} calls past their deadline;"
            f" {audit.records:,} records verify"
        )


def open_gate(url, token, deadline):
    def attempt():
        with suppress(Unreachable):  # a busy machine can miss the short deadline
            return Gate(url, token=token, deadline=deadline, lease=10 * LONG)

    return eventually(attempt)


def hasty_lines(outside):
    return [line for line in outside.seen if line.startswith("charge h")]


def is_recorded(gate, line):
    _, order, run = line.split()
    effect = gate.lookup(run, f"charge:{order}")
    return effect is not None and (effect.state, effect.result) == ("done", line)
