"""The outside world: one file that notes each effect and each acknowledgement, in order."""

import json
import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class Broken(Exception):
    """A promise was not kept."""


class Event(NamedTuple):
    """An "effect" or an "approving" is noted before the gate hears of it, the others after."""

    kind: str  # effect, result, held, approving, decided, cancelled or stored
    run: str
    name: str = ""
    value: str = ""


class Diary:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.touch()

    def note(self, kind: str, run: str, name: str = "", value: str = "") -> None:
        # One write. A kill can still cut it between pages, so each entry starts its own line.
        with self.path.open("ab", buffering=0) as file:
            file.write(b"\n" + json.dumps([kind, run, name, value]).encode())

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    def events(self, start: int = 0) -> list[Event]:
        """Those after the diary had this size."""
        with self.path.open("rb") as file:
            file.seek(start, os.SEEK_SET)
            lines = file.read().split(b"\n")[1:]
        return [Event(*json.loads(line)) for line in lines if line.endswith(b'"]')]


def check_order(events: Iterable[Event]) -> None:
    """What the diary shows by itself, with no word from the gate."""
    receipts: dict[str, str] = {}
    approved: set[str] = set()
    still_running: dict[str, list[str]] = {}
    for kind, run, name, value in events:
        if kind == "approving":
            approved.add(run)
        elif kind == "cancelled":
            still_running.setdefault(run, value.split(","))
        elif kind == "result" and receipts.get(name) != value:
            raise Broken(f"{name} returned {value}, which is not what it did")
        elif kind == "effect":
            if name in receipts:
                raise Broken(f"{name} ran twice")
            if name.startswith("refund") and run not in approved:
                raise Broken(f"{name} ran without approval")
            if name not in still_running.get(run, [name]):
                raise Broken(f"{name} was released after {run} was cancelled")
            receipts[name] = value


def summary(events: Iterable[Event]) -> str:
    counts = Counter(event.kind for event in events)
    return (
        "{effect:,} effects, none twice; acknowledged and none lost: {result:,} results,"
        " {held:,} holds, {decided:,} decisions, {cancelled:,} cancels, {stored:,} transactions"
    ).format_map(counts)
