"""The sidecar through the public client, beside SOUNDGATE's server and beside bare gRPC."""

import asyncio
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks import admission, echo
from benchmarks.harness import Contender, Figure, Figures, refunds, take_turns, timed
from effectgate import Gate, Unreachable
from effectgate.sidecar.tokens import TokenStore

POLICY = 'default = "deny"\n[[rule]]\ntool = "refund"\nthen = "allow"\n'
# No call of the benchmark exceeds them.
LIMITS = {
    "calls per run": 'per = "run"\ncalls = 1_000_000_000',
    "a sum a day": 'per = "gate"\nsum = "amount"\nmax = 1_000_000_000_000\nwindow = "24h"',
    "calls at a time": 'per = "gate"\nconcurrent = 1000',
    "a sum per order": 'per = "args.order_id"\nsum = "amount"\nmax = 1000',
}
CALLERS = 1, 8, 32, 128, 512


@dataclass
class Options:
    admissions: int = 1_000_000
    callers: tuple[int, ...] = CALLERS
    peer_server: str | None = None
    peer_load: str | None = None


class Load(NamedTuple):
    rate: float
    p50: float
    p99: float


@contextmanager
def running(*command: object) -> Iterator[None]:
    quiet = subprocess.DEVNULL
    with subprocess.Popen(list(map(str, command)), stdout=quiet, stderr=quiet) as process:
        try:
            yield
        finally:
            process.kill()


@contextmanager
def sidecar(folder: Path, rules: str = POLICY) -> Iterator[Gate]:
    """A new journal and server, and an agent's Gate on it. Both sides use TCP on loopback."""
    with TemporaryDirectory(dir=folder) as name, ExitStack() as stack:
        journal, policy, address = Path(name, "gate.db"), Path(name, "policy.toml"), free_address()
        policy.write_text(rules, encoding="utf-8")
        tokens = TokenStore(journal)
        token = tokens.create("bench", "agent")
        tokens.close()
        serve = "serve", "--gate", journal, "--policy", policy, "--listen", address
        stack.enter_context(running(sys.executable, "-m", "effectgate", *serve))
        wait_for(address)
        gate = Gate(f"grpc://{address}", token=token, deadline=2)
        yield gate
        with suppress(Unreachable):  # it is marking a million unused permits as in doubt
            gate.close()


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def wait_for(address: str) -> None:
    host, port = address.split(":")
    for _ in range(600):
        with suppress(ConnectionRefusedError), socket.create_connection((host, int(port))):
            return
        time.sleep(0.05)
    raise RuntimeError(f"Nothing listens on {address}")


