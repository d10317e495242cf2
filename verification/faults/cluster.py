"""Three sidecars on one PostgreSQL, with a relay on each side of each."""

import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from importlib import import_module
from pathlib import Path
from random import Random
from typing import Any

from effectgate import Gate
from effectgate.sidecar.tokens import TokenStore
from verification.faults.diary import Broken, Diary, summary
from verification.faults.load import STALL_SECONDS, Load
from verification.faults.relay import Relay
from verification.faults.workload import POLICY, Workload

_EFFECTGATE = sys.executable, "-m", "verification.faults.sidecar"
# The server's word that a transaction has ended.
_COMMITTED = b"COMMIT\0"
_HOLDS_LOCK = """
select from pg_locks join pg_stat_activity using (pid)
where locktype = 'advisory' and granted and application_name = %s and wait_event_type = 'Client'"""


class Sidecar:
    def __init__(self, folder: Path, server: Any, stack: ExitStack) -> None:
        folder.mkdir()
        self.name, self.url = folder.name, f"unix:{folder / 'front'}"
        self._socket, self._log = folder / "socket", folder / "log"
        self._gate = f"{server.url(folder=folder)}&application_name={self.name}"
        self.front = stack.enter_context(closing(Relay(folder / "front", self._socket)))
        self.back = stack.enter_context(closing(Relay(folder / server.socket.name, server.socket)))
        self.start()
        stack.callback(self.kill)

    def start(self) -> None:
        words = "serve", "--gate", self._gate, "--listen", f"unix:{self._socket}"
        with self._log.open("ab") as log:
            self.process = subprocess.Popen([*_EFFECTGATE, *words], stderr=log)

    def is_listening(self) -> bool:
        if self.process.poll() is not None:
            raise Broken(f"a sidecar ended by itself:\n{self._log.read_text()[-2000:]}")
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self._socket)) == 0

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Faults:
    """Each returns once it has struck and the clients have got past it."""

    def __init__(self, server: Any, sidecars: list[Sidecar], load: Load, random: Random) -> None:
        self._server, self._sidecars, self._load, self._random = server, sidecars, load, random
        self.freezes: list[float] = []

    def by_name(self) -> dict[str, tuple[int, Callable[[], object]]]:
        """Each with its share of 200."""
        restarts = {
            f"PostgreSQL restarted ({mode})": (15, partial(self._server.restart, mode))
            for mode in ("fast", "immediate", "kill")
        }
        return {
            "one sidecar killed": (35, partial(self._kill, 1)),
            "two killed": (10, partial(self._kill, 2)),
            "all killed": (5, partial(self._kill, 3)),
            **restarts,
            "clients cut off": (20, partial(self._cut, "front")),
            "reply to a client lost": (25, partial(self._lose, "front", b"")),
            "database cut off": (20, partial(self._cut, "back")),
            "reply to COMMIT lost": (30, partial(self._lose, "back", _COMMITTED)),
            "frozen with the lock": (10, self._freeze),
        }

    def _kill(self, count: int) -> None:
        victims = self._random.sample(self._sidecars, count)
        for each in victims:
            each.kill()
        if count < len(self._sidecars):
            self._load.await_progress()
        for each in victims:
            each.start()
        self._load.await_that(lambda: all(each.is_listening() for each in victims))

    def _relays(self, side: str) -> list[Relay]:
        return [getattr(each, side) for each in self._sidecars]

    def _cut(self, side: str) -> None:
        for relay in self._relays(side):
            relay.cut()

    def _lose(self, side: str, sign: bytes) -> None:
        # On all three, since one may have no clients just now.
        relays = self._relays(side)
        for relay in relays:
            relay.lose_reply(sign)
        self._load.await_that(lambda: any(relay.has_lost.is_set() for relay in relays))
        for relay in relays:
            relay.lose_reply(None)

    def _freeze(self) -> None:
        """Stop sidecars at random until one is caught with the lock, and time another's write."""
        deadline, random = time.monotonic() + STALL_SECONDS, Random(self._random.random())
        with self._server.connect() as database, Gate(self._server.url()) as gate:
            while time.monotonic() < deadline:
                victim = random.choice(self._sidecars)
                victim.process.send_signal(signal.SIGSTOP)
                try:
                    start = time.monotonic()
                    time.sleep(0.1)  # for what it had sent already
                    if database.execute(_HOLDS_LOCK, [victim.name]).fetchall():
                        gate.memory.put("probe", 0)
                        self.freezes.append(time.monotonic() - start)
                        self._load.await_progress()
                        return
                finally:
                    victim.process.send_signal(signal.SIGCONT)
                time.sleep(random.uniform(0.01, 0.05))
        raise Broken("no sidecar was ever caught with the lock")


def _plan(shares: dict[str, int], count: int, random: Random) -> list[str]:
    """Each kind comes once before any comes twice."""
    rest = [name for name, share in shares.items() for _ in range(share - 1)]
    plan = random.sample(list(shares), len(shares))
    while len(plan) < count:
        plan += random.sample(rest, len(rest))
    return plan[:count]


def _check(url: str, diary: Diary) -> str:
    with Gate(url, patience=0) as gate:
        doubts = len(gate.doubts())
        Workload(gate, gate, diary).check()
    audit = subprocess.run(
        [*_EFFECTGATE, "audit", "verify", "--gate", url], capture_output=True, text=True
    )
    if audit.returncode:
        raise Broken(f"audit verify failed: {audit.stderr}")
    return f"{doubts} left in doubt. audit verify: {audit.stdout.strip()}"


def campaign(folder: Path, count: int, seed: int, *, forgetful: bool = False) -> str:
    """With `forgetful` the check is made on a backup from the start, and has to fail."""
    diary, random = Diary(folder / "diary"), Random(seed)
    start_postgres = import_module("tests.postgres.cluster").Cluster
    with ExitStack() as stack:
        server = checked = stack.enter_context(start_postgres())
        Gate(server.url(), POLICY).close()
        with closing(TokenStore(server.url())) as tokens:
            agent, approver = tokens.create("bot", "agent"), tokens.create("dana", "approver")
        if forgetful:
            checked = stack.enter_context(start_postgres(copy_of=server))
        sidecars = [Sidecar(folder / f"sidecar{n}", server, stack) for n in range(3)]
        with closing(Load([each.url for each in sidecars], agent, approver, diary)) as load:
            load.await_that(lambda: all(each.is_listening() for each in sidecars))
            faults = Faults(server, sidecars, load, random)
            kinds, slowest = faults.by_name(), load.await_progress()
            plan = _plan({name: share for name, (share, _) in kinds.items()}, count, random)
            for number, name in enumerate(plan):
                time.sleep(random.uniform(0, 0.05))
                try:
                    kinds[name][1]()
                    slowest = max(slowest, load.await_progress())
                except Broken as error:
                    raise Broken(f"fault {number} ({name}): {error}") from None
        events = diary.events()
        verdict = _check(checked.url(), diary)
    lines = [f"{times:4} {name}" for name, times in sorted(Counter(plan).items())]
    if faults.freezes:
        least, most = min(faults.freezes), max(faults.freezes)
        lines.append(f"A frozen sidecar held up the others for {least:.1f} to {most:.1f} s.")
    lines.append(f"Once a fault was over, every caller had moved on within {slowest:.1f} s.")
    lines.append(f"{count} faults, {load.retries:,} calls retried: {summary(events)}; {verdict}")
    return "\n".join(lines)
