"""A harness behind the gate: approval, replay, probes, and other processes."""

import asyncio
import signal

import pytest

from api import changes_support as support
from api.changes_support import do, everything, put, step
from api.support import ALLOW, eventually, exit_code
from effectgate import Held, InvalidValue, NoRun, Policy, Refused, RolledBack, Stale, UndoConflict

ASK = 'default = "ask"'
BRIEF = put("config/timeout", 30), put("files/prompt.md", "Be brief.")
COUNT = step("add", "config/n", 1)


@pytest.fixture
def root(tmp_path):
    return support.make_root(tmp_path)


@pytest.fixture
def harness(gate, root):
    return gate.harness("agent", root)


def hold_of(gate, call, run="r"):
    with pytest.raises(Held) as held, gate.run(run):
        call()
    return held.value.hold


def test_a_change_is_undone_from_another_process(gate, harness, root, opener, spawn):
    before = everything(harness)
    change = harness.propose(list(BRIEF))
    with pytest.raises(NoRun):
        harness.apply(change)
    assert everything(harness) == before
    with gate.run("r"):
        assert harness.apply(change).state == "applied"
    assert (harness.get("config/timeout"), (root / "prompt.md").read_text()) == (30, "Be brief.")
    assert exit_code(spawn(support.undo_elsewhere, opener, root, change.id)) == 0
    assert everything(harness) == before
    assert [(each.state, each.by) for each in harness.changes()] == [("undone", "dana")]
    assert harness.undo(change) == []
    assert gate.verify().effects == 1


def test_undo_conflict_changes_nothing_until_a_cascade_is_asked_for(gate, harness):
    before = everything(harness)
    with gate.run("r"):
        first = do(harness, put("files/Notes.md", "a"))
        second = do(harness, put("files/Notes.md", "b"), put("config/x", 1))
        third = do(harness, step("if", "config/x", exists=True, then=[put("config/y", 2)]))
        other = do(harness, put("config/z", 3))
        after = everything(harness)
        for change, address, later in (
            (first, "files/Notes.md", second),
            (second, "config/x", third),
        ):
            with pytest.raises(UndoConflict, match=f"{later.id}.*{address}") as conflict:
                harness.undo(change)
            assert (conflict.value.address, conflict.value.change) == (address, later.id)
        planned = harness.check_undo(first, cascade=True)
        assert everything(harness) == after
        undone = harness.undo(first, cascade=True)
    assert [c.id for c in undone] == [c.id for c in planned] == [third.id, second.id, first.id]
    assert harness.get("config") == {"z": 3}
    harness.undo(other)
    assert everything(harness) == before


def test_a_held_change_is_applied_once_after_a_restart(open_gate, root):
    gate = open_gate(ASK)
    harness = gate.harness("agent", root, initial={"config/n": 0})
    hold = hold_of(gate, lambda: do(harness, COUNT))
    assert (hold.tool, hold.args["steps"], harness.get("config/n")) == ("harness.apply", [COUNT], 0)
    gate.close()
    for _ in range(2):
        gate = open_gate()
        gate.approve(hold.id, by="dana")
        harness = gate.harness("agent", root, initial={"config/n": 0})
        with gate.run("r"):
            harness.apply(proposal := harness.propose([COUNT]))
        assert (harness.get("config/n"), len(harness.changes())) == (1, 1)
    harness.undo(proposal)
    assert harness.get("config/n") == 0


def test_two_equal_changes_are_both_applied_across_entries(open_gate, root):
    gate = open_gate(ASK)
    harness = gate.harness("agent", root, initial={"config/n": 0})
    changes = [harness.propose([COUNT]) for _ in range(2)]
    for _ in changes:
        gate.approve(hold_of(gate, lambda: list(map(harness.apply, changes))).id, by="dana")
    for _ in range(2):
        with gate.run("r"):
            assert [harness.apply(change).id for change in changes] == [c.id for c in changes]
    assert harness.get("config/n") == 2


def test_a_then_b_then_a_in_blocks_of_one_attempt(gate, harness):
    for values in "AB", "ABA":  # the first attempt stops short
        attempt = gate.open_attempt("r")
        for value in values:
            with gate.within(attempt):
                do(harness, put("config/k", value))
        gate.end_attempt(attempt)
    assert (harness.get("config/k"), len(harness.changes())) == ("A", 3)


def test_named_steps_replay_in_any_order(gate, root):
    harness = gate.harness("agent", root, initial={"config/n": 0})
    for names in "ab", "ba":
        with gate.run("r") as run:
            for name in names:
                with run.step(name):
                    do(harness, COUNT)
    assert harness.get("config/n") == 2


def test_the_approvers_edit_is_what_is_applied_and_undone(gate, harness):
    gate.set_policy(Policy.parse(ASK))
    hold = hold_of(gate, lambda: do(harness, *BRIEF))
    gate.approve(hold.id, by="dana", args={**hold.args, "steps": [put("config/retries", 2)]})
    before = everything(harness)
    with gate.run("r"):
        change = do(harness, *BRIEF)
    assert (harness.get("config"), harness.get("files/prompt.md")) == ({"retries": 2}, None)
    harness.undo(change)
    assert everything(harness) == before


def test_what_is_rejected_cancelled_or_badly_edited_changes_nothing(gate, harness):
    gate.set_policy(Policy.parse(ASK))
    before = everything(harness)
    custom = [{"op": "call", "function": "parts:mark", "addresses": ["config/marked"]}]
    endings = [
        (lambda hold: gate.reject(hold.id, by="dana"), Refused),
        (lambda hold: gate.cancel(hold.run), Refused),
        *(
            (lambda h, e=edit: gate.approve(h.id, by="dana", args=h.args | e), InvalidValue)
            for edit in ({"harness": "other"}, {"steps": custom}, {"steps": [{"op": "no"}]})
        ),
    ]
    for number, (end, error) in enumerate(endings):
        end(hold_of(gate, lambda: do(harness, *BRIEF), f"r{number}"))
        with pytest.raises(error), gate.run(f"r{number}"):
            do(harness, *BRIEF)
    assert (everything(harness), harness.changes()) == (before, [])


