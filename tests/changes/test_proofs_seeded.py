"""The prover against plain execution in every small state, on changes drawn from a seed."""

import itertools
import random
from collections import Counter

import pytest

from effectgate import InvalidValue, Unrecoverable
from effectgate.changes import steps as s
from effectgate.changes.addresses import list_of, surface_of
from effectgate.changes.reading import as_data, read_steps
from effectgate.changes.running import DoesNotApply, run
from effectgate.changes.states import Item, State
from effectgate.changes.synthesis import synthesise
from effectgate.changes.verifying import verify

F, G, UNNAMED = ({"code": f"m:{name}", "sha256": "0" * 64} for name in "fgh")
DB, CACHE, UNKNOWN = ({"open": code, "close": code} for code in (F, G, UNNAMED))
COMMON = ["set", "set", "delete", "move", "if"]
ORDERED = [*COMMON, "insert", "append", "place", "place"]
# Each scene: its addresses, its steps, and the values that they mention.
SCENES = {
    "numbers": (["config/m", "config/n"], [*COMMON, *["add"] * 4], [1, -1, 0.5, 1.0, True, None]),
    "lists": (
        ["config/k", "config/l"],
        [*COMMON, "append", "append", "insert", "remove"],
        ["a", 1, [], ["a"]],
    ),
    "prompts": (["prompts/p", "prompts/q"], [*COMMON, "append", "append"], ["", "a", "ab"]),
    "tools": (["tools/t", "tools/u"], COMMON, [F, G]),
    "middleware": ([f"middleware/{name}" for name in "abc"], ORDERED, [F]),
    "listeners": (["listeners/e/a", "listeners/e/b"], ORDERED, [F, {**F, "priority": 1}]),
    "files": (["files/a", "files/d/b"], [*COMMON, "append", "link", "chmod"], ["", "a"]),
    "resources": (["resources/r", "resources/s"], [*COMMON, "open", "close"], [DB, CACHE]),
}
LISTS = [list(each) for n in range(3) for each in itertools.product(["a", 1, 9], repeat=n)]
SMALL = {
    "m": [*range(-2, 4), *(n / 2 for n in range(-3, 5)), 9, True, None, "z"],
    "k": [*LISTS, [6, 7, 8], [5, 6, 7, 8, 9], "", "a", "zy", 1, None],
    "prompts": ["", "a", "b", "ab", "aa", "z", "zyxwv"],
    "tools": [F, G, UNNAMED],
    "middleware": [F, UNNAMED],
    "listeners": [F, {**F, "priority": 1}, UNNAMED],
}
SMALL |= {"n": SMALL["m"], "l": SMALL["k"]}


def small_items(address):
    surface = surface_of(address)
    if surface == "files":
        files = [Item(text, mode) for text in ("", "a", "zyx") for mode in (0o644, 0o600, 0o755)]
        return [*files, Item("a", is_link=True), Item("z", is_link=True)]
    if surface == "resources":
        return [Item(v, is_open=on) for v in (DB, CACHE, UNKNOWN) for on in (False, True)]
    return list(map(Item, SMALL[address[-1] if surface == "config" else surface]))


def small_orders(name, entries):
    """Every order of the entries, among up to two others, and among a crowd."""
    for order in itertools.permutations(entries):
        slots = range(len(order) + 1)
        gaps = (g for n in range(3) for g in itertools.combinations_with_replacement(slots, n))
        for chosen in (*gaps, [*slots, *slots, *slots]):
            mixed = list(order)
            for n, gap in enumerate(sorted(chosen, reverse=True)):
                mixed.insert(gap, f"{name}/other{n}")
            yield mixed


def small_states(addresses):
    addresses = [a for a in addresses if a not in ("middleware", "listeners/e")]
    names = sorted({list_of(a) for a in addresses} - {None})
    for chosen in itertools.product(*([None, *small_items(a)] for a in addresses)):
        items = {a: item for a, item in zip(addresses, chosen, strict=True) if item}
        orders = (small_orders(n, [a for a in items if list_of(a) == n]) for n in names)
        for each in itertools.product(*orders):
            yield State(items, dict(zip(names, each, strict=True)))


def outcome(change, recovery, state):
    try:
        witness = run(change, state, None)
    except DoesNotApply:
        return "never applies"
    try:
        return "proved" if run(recovery, witness.after, None, witness).after == state else "faulty"
    except DoesNotApply:
        return "faulty"


