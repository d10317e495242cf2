"""What the agents do, and how what they were told is held against the gate afterwards."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from effectgate import Blocked, Gate, Held, InDoubt, NotFound, Policy, Refused, Stopped
from effectgate.journal import follower
from verification.faults.diary import Broken, Diary, Event, check_order

POLICY_TEXT = """
default = "allow"

[[rule]]
tool = "refund"
then = "ask"
"""
POLICY = Policy.parse(POLICY_TEXT)


def checkpoint_often() -> None:
    """Every few dozen records, however large the state."""
    follower.CHECKPOINT_WORK, follower._BYTES_PER_WORK = 400, 10**9


class Workload:
    """Numbered stories. Each may be told again, whole or after any part, as a retry would."""

    def __init__(self, agent: Gate, desk: Gate, diary: Diary) -> None:
        self._agent, self._desk, self._diary = agent, desk, diary

        def act(name: str, run: str) -> str:
            diary.note("effect", run, name, receipt := secrets.token_hex(6))
            return receipt

        async def act_async(name: str, run: str) -> str:
            return act(name, run)

        self._tools = {
            "mail": agent.effect(name="mail")(act),
            "refund": agent.effect(name="refund")(act),
            "charge": agent.effect(name="charge", key=lambda name, **_: name, ignore=["run"])(act),
        }
        by_name = agent.effect(name="charge", key=lambda name, **_: name, ignore=["run"])
        self._charge_async = by_name(act_async)

    def _ask(self, name: str, run: str) -> str:
        return self._tools[name.partition("-")[0]](name, run)

    def _call(self, run: str, *names: str) -> None:
        with self._agent.run(run):
            for name in names:
                self._diary.note("result", run, name, self._ask(name, run))

    def tell(self, number: int) -> None:
        stories = self._mail, self._charge, self._refund, self._cancel, self._remember
        # An earlier telling may have died in a tool, or this one's lease may have lapsed.
        with suppress(Blocked, InDoubt, Refused):
            stories[number % len(stories)](f"run{number}", number // len(stories))

    async def charge_async(self, number: int) -> None:
        run, name = f"task{number}", f"charge-{number // 2}"
        with suppress(Blocked, InDoubt, Refused):
            async with self._agent.run(run):
                self._diary.note("result", run, name, await self._charge_async(name, run))

    def _mail(self, run: str, turn: int) -> None:
        self._call(run, f"mail-{turn}a")
        self._call(run, f"mail-{turn}a", f"mail-{turn}b")

    def _charge(self, run: str, turn: int) -> None:
        """Each order comes up in several runs."""
        self._call(run, f"charge-{turn // 2}")

    def _refund(self, run: str, turn: int) -> None:
        try:
            self._call(run, f"refund-{turn}")
        except Held as held:
            self._diary.note("held", run, held.hold.id)
            if turn % 3:
                self._diary.note("approving", run)
            decide = self._desk.approve if turn % 3 else self._desk.reject
            self._diary.note("decided", run, held.hold.id, decide(held.hold.id, by="dana").state)
            self._call(run, f"refund-{turn}")

    def _cancel(self, run: str, turn: int) -> None:
        """The cancel races with some calls, and comes before the last."""
        names = [f"mail-{turn}{letter}" for letter in "uvwxyz"]
        self._call(run, names[0])
        with ThreadPoolExecutor(1) as pool:
            cancelling = pool.submit(self._cancel_run, run)
            with suppress(Refused):
                self._call(run, *names[1:-1])
        cancelling.result()
        self._call(run, names[-1])

    def _cancel_run(self, run: str) -> None:
        out = self._desk.cancel(run) + self._desk.doubts(run)
        self._diary.note("cancelled", run, "", ",".join(each.args["name"] for each in out))

    def _remember(self, run: str, turn: int) -> None:
        with self._agent.memory.transaction() as transaction:
            transaction.put(f"{run}/left", str(turn))
            transaction.put(f"{run}/right", str(turn))
        self._diary.note("stored", run, "", str(turn))

    def check(self, start: int = 0) -> None:
        """The gate must stand by all that was noted after the diary had this size."""
        events = self._diary.events(start)
        if start == 0:
            check_order(events)
        for event in dict.fromkeys(events):
            try:
                is_kept = self._is_kept(event)
            except (NotFound, Stopped):
                is_kept = False
            if not is_kept:
                raise Broken(f"the gate has lost {event}")

    def _is_kept(self, event: Event) -> bool:
        kind, run, name, value = event
        match kind:
            case "effect" | "result":
                # Asked for again, it must not run. Unless its result was acknowledged, it may be
                # running or in doubt.
                unsettled = (Blocked, InDoubt) if kind == "effect" else ()
                with suppress(*unsettled), self._agent.run(run):
                    return self._ask(name, run) == value
            case "held":
                return self._desk.lookup_hold(name).run == run
            case "decided":
                return self._desk.lookup_hold(name).state == value
            case "cancelled":
                status = self._desk.lookup_run(run)
                return status is not None and status.cancelled
            case "stored":
                return list(self._agent.memory.scan(f"{run}/").values()) == [value, value]
        return True