def ours(gate: Gate, callers: int, count: int, *, finish: bool) -> Load:
    shares = [refunds(-(-count // callers)) for _ in range(callers)]
    times: list[float] = []

    async def caller(share: int) -> None:
        submit, clock, note = gate.aio.submit, time.perf_counter, times.append
        for key, tool, args in shares[share]:
            start = clock()
            permit = (await submit("run", key, tool, args)).permit
            if permit is None:
                raise AssertionError(f"{key} was not released")
            if finish:
                await gate.aio.finish(permit, {"refunded": args["amount"]})
            note(clock() - start)

    async def everyone() -> None:
        await asyncio.gather(*map(caller, range(callers)))

    seconds = timed(lambda: asyncio.run(everyone()))
    times.sort()
    return Load(len(times) / seconds, *(times[int(len(times) * q)] * 1e6 for q in (0.5, 0.99)))


def theirs(folder: Path, options: Options, callers: int) -> Load:
    address, each = free_address(), -(-options.admissions // callers)
    with (
        TemporaryDirectory(dir=folder) as name,
        running(options.peer_server, address, f"{name}/wal"),
    ):
        wait_for(address)
        command = [str(options.peer_load), address, str(callers), str(each)]
        fields = dict(re.findall(r"(\w+)=([\d.]+)", subprocess.check_output(command, text=True)))
    return Load(*(float(fields[name]) for name in ("thpt_adm_per_s", "p50_us", "p99_us")))


def _figure(who: str, callers: int, load: Load) -> Figure:
    what = f"{callers:>3} callers, {who}: p50 {load.p50:,.0f} µs, p99 {load.p99:,.0f} µs"
    return Figure(what, load.rate, "/s")


def throughput(folder: Path, options: Options) -> Figures:
    """Admissions through the sidecar, beside SOUNDGATE if its two programs are given"""
    rates: dict[int, tuple[float, float]] = {}
    for callers in options.callers:
        with sidecar(folder) as gate:
            load = ours(gate, callers, options.admissions, finish=False)
        yield _figure("effectgate", callers, load)
        if options.peer_server:
            peer = theirs(folder, options, callers)
            yield _figure("SOUNDGATE", callers, peer)
            rates[callers] = load.rate, peer.rate
        with sidecar(folder) as gate:
            count = options.admissions // (10 if callers < 32 else 1)
            yield _figure("whole calls", callers, ours(gate, callers, count, finish=True))
    if 128 in rates:
        yield Figure("ours / theirs at 128 callers", rates[128][0] / rates[128][1], "x", at_least=2)
    if rates:
        our_peak, their_peak = map(max, zip(*rates.values(), strict=True))
        yield Figure("our peak / their peak", our_peak / their_peak, "x", at_least=3)


def with_terms(limit: str) -> str:
    return 'default = "deny"\n' + "".join(
        f'[[rule]]\ntool = "{tool}"\nwhen.amount = {{ le = 1000 }}\nthen = "allow"\n'
        f'[[limit]]\ntool = "{tool}"\n{limit}\n'
        for tool in ("refund", *(f"tool_{n}" for n in range(49)))
    )


def under_limits(folder: Path) -> Figures:
    """The sidecar with one condition and one limit on each of 50 tools, beside its plain rate"""
    for finish in False, True:
        # Permits that never end would use up any number of places.
        limits = {name: it for name, it in LIMITS.items() if finish or "concurrent" not in it}
        with ExitStack() as stack:
            policies = POLICY, *map(with_terms, limits.values())
            gates = [stack.enter_context(sidecar(folder, rules)) for rules in policies]
            seconds = [0.0] * len(gates)
            for _ in range(4):
                for at, gate in enumerate(gates):
                    seconds[at] += 64_000 / ours(gate, 128, 64_000, finish=finish).rate
        what = "whole calls" if finish else "admissions"
        yield Figure(f"{what} of 128 callers, plain", 4 * 64_000 / seconds[0], "/s")
        for name, taken in zip(limits, seconds[1:], strict=True):
            yield Figure(f"{what}, {name} / plain", seconds[0] / taken, "x", at_least=0.5)


def lone(folder: Path) -> Figures:
    """A lone caller through the sidecar, beside a bare gRPC stream's round trip plus one commit"""
    with ExitStack() as stack:

        def echo_server(*options: Path) -> str:
            address = free_address()
            stack.enter_context(running(sys.executable, "-m", "benchmarks.echo", address, *options))
            wait_for(address)
            return address

        gate, bare, committing = (
            stack.enter_context(sidecar(folder)),
            echo_server(),
            echo_server(folder),
        )
        contenders: tuple[Contender, ...] = (
            stack.enter_context(admission.bare_commits(folder)),
            *(partial(echo.round_trips, server) for server in (bare, committing)),
            partial(admission.submit_alone, gate),
            *(partial(echo.round_trips_async, server) for server in (bare, committing)),
            partial(admission.submit_from_tasks, gate, 1),
        )
        floor, *times = take_turns(7, *((work, 2000) for work in contenders))
    yield Figure("bare commit", floor, "µs")
    for flavour, (trip, both, admit) in ("sync", times[:3]), ("asyncio", times[3:]):
        yield Figure(f"{flavour}: bare round trip", trip, "µs")
        yield Figure(f"{flavour}: bare round trip to a server that commits", both, "µs")
        yield Figure(f"{flavour}: admission", admit, "µs")
        yield Figure("admission / (round trip + commit)", admit / (trip + floor), "x", at_most=1.3)
        yield Figure("admission / round trip to a server that commits", admit / both, "x")
