"""Runs seeded traces on the kernel and compares each verdict with the Lean model's."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from multiprocessing import Pool
from typing import Any, NamedTuple
from unittest.mock import patch

import click
import msgspec

from effectgate.changes import images, running, states, steps
from effectgate.changes.addresses import list_of
from effectgate.changes.code import Finder
from effectgate.changes.synthesis import synthesise
from effectgate.core import claims, limits, premises
from effectgate.core.commands import Claim
from effectgate.core.intents import Intent, Intents
from effectgate.core.state import State
from effectgate.core.table import UNDOES_UNDER, Code, Reason, Standing
from effectgate.journal import machine
from effectgate.journal.native import NativeIndex
from effectgate.journal.python_index import PythonIndex
from effectgate.journal.records import VERDICT, unpack_verdict
from effectgate.scratch import Scratch
from effectgate_conformance.vectors import Step
from verification import oracle

SEEDS_PER_TASK = 2000
_REASONS = {reason for reason in Reason if reason <= Reason.NO_RESULT}  # those about effects
Reach = Counter[tuple[str, int, int]]  # path, code, reason
MIXED_SEEDS_PER_TASK = 200
MEMORY_EVENTS = {
    *(f"commit refused {why}" for why in ["stale", "retracted", "phantom", "cancelled", "fenced"]),
    *(f"{op} {code} leased" for op in ["commit", "lock"] for code in ["waiting", "refused"]),
    *(f"{op} ok" for op in ["commit", "lock", "retract", "reclaim", "read"]),
    *["commit unchanged", "lock refused fenced", "retract unchanged", "retract conflict"],
    *["read refused stale", "submit refused stale", "afresh released", "afresh held"],
    *["retraction cascades", "siblings matter"],
}
_WRITE_REFUSALS = ["revoked", "unclaimed", "outdated", "claimed", "dependency"]
CLAIMS_EVENTS = {
    *(f"{op} refused {why}" for op in ["extend", "submit"] for why in _WRITE_REFUSALS),
    *(f"declare refused {why}" for why in ["mismatch", "revoked", "dependency", "outdated"]),
    *(f"end refused {why}" for why in ["revoked", "dependency", "outdated"]),
    *["declare ok", "declare waiting claimed", "declare refused claimed", "extend ok", "end ok"],
    *["end unchanged", "claimed submit released", "claimed submit held", "promotion"],
    *["claimed submit refused stale", "inherited claim refused", "outdated admission"],
    *["integrated", "released", "expired", "invalidated"],
}
CHANGES_EVENTS = {
    *["apply ok", "apply unchanged", "apply refused fenced", "apply of an undone change"],
    *["undo ok", "undo unchanged", "undo conflict", "undo refused dependency"],
    *["undo after a refusal", "all four families"],
    *(f"read undone under {later}" for later in ["read", "add", "append", "write"]),
    *["add undone under add", "append undone under append"],
}
LIMITS_EVENTS = {
    *(
        f"{call} refused {why}"
        for call in ["new", "admitted"]
        for why in ["over_limit", "too_early"]
    ),
    *["submit refused frozen", "submit waiting busy", "refund matters", "window matters"],
    *["grant ok", "grant unchanged", "grant conflict", "grant refused over_limit"],
    *(f"released under {gauge}" for gauge in ["total", "concurrent", "mark", "after"]),
    "held for its own time",
    *(f"composed submit {answer}" for answer in ["released", "refused stale", "refused revoked"]),
    "composed submit refused over_limit",
}
STEPS_EVENTS = {
    *["set", "delete", "move", "insert", "append", "add", "if", "does not apply"],
    *["write undone under nothing", "read undone under write"],
    *["add undone under add", "append undone under append"],
}


class Difference(Exception):
    pass


def check(seed: int, rows: list[oracle.Row], path: str) -> bytes:
    """The trace's packed verdicts, if the kernel gives the same."""
    state = State(NativeIndex() if path == "C" else PythonIndex())
    for time, size, commands, expected in rows:
        first = state.record
        given = machine.apply(state, time, commands, size)
        if given != expected:
            at = next(
                n for n in range(size) if unpack_verdict(given, n) != unpack_verdict(expected, n)
            )
            _, command, verdict = oracle.json_trace(seed)[first + at]
            raise Difference(
                f"Seed {seed}, step {first + at}, {path} path: {command}\n"
                f"  model:  {verdict}\n  kernel: {unpack_verdict(given, at)}\n"
                f"The whole trace: {oracle.PROGRAM} json {seed} 1"
            )
    return b"".join(row[3] for row in rows)