def test_undo_in_a_run_is_gated(gate, harness):
    with gate.run("first"):
        change = do(harness, *BRIEF)
    gate.set_policy(Policy.parse(ASK))
    hold = hold_of(gate, lambda: harness.undo(change))
    assert (hold.tool, harness.get("config/timeout")) == ("harness.undo", 30)
    gate.approve(hold.id, by="dana")
    for _ in range(2):
        with gate.run("r"):
            assert [each.id for each in harness.undo(change)] == [change.id]
    assert harness.get("config") == {}


def test_custom_steps_need_a_person_whatever_the_policy(gate, harness):
    call = {"op": "call", "function": "parts:mark", "addresses": ["config/marked"]}
    change = harness.propose([step("if", "config/x", exists=False, then=[call])])
    assert change.assurance == "untested"
    for number, policy in enumerate(
        [
            ALLOW,
            '[[rule]]\ntool = "*"\nthen = "allow"',
            '[[rule]]\ntool = "harness.apply_custom"\nwhen.repeat = { le = 9 }\nthen = "allow"',
            '[tools]\n"*" = { kind = "read" }',
        ]
    ):
        gate.set_policy(Policy.parse(policy))
        hold = hold_of(gate, lambda: harness.apply(change), f"r{number}")
        assert harness.get("config") == {}
    gate.approve(hold.id, by="dana")
    with gate.run(hold.run):
        harness.apply(change)
    assert harness.get("config") == {"marked": True}


def test_calls_planned_on_a_tool_are_refused_after_its_change_and_its_undo(
    gate, root, shop, outside
):
    harness = gate.harness("agent", root, initial={"tools/refund": "parts:one"})
    change = harness.propose([put("tools/refund", "parts:two")])
    for run, alter in ("r1", harness.apply), ("r2", harness.undo):
        gate.approve(hold_of(gate, lambda: shop.refund("o-1"), run).id, by="dana")
        with gate.run("self"):
            alter(change)
        with pytest.raises(Stale, match="refund"), gate.run(run):
            shop.refund("o-1")
    assert outside.seen == []


def test_a_change_that_fails_its_probe_is_rolled_back(gate, harness):
    before = everything(harness)

    async def later():
        return False

    def interrupt():
        raise KeyboardInterrupt

    probes = {"ZeroDivision": lambda: 1 / 0, "answered False": bool, "awaited": lambda: later()}
    for why, probe in probes.items():
        for _ in range(2):  # the second entry hears the same
            with pytest.raises(RolledBack, match=why), gate.run(why):
                do(harness, *BRIEF, put("files/a/b/c", ""), probe=probe)
    with pytest.raises(KeyboardInterrupt), gate.run("r"):
        do(harness, *BRIEF, probe=interrupt)
    assert everything(harness) == before
    assert [change.state for change in harness.changes()] == ["rolled_back"] * 4


def test_a_probes_subprocess_sees_the_change(gate, harness, root, opener, spawn):
    def probe():
        child = spawn(support.expect_elsewhere, opener, root, "files/prompt.md", "Be brief.")
        return exit_code(child) == 0

    with gate.run("r"):
        assert do(harness, *BRIEF, probe=probe).state == "applied"


@pytest.mark.parametrize("has_root", [True, False])
def test_a_change_whose_probe_was_killed_is_rolled_back(gate, root, opener, spawn, has_root):
    steps, folder = (BRIEF, root) if has_root else (BRIEF[:1], None)
    assert exit_code(spawn(support.die_in_probe, opener, folder, steps)) == -signal.SIGKILL
    if not has_root:  # with no lock to tell by, it waits for the lease
        eventually(gate.doubts)
    harness = gate.harness("agent", folder)
    assert (harness.get("config"), (root / "prompt.md").exists()) == ({}, False)
    with pytest.raises(RolledBack, match="its process ended"), gate.run("dies"):
        do(harness, *steps)


@pytest.mark.parametrize("has_root", [True, False])
def test_concurrent_processes_lose_no_change(gate, root, opener, spawn, has_root):
    folder, log = (root, "files/log") if has_root else (None, "prompts/log")
    harness = gate.harness("agent", folder, initial={"config/n": 0})
    with gate.run("r"):
        do(harness, put(log, ""))
    work = {n: [harness.propose([COUNT, step("append", log, n)]) for _ in range(4)] for n in "abc"}
    children = [spawn(support.apply_elsewhere, opener, folder, *each) for each in work.items()]
    assert list(map(exit_code, children)) == [0, 0, 0]
    for change in work["b"]:
        harness.undo(change)
    assert (harness.get("config/n"), sorted(harness.get(log))) == (8, sorted("ac" * 4))
    assert gate.verify().effects == 13


def test_asyncio(gate, root):
    async def main():
        harness = await gate.aio.harness("agent", root, initial={"config/n": 0})

        async def is_small():
            return await harness.get("config/n") < 4

        changes = [await harness.propose([COUNT]) for _ in range(4)]
        async with gate.run("r"):
            await asyncio.gather(*(harness.apply(c, probe=is_small) for c in changes[:3]))
            with pytest.raises(RolledBack):
                await harness.apply(changes[3], probe=is_small)
            await harness.undo(changes[0])
        return await harness.get("config/n")

    assert asyncio.run(main()) == 2