def by_execution(change, recovery):
    verdict = "never applies"
    for state in small_states(s.named([*change, *recovery])):
        if (found := outcome(change, recovery, state)) == "faulty":
            return found
        verdict = found if found == "proved" else verdict
    return verdict


def by_proof(change, recovery):
    try:
        return verify(change, recovery, None)[1]
    except Unrecoverable as error:
        assert outcome(change, recovery, error.state) == "faulty"
        assert error.address in s.named([*change, *recovery])
        return "faulty"
    except InvalidValue:
        return "never applies"


def draw_step(rng, scene, in_recovery=False, depth=0):
    addresses, ops, values = scene
    extra = ["restore", "reinstate"] + ["withdraw"] * ("append" in ops and ops is not ORDERED)
    op = rng.choice([*ops, *extra * 2 * in_recovery])
    address, value, position = rng.choice(addresses), rng.choice(values), rng.choice([0, 1, -1, -2])
    if op == "if" and depth < 2:
        test = rng.choice([{"exists": True}, {"exists": False}, {"equals": value}])
        then, otherwise = (
            [draw_step(rng, scene, in_recovery, depth + 1) for _ in range(count)]
            for count in (1, rng.randrange(2))
        )
        before = in_recovery and rng.random() < 0.6
        fields = {**test, "before": before, "then": then, "else": otherwise}
    else:
        op, fields = {
            "if": ("delete", {}),
            "set": ("set", {"value": value}),
            "chmod": ("set", {"value": value, "mode": 0o600}),
            "link": ("link", {"value": "a"}),
            "move": ("move", {"to": rng.choice(addresses)}),
            "place": ("move", {"position": position}),
            "insert": ("insert", {"position": position, "value": value}),
            "append": ("append", {"value": value}),
            "remove": ("remove", {"position": position}),
            "add": ("add", {"value": rng.choice([1, -1, 0.5])}),
        }.get(op, (op, {}))
    return {"op": op, "address": address, **fields}


def inverse(step):
    """What a model might write. It is right for some steps."""
    op, address = step["op"], step["address"]
    if op == "add":
        return {**step, "value": -step["value"]}
    if op in ("insert", "append") and address.startswith("config"):
        return {"op": "remove", "address": address, "position": step.get("position", -1)}
    if op in ("insert", "append") and list_of(address):
        return {"op": "delete", "address": address}
    if "to" in step:
        return {"op": "move", "address": step["to"], "to": address}
    if op == "if":
        branches = {key: list(map(inverse, step[key])) for key in ("then", "else")}
        return {**step, "before": True, **branches}
    return {"op": "reinstate", "address": address}


def draw_recovery(rng, scenes, steps):
    recovery = as_data(synthesise(read_steps(steps, None)))
    if rng.random() < 0.5:
        recovery = list(map(inverse, reversed(steps)))
    at = rng.randrange(len(recovery) + 1)
    match rng.randrange(5):
        case 0:
            del recovery[at - 1 : at]
        case 1:
            recovery.insert(at, draw_step(rng, rng.choice(scenes), True))
        case 2:
            recovery[at - 1 : at] = [draw_step(rng, rng.choice(scenes), True)]
        case 3:
            recovery = [{"op": "restore", "address": a} for a in s.named(read_steps(steps, None))]
    return read_steps(recovery, None, is_recovery=True)


def draw_scenes(rng, name):
    """Now and then a second surface, with one address of each so that the states stay few."""
    if rng.random() < 0.75:
        return [SCENES[name]]
    pair = (SCENES[name], SCENES[rng.choice(sorted(SCENES.keys() - {name}))])
    return [(addresses[:1], ops, values) for addresses, ops, values in pair]


@pytest.mark.parametrize("name", SCENES)
def test_recovery_restores_every_state_just_when_z3_says_so(name):
    """75 changes for each of eight scenes: 600, of which 200 have a faulty recovery."""
    rng, wanted = random.Random(name), Counter(proved=50, faulty=25)
    while wanted.total():
        scenes = draw_scenes(rng, name)
        steps = [draw_step(rng, rng.choice(scenes)) for _ in range(rng.randint(1, 4))]
        change, recovery = read_steps(steps, None), draw_recovery(rng, scenes, steps)
        verdict = by_execution(change, recovery)
        assert by_proof(change, recovery) == verdict, (steps, as_data(recovery))
        if wanted[verdict]:
            wanted[verdict] -= 1
            synthesised, assurance = verify(change, None, None)
            assert assurance == "proved"
            if synthesised != recovery:
                assert by_execution(change, synthesised) == "proved", steps