def check_seeds(first: int) -> Reach:
    reach: Reach = Counter()
    for seed, rows in oracle.packed_traces(range(first, first + SEEDS_PER_TASK)):
        path = "C" if seed % 2 else "Python"
        verdicts = check(seed, rows, path)
        codes, reasons = verdicts[:: VERDICT.size], verdicts[1 :: VERDICT.size]
        reach.update((path, *pair) for pair in zip(codes, reasons, strict=True))
    return reach


def campaign(first_seed: int, jobs: int) -> Iterator[Reach]:
    with Pool(jobs) as pool:
        for start in count(first_seed, SEEDS_PER_TASK * jobs):
            firsts = range(start, start + SEEDS_PER_TASK * jobs, SEEDS_PER_TASK)
            yield sum(pool.map(check_seeds, firsts), Counter())


def report(reach: Reach) -> list[str]:
    """Prints how often each verdict came up, and returns the words that never did."""
    print(f"{'verdict':<24}{'Python path':>14}{'C path':>14}")
    for code, reason in sorted({key[1:] for key in reach}):
        name = f"{Code(code).name} {Reason(reason).name if reason else ''}".lower()
        print(f"{name:<24}{reach['Python', code, reason]:>14,}{reach['C', code, reason]:>14,}")
    unmet = set(Code) - {code for _, code, _ in reach}, _REASONS - {why for _, _, why in reach}
    return sorted(word.name for words in unmet for word in words)


def answer_of(command: Mapping[str, Any], verdict: Mapping[str, Any]) -> str:
    return f"{command['op']} {verdict['code']} {verdict['reason']}".removesuffix(" none")


def memory_events(trace: list[Step]) -> Iterator[str]:
    stale = set()
    for _, command, verdict in trace:
        op, code = command["op"], verdict["code"]
        yield answer_of(command, verdict)
        if op == "retract" and verdict["number"] > 1:
            yield "retraction cascades"
        if op == "submit":
            name = command["run"], command["key"]
            if verdict["reason"] == "stale":
                stale.add(name)
            elif name in stale and code in ("released", "held"):
                stale.remove(name)
                yield f"afresh {code}"


def kernel_verdicts(traces: list[list[Step]], path: str) -> list[list[dict[str, object]]]:
    with Scratch(path) as scratch:
        return scratch.answer([[step[:2] for step in trace] for trace in traces])


def compare(family: str, seeds: range, traces: list[list[Step]], path: str) -> None:
    for seed, trace, given in zip(seeds, traces, kernel_verdicts(traces, path), strict=True):
        for at, (step, verdict) in enumerate(zip(trace, given, strict=True)):
            if verdict != step.verdict:
                raise Difference(
                    f"Seed {seed}, step {at}, {path} path: {step.command}\n"
                    f"  model:  {step.verdict}\n  kernel: {verdict}\n"
                    f"The whole trace: {oracle.PROGRAM} {family} {seed} 1"
                )


def traces_changed(traces: list[list[Step]]) -> int:
    """How many get other verdicts from a kernel that the caller has patched."""
    answers = [[step.verdict for step in trace] for trace in traces]
    return sum(a != b for a, b in zip(answers, kernel_verdicts(traces, "python"), strict=True))


def check_memory(seeds: range) -> tuple[int, Counter[str]]:
    """The number of steps and what they reached, if both paths give the model's verdicts."""
    traces = oracle.mixed_traces("memory", seeds)
    for path in ("c", "python"):
        compare("memory", seeds, traces, path)
    met = Counter(event for trace in traces for event in memory_events(trace))
    # No verdict says that a sibling's reads were moved on, so count the traces that depend on it.
    with patch.object(premises, "fresh_siblings", lambda *_: []):
        met["siblings matter"] = traces_changed(traces)
    return sum(map(len, traces)), +met


def claims_events(trace: list[Step]) -> Iterator[str]:
    for _, command, verdict in trace:
        answer = answer_of(command, verdict)
        yield answer
        if command["op"] == "submit" and "claim" in command:
            yield f"claimed {answer}".removesuffix(" policy")
        elif command["op"] == "submit" and verdict["reason"] in _WRITE_REFUSALS:
            yield "inherited claim refused"


