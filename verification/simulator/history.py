"""All that the checker is shown: plain data, with none of the kernel's types."""

from typing import Any, NamedTuple

Name = tuple[str, str]  # a run and a key
Args = dict[str, Any]
Premise = tuple[str, int, bool]  # a key, the version that a read gave, and whether it is a prefix
Scope = tuple[str, tuple[int, int] | None]  # a path or a folder, and perhaps lines


class Authority(NamedTuple):
    intent: str
    version: int
    token: int
    needs: tuple[Scope, ...]


class Call(NamedTuple):
    run: str
    key: str
    tool: str
    args: Args
    attempt: int
    ticket: int
    business: bool
    group: str | None
    premises: tuple[Premise, ...]
    claim: Authority | None


class Answer(NamedTuple):
    kind: str
    reason: str | None = None
    permit: int | None = None
    args: Args | None = None  # the permit's
    about: Name | None = None
    hold: str | None = None
    result: bytes | None = None


class Event(NamedTuple):
    """A request with its reply, or something that reached the outside world."""

    name: str
    fields: dict[str, Any]

    def __str__(self) -> str:
        return " ".join((self.name, *(_show(*field) for field in self.fields.items())))


class Batch(NamedTuple):
    """What one engine answered in one commit. Batches are listed in the store's order."""

    engine: str
    clock: int
    has_rows: bool
    is_durable: bool  # nothing that it wrote was rolled back
    is_answered: bool  # the engine handed its replies out
    events: list[Event]

    def __str__(self) -> str:
        remarks = "" if self.is_durable else ", NOT ON DISK"
        remarks += "" if self.is_answered else ", replies withheld"
        head = f"{self.engine} at {self.clock / 1e6:.3f} s{remarks}"
        return "\n       ".join((head, *map(str, self.events)))


class Fault(NamedTuple):
    """For the trace and the counters. The checker passes over it."""

    name: str
    where: str

    def __str__(self) -> str:
        return f"* {self.name}: {self.where}"


Entry = Batch | Event | Fault


def _show(name: str, value: object) -> str:
    if isinstance(value, Call | Answer):
        parts = (_show(*part) for part in value._asdict().items() if part[1])
        return f"{name}({' '.join(parts)})"
    return f"{name}={value!r}"
