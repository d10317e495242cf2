"""The work. A feature sets a gate up off the clock, and yields each row's name and jobs.

A row that repeats an operation does so a tenth as many times as the size, so that its ratio is 10
if one operation costs the same at both sizes, and 100 if it grows with the size.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from benchmarks.wide import inputs
from benchmarks.wide.inputs import Calls, call, expecting, listing, perform, small, submit
from benchmarks.wide.places import CALLERS, PATIENT, Job, Place
from effectgate import Gate, Policy

Rows = Iterator[tuple[str, list[Job]]]


def arguments(make: Callable[[int], object], place: Place, size: int) -> Rows:
    gate, value = place.gate, make(size)
    gate.set_policy(Policy.parse(inputs.guarded(1)))
    place.fill([perform("run", -1, "log_in")])
    calls = [(n, {**small(n), "body": value}) for n in range(4)]

    def blocking(customer: str, amount: float, order: int, body: Any) -> None: ...

    async def awaited(customer: str, amount: float, order: int, body: Any) -> None: ...

    attempt, gated = gate.open_attempt("run"), gate.effect(name="tool0")
    tools = {gate: gated(blocking), gate.aio: gated(awaited)}

    def decorated(args: dict[str, Any], api: Any) -> Calls:
        with gate.within(attempt):
            yield tools[api](**{**args, "customer": "another"})

    yield "4 calls, with such results", [perform("run", n, "tool0", a, value) for n, a in calls]
    yield "4 replays", [submit("replayed", "run", n, "tool0", args) for n, args in calls]
    yield "4 decorated calls", [partial(decorated, args) for _, args in calls]
    yield "4 holds", [submit("held", "asks", n, "wire", args) for n, args in calls]
    yield "4 approvals", [call("approve", hold.id, by="dana") for hold in gate.pending()]
    yield "4 cells written", [call("memory.put", f"cell{n}", value) for n, _ in calls]


def holds(run_of: Callable[[int], str], place: Place, size: int) -> Rows:
    gate, some = place.gate, size // 10
    gate.set_policy(Policy.parse(inputs.ASKS))
    raising = [submit("held", run_of(n), n, "wire") for n in range(size)]
    place.fill(raising[some:])
    yield "raise a tenth", raising[:some]
    yield "list all", [listing(size, "pending")]
    pending = gate.pending()
    yield "approve a tenth", [call("approve", hold.id, by="dana") for hold in pending[::10]]
    behind = [submit("waiting", pending[1].run, size + n, "mail") for n in range(10)]
    yield "10 calls behind the barrier", behind
    place.checkpoint()
    yield "after a checkpoint: list all", [listing(size - some, "pending")]
    yield "then reject a tenth", [call("reject", hold.id, by="dana") for hold in pending[2::10]]


def tree(parent_of: Callable[[int], int], place: Place, size: int) -> Rows:
    gate, last = place.gate, f"r{size - 1}"
    gate.set_policy(Policy.parse(inputs.guarded(1)))
    place.fill([perform("r0", -1, "log_in")])

    def grow(api: Any) -> Calls:
        for n in range(1, size):
            yield api.end_attempt((yield api.open_attempt(f"r{n}", parent=f"r{parent_of(n)}")))

    yield "enter each run", [grow]
    yield "a call in each, under limits", [perform(f"r{n}", n, "tool0") for n in range(size)]
    place.fill([perform(f"other{n}", n, "log_in") for n in range(size * 3)])
    yield "timeline", [expecting(lambda line: len(line.effects) == size + 1, "timeline", "r0")]
    place.checkpoint()
    yield "after a checkpoint: a call in the last", [perform(last, size, "tool0")]
    yield "then cancel the root", [listing(0, "cancel", "r0")]


def groups(place: Place, size: int) -> Rows:
    place.gate.set_policy(Policy.parse(inputs.ASKS))

    def turn(run: str, tool: str, api: Any) -> Calls:
        verdicts = yield api.submit_group(run, [(f"k{n}", tool, small(n)) for n in range(size)])
        for hold in (verdict.hold for verdict in verdicts if verdict.hold):
            yield api.approve(hold.id, by="dana")
        for n in range(size):
            yield from perform(run, n, tool)(api)

    yield "8 groups, run in order", [partial(turn, f"a{n}", "mail") for n in range(CALLERS)]
    yield "8 groups, each call held", [partial(turn, f"b{n}", "wire") for n in range(CALLERS)]


def policy(place: Place, size: int) -> Rows:
    text = inputs.guarded(size)

    def store(api: Any) -> Calls:
        yield api.set_policy(Policy.parse(text))

    yield "parse and store", [store]
    place.fill([perform("run", -1, "log_in")])
    yield "5 calls of each tool", [perform("run", n, f"tool{n % size}") for n in range(size * 5)]
    yield "what is spent", [call("spending", "run", args=small(0))]
    yield "replay under a draft", [call("replay", Policy.parse(text.replace("5000", "500")))]


def limits(place: Place, size: int) -> Rows:
    place.gate.set_policy(Policy.parse(inputs.guarded(1)))
    some = size // 10
    calls = [perform("run", n, "tool0") for n in range(size + 2 * some)]
    place.fill([perform("run", -1 - n, "log_in") for n in range(some)])
    place.fill(calls[:size])
    yield "a tenth more", calls[size:-some]
    place.checkpoint()
    yield "after a checkpoint: a tenth more", calls[-some:]
    busy = range(2 * size, 2 * size + some)
    yield "a tenth more, left running", [submit("released", "run", n, "tool0") for n in busy]


def running(place: Place, size: int) -> Rows:
    gate, some = place.gate, size // 10
    place.fill([submit("released", f"r{n}", n, "mail") for n in range(size)])
    place.fill([perform(f"done{n}", n, "mail") for n in range(some)])
    yield "cancel a tenth", [listing(1, "cancel", f"r{n}") for n in range(some)]
    yield "close as many others", [call("close_run", f"done{n}") for n in range(some)]

    def lapse(n: int, api: Any) -> Calls:
        attempt = yield api.open_attempt(f"lost{n}", lease=PATIENT)
        yield api.submit(attempt.run, "k", "mail", small(n), attempt=attempt)
        yield api.end_attempt(attempt, clean=False)

    yield "end as many leases", [partial(lapse, n) for n in range(some)]
    yield "list their doubts", [listing(some, "doubts")]
    resolve = partial(call, "resolve", happened=True, by="dana")
    yield "resolve them", [resolve(effect.run, effect.key) for effect in gate.doubts()]


def memory(place: Place, size: int) -> Rows:
    place.fill([call("memory.put", f"order:{n}", small(n)) for n in range(size)])
    updates = [call("memory.update", f"order:{n}", lambda old: [old]) for n in range(size)]
    yield "update a tenth", updates[::10]
    yield "scan all", [listing(size, "memory.scan", "order:")]
    place.checkpoint()
    yield "after a checkpoint: update a tenth", updates[1::10]
    yield "then reclaim", [call("memory.reclaim", keep=0)]


def claims(place: Place, size: int) -> Rows:
    def admit(n: int) -> Job:
        return expecting(lambda made: made.kind == "admitted", "claims.admit", inputs.intent(n))

    some = range(size // 10)
    place.fill([admit(n) for n in range(len(some), size)])
    yield "admit a tenth", [admit(n) for n in some]
    yield "check a write of each", [call("claims.check", f"i{n}", f"docs/d{n}/a.md") for n in some]
    yield "list all", [listing(size, "claims.intents")]
    place.checkpoint()
    yield "after a checkpoint: release a tenth", [call("claims.release", f"i{n}") for n in some]


def changes(place: Place, size: int) -> Rows:
    gate, made = place.gate, list[Any]()
    harness, attempt = gate.harness("agent"), gate.open_attempt("run")
    harness.propose(inputs.setting(-1))  # loads the prover

    def on_harness(work: Job, api: Any) -> Calls:
        with gate.within(attempt):
            yield from work(harness if isinstance(api, Gate) else (yield api.harness("agent")))

    def apply(harness: Any) -> Calls:
        for n in range(size):
            made.append((yield harness.apply((yield harness.propose(inputs.setting(n))))))

    def undo(harness: Any) -> Calls:
        for change in made:
            yield harness.undo(change, by="dana")

    yield "propose and apply each", [partial(on_harness, apply)]
    yield "list all", [partial(on_harness, listing(size, "changes"))]
    yield "undo each", [partial(on_harness, undo)]


def audit(place: Place, size: int) -> Rows:
    place.fill([perform(f"r{n // 10}", n, "mail") for n in range(size)])
    yield "verify", [expecting(lambda found: found.effects == size, "verify")]
    yield "anomalies", [call("anomalies")]
    yield "history", [call("history")]
    yield "one run's timeline", [call("timeline", "r0")]


class Feature(NamedTuple):
    name: str
    unit: str
    size: int  # the usual one
    rows: Callable[[Place, int], Rows]


FEATURES = [
    Feature("text", "bytes in one string", 100_000, partial(arguments, inputs.long_text)),
    Feature("items", "bytes of small items", 100_000, partial(arguments, inputs.many_items)),
    Feature("holds", "holds, each in a run", 1000, partial(holds, "r{}".format)),
    Feature("barrier", "holds in one run", 1000, partial(holds, lambda _: "run")),
    Feature("deep", "runs, each in the last", 100, partial(tree, lambda n: n - 1)),
    Feature("broad", "runs under one", 100, partial(tree, lambda _: 0)),
    Feature("groups", "calls in a group", 10, groups),
    Feature("policy", "tools with rules and limits", 20, policy),
    Feature("limits", "calls charged to limits", 1000, limits),
    Feature("running", "running effects", 1000, running),
    Feature("memory", "cells", 1000, memory),
    Feature("claims", "live intents", 200, claims),
    Feature("changes", "changes", 10, changes),
    Feature("audit", "effects in the journal", 1000, audit),
]
