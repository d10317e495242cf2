"""Which effect a call is. MCP gives a call no turn, no lasting id, and often no session.

So a call with no run named for it is a run of its own, shared only with its repeats: its hold or
doubt stops nothing else. Without a key, identical calls are numbered. A repeat is the latest of
them while that has not run or has something to tell, and otherwise the next. All of this is read
from the gate, so it outlives the proxy.
"""

import json
from typing import Any

from effectgate import Effect, Gate, Hold, business_key
from effectgate_adapters.kit.keys import digest
from effectgate_adapters.mcp.wire import Json

WAITING = ("held", "approved", "ready", "not_performed")


def _number(text: str) -> float:
    value = float(text)
    return int(value) if value.is_integer() else value


class Keyed:
    """The client's key says which calls are one."""

    def __init__(self, gate: Gate, server: str, run: str | None, tool: str, key: str) -> None:
        self._gate, self.key = gate, business_key(tool, key)
        self.run = run or f"mcp/{server}/{digest(self.key)[:20]}"
        self.seen: list[str] = []

    async def find(self, answered: Hold | None) -> Effect | None:
        return await self._gate.aio.lookup(self.run, self.key)

    async def note_told(self, effect: Effect) -> None:
        """A repeat is told the same."""


class Numbered:
    def __init__(self, gate: Gate, server: str, run: str | None, tool: str, args: Json) -> None:
        # The gate takes 9 and 9.0 for one value, so they have to meet in one run.
        self._content = digest(server, tool, json.loads(json.dumps(args), parse_float=_number))
        self._gate, self._server, self._given_run, self._tool = gate, server, run, tool
        self._number = 1
        self._notes: dict[str, Any] = {"told": 0, "seen": []}

    async def conceal(self) -> None:
        """Before any other use. The hash of a call with secrets is keyed by the gate."""
        [first] = await self._gate.aio.conceal(self.run, [self._tool], [f"{self._prefix}1"])
        self._content = first.removesuffix("#1")

    @property
    def run(self) -> str:
        return self._given_run or f"mcp/{self._server}/{self._content[:20]}"

    @property
    def _prefix(self) -> str:
        return f"{self._content}#"

    @property
    def key(self) -> str:
        return f"{self._prefix}{self._number}"

    @property
    def _cell(self) -> str:
        return f"mcp/{digest(self.run, self._prefix)}"

    @property
    def seen(self) -> list[str]:
        return [f"{self._prefix}{number}" for number in self._notes["seen"]]

    def _number_of(self, run: str, key: str) -> int | None:
        is_ours = run == self.run and key.startswith(self._prefix)
        return int(key.removeprefix(self._prefix)) if is_ours else None

    async def _at(self, number: int) -> Effect | None:
        return await self._gate.aio.lookup(self.run, f"{self._prefix}{number}")

    async def _latest(self) -> tuple[int, Effect | None]:
        """The numbers in use have no gaps, so double and then bisect."""
        used, latest, free = 0, None, None
        while free is None or free - used > 1:
            number = max(1, 2 * used) if free is None else (used + free) // 2
            if (effect := await self._at(number)) is None:
                free = number
            else:
                used, latest = number, effect
        return used, latest

    async def find(self, answered: Hold | None) -> Effect | None:
        """Settle `key`, and return its effect if it has one. An answer stays with its own call."""
        self._number, latest = await self._latest()
        if latest is not None:
            self._notes = await self._gate.aio.memory.get(self._cell) or self._notes
            if answered and (number := self._number_of(answered.run, answered.key)):
                self._number = number
                return await self._at(number)
            is_untold = _ended_by_decision(latest) and self._notes["told"] < self._number
            if latest.state in WAITING or is_untold:
                return latest
        self._number += 1
        return None

    async def note_told(self, effect: Effect) -> None:
        """The client has its outcome. A twin's answer also stands for the calls that it repeats."""
        twin_of = effect.hold and effect.hold.twin_of
        first = self._number_of(*twin_of) if twin_of and effect.state != "refused" else None
        if first or _ended_by_decision(effect):
            seen = {*self._notes["seen"], *(range(first, self._number + 1) if first else ())}
            notes = {"told": max(self._number, self._notes["told"]), "seen": sorted(seen)}
            await self._gate.aio.memory.put(self._cell, notes)


def _ended_by_decision(effect: Effect) -> bool:
    """It ended with no permit, perhaps while no client was there to hear of it."""
    if effect.state == "refused":
        return effect.reason != "denied"
    return effect.state in ("done", "failed") and effect.permits == 0