@contextmanager
def watching_intents() -> Iterator[Counter[str]]:
    """Counts what happens to intents with no verdict to say so."""
    met = Counter[str]()
    close, use, admit = claims._close, claims.use, claims.admit_waiters

    def closing(intents: Intents, intent: Intent, standing: Standing) -> None:
        met[standing.name.lower()] += 1
        close(intents, intent, standing)

    def using(state: State, claim: Claim) -> None:
        met["promotion"] += bool(claims.check(state, claim)[1])
        use(state, claim)

    def admitting(state: State) -> None:
        before = len(state.intents.by_token)
        admit(state)
        met["outdated admission"] += sum(i.is_outdated for i in state.intents.by_token[before:])

    with patch.multiple(claims, _close=closing, use=using, admit_waiters=admitting):
        yield met


def check_claims(seeds: range) -> tuple[int, Counter[str]]:
    traces = oracle.mixed_traces("claims", seeds)
    compare("claims", seeds, traces, "c")
    with watching_intents() as met:
        compare("claims", seeds, traces, "python")
    met.update(event for trace in traces for event in claims_events(trace))
    return sum(map(len, traces)), +met


def changes_events(trace: list[Step]) -> Iterator[str]:
    in_force: dict[int, dict[int, str]] = {}
    refused, answers = set(), set()
    for _, command, verdict in trace:
        answer = answer_of(command, verdict)
        change = command.get("change", 0)
        answers.add(answer)
        yield answer
        if answer == "apply ok":
            in_force[change] = {each["address"]: each["touch"] for each in command["touches"]}
        elif answer == "apply unchanged" and change not in in_force:
            yield "apply of an undone change"
        elif answer == "undo refused dependency":
            refused.add(change)
        elif answer == "undo ok":
            at, touches = [*in_force].index(change), in_force.pop(change)
            for later in [*in_force.values()][at:]:
                yield from (f"{touches[a]} undone under {later[a]}" for a in touches if a in later)
            if change in refused:
                yield "undo after a refusal"
    if answers >= {"submit released", "commit ok", "declare ok", "undo ok"}:
        yield "all four families"


def check_changes(seeds: range) -> tuple[int, Counter[str]]:
    traces = oracle.mixed_traces("changes", seeds)
    for path in ("c", "python"):
        compare("changes", seeds, traces, path)
    met = Counter(event for trace in traces for event in changes_events(trace))
    return sum(map(len, traces)), met


def limits_events(trace: list[Step]) -> Iterator[str]:
    for _, command, verdict in trace:
        answer = answer_of(command, verdict)
        yield answer
        if command["op"] == "submit":
            yield answer.replace("submit", "admitted" if verdict["subject"] else "new")
        if verdict["code"] == "released":
            yield from (f"released under {each['gauge']}" for each in command.get("charges", []))
        if verdict["code"] == "held" and "hold_time" in command:
            yield "held for its own time"
        if all(command.get(part) for part in ["premises", "claim", "charges"]):
            yield f"composed {answer}"


def check_limits(seeds: range) -> tuple[int, Counter[str]]:
    traces = oracle.mixed_traces("limits", seeds)
    for path in ("c", "python"):
        compare("limits", seeds, traces, path)
    met = Counter(event for trace in traces for event in limits_events(trace))
    # No verdict says that a payment was refunded or has left its window.
    with patch.object(limits, "_refund", lambda *_: 0):
        met["refund matters"] = traces_changed(traces)
    with patch.object(limits, "is_due", lambda *_: False):
        met["window matters"] = traces_changed(traces)
    return sum(map(len, traces)), +met


def outcomes(changes: list[list[steps.Step]]) -> Iterator[dict[str, Any] | None]:
    """What the interpreter and the images make of each change, in the oracle's terms."""
    stored: dict[str, images.Image] = {}
    last: running.Witness | None = None
    state, load = states.State({}, {"middleware": []}), Finder(None).load
    traces: dict[str, images.Trace] = {}
    last_name = ""
    for name, change in enumerate(changes):
        try:
            witness = running.run(change, state, load)
        except running.DoesNotApply:
            yield None
            continue
        if running.run(synthesise(change), witness.after, load, witness).after != state:
            raise Difference(f"The synthesised recovery of {change} fails in {state}")
        before: images.Images = {**stored}
        after = before | images.after_images(str(name), name, witness, before)
        stored = {address: image for address, image in after.items() if image}
        without = None
        if last and all(
            UNDOES_UNDER[last.touches[a], touch]
            for a, touch in witness.touches.items()
            if a in last.touches
        ):
            back = {a: images.without(last_name, a, t, after.get(a)) for a, t in traces.items()}
            without = {a: image.value for a, image in (after | back).items() if image}
        yield {
            "values": {address: image.value for address, image in stored.items()},
            "order": images.in_order({a: image for a, image in stored.items() if list_of(a)}),
            "touches": {address: touch.name.lower() for address, touch in witness.touches.items()},
            "without": without,
        }
        traces = {a: images.trace_of(a, witness, before, after) for a in witness.written()}
        state, last, last_name = witness.after, witness, str(name)


def check_steps(seeds: range) -> tuple[int, Counter[str]]:
    traces, met = oracle.harness_traces(seeds), Counter[str]()
    for seed, trace in zip(seeds, traces, strict=True):
        given = outcomes([msgspec.convert(change, list[steps.Step]) for change, _ in trace])
        last: dict[str, str] = {}
        for (change, expected), outcome in zip(trace, given, strict=True):
            if not states.same(outcome, expected):
                raise Difference(
                    f"Seed {seed}: {change}\n  model:  {expected}\n  kernel: {outcome}\n"
                    f"The whole trace: {oracle.PROGRAM} steps {seed} 1"
                )
            met.update([step["op"] for step in change] if outcome else ["does not apply"])
            if outcome and outcome["without"] is not None:
                now = outcome["touches"]
                met.update(f"{last[a]} undone under {now.get(a, 'nothing')}" for a in last)
            last = outcome["touches"] if outcome else last
    return sum(map(len, traces)), met


class Family(NamedTuple):
    name: str
    check: Callable[[range], tuple[int, Counter[str]]]
    events: set[str]


MEMORY = Family("memory", check_memory, MEMORY_EVENTS)
CLAIMS = Family("claims", check_claims, CLAIMS_EVENTS)
CHANGES = Family("changes", check_changes, CHANGES_EVENTS)
LIMITS = Family("limits", check_limits, LIMITS_EVENTS)
STEPS = Family("a harness's steps", check_steps, STEPS_EVENTS)


def mixed_campaign(family: Family, first_seed: int, operations: int) -> None:
    done, met = 0, Counter[str]()
    while done < operations:
        steps, more = family.check(range(first_seed, first_seed + MIXED_SEEDS_PER_TASK))
        done, met, first_seed = done + steps, met + more, first_seed + MIXED_SEEDS_PER_TASK
    for event in sorted(family.events):
        print(f"{event:<30}{met[event]:>10,}")
    if unmet := family.events - met.keys():
        raise click.ClickException(f"The generator never reached: {', '.join(sorted(unmet))}")
    print(f"{done:,} operations with {family.name}, no difference")


def effects_campaign(first_seed: int, operations: int, jobs: int) -> None:
    """Odd seeds take the C path, and even seeds the Python path."""
    reach: Reach = Counter()
    for more in campaign(first_seed, jobs):
        before = reach.total()
        reach += more
        if reach.total() >= operations:
            break
        if reach.total() // 5_000_000 > before // 5_000_000:
            print(f"{reach.total():,} so far", flush=True)
    if unmet := report(reach):
        raise click.ClickException(f"The generator never reached: {', '.join(unmet)}")
    print(f"{reach.total():,} operations against the Lean oracle, no difference")


@click.command()
@click.option("--operations", default=1_000_000, help="Run at least this many.")
@click.option("--memory-operations", default=0, help="And this many with shared memory.")
@click.option("--claims-operations", default=0, help="And this many with claims.")
@click.option("--changes-operations", default=0, help="And this many with changes.")
@click.option("--limits-operations", default=0, help="And this many under limits.")
@click.option("--first-seed", default=0)
@click.option("--jobs", default=2)
def main(
    operations: int,
    memory_operations: int,
    claims_operations: int,
    changes_operations: int,
    limits_operations: int,
    first_seed: int,
    jobs: int,
) -> None:
    try:
        if operations:
            effects_campaign(first_seed, operations, jobs)
        if memory_operations:
            mixed_campaign(MEMORY, first_seed, memory_operations)
        if claims_operations:
            mixed_campaign(CLAIMS, first_seed, claims_operations)
        if changes_operations:
            mixed_campaign(CHANGES, first_seed, changes_operations)
            mixed_campaign(STEPS, first_seed, changes_operations)
        if limits_operations:
            mixed_campaign(LIMITS, first_seed, limits_operations)
    except Difference as difference:
        raise click.ClickException(str(difference)) from None


if __name__ == "__main__":
    main()
