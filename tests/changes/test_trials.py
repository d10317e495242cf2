import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from effectgate import InvalidValue, Unrecoverable

CUSTOM = """
import itertools
serial = itertools.count()
def double(v): v["config/n"] *= 2
def halve(v): v["config/n"] //= 2
def sort(v): v["config/l"].sort()
def reverse(v): v["config/l"].reverse()
def shout(v): v["files/p.md"] = v["files/p.md"].upper()
def hush(v): v["files/p.md"] = v["files/p.md"].lower()
def retry_more(v): v["config/d"]["retries"] += 1
def retry_thrice(v): v["config/d"]["retries"] = 3
def stray(v): v["config/elsewhere"] = 1
def count(v): v["config/n"] = next(serial)
def broken(v): raise RuntimeError("no luck")
def unstorable(v): v["config/n"] = object()
"""
INITIAL = {"config/n": 10, "config/l": [1, 2], "config/d": {"retries": 3}}


@pytest.fixture
def agent(gate, root):
    (root / "custom.py").write_text(CUSTOM)
    (root / "p.md").write_text("be brief")
    return gate.harness("a", root=root, initial=INITIAL)


def call(name, address="config/n"):
    return [{"op": "call", "function": f"custom:{name}", "addresses": [address]}]


def tried(agent, change, recovery=None):
    return agent.test(agent.propose(change, recovery))


def refusal(agent, change, recovery=None):
    with pytest.raises(Unrecoverable) as caught:
        tried(agent, change, recovery)
    return caught.value


def test_a_custom_step_is_tested_on_copies_and_never_proved(agent):
    change = tried(agent, call("reverse", "config/l") + call("shout", "files/p.md"))
    assert change.assurance == "tested"
    assert [step["op"] for step in change.recovery] == ["reinstate", "restore"]
    assert (agent.get("config/l"), agent.get("files/p.md")) == ([1, 2], "be brief")


def test_a_custom_recovery_that_holds_is_tested(agent):
    reverse = call("reverse", "config/l")
    assert tried(agent, reverse, reverse).assurance == "tested"


def test_a_custom_recovery_of_plain_steps_is_tried_too(agent):
    change = [{"op": "add", "address": "config/n", "value": 10}]
    error = refusal(agent, change, call("halve"))
    assert error.state.items["config/n"].value != 10


@pytest.mark.parametrize(
    ("change", "recovery", "address"),
    [
        ("halve", "double", "config/n"),
        ("shout", "hush", "files/p.md"),
        ("retry_more", "retry_thrice", "config/d"),
    ],
)
def test_a_recovery_that_works_only_today_is_refused(agent, change, recovery, address):
    error = refusal(agent, call(change, address), call(recovery, address))
    assert error.address == address
    assert error.state.items[address].value != agent.get(address)


def test_a_recovery_that_raises_has_failed(agent):
    assert "no luck" in str(refusal(agent, call("double"), call("broken")))


def test_custom_steps_mix_with_ordered_lists(agent):
    change = [*call("double"), {"op": "delete", "address": "middleware/a"}]
    change.append({"op": "delete", "address": "middleware/b"})
    assert tried(agent, change).assurance == "tested"
    names = ("config/n", "middleware/a", "middleware/b")
    error = refusal(agent, change, [{"op": "restore", "address": a} for a in names])
    assert error.state.orders["middleware"] == ["middleware/b", "middleware/a"]


def test_a_step_has_to_be_deterministic(agent):
    assert "not deterministic" in str(refusal(agent, call("count")))


@pytest.mark.parametrize(
    ("name", "words"),
    [("stray", "does not name"), ("broken", "no state.*no luck"), ("unstorable", "object")],
)
def test_a_step_that_cannot_be_used_is_invalid(agent, name, words):
    with pytest.raises(InvalidValue, match=words):
        tried(agent, call(name))


def test_every_thread_finds_the_same_state(agent):
    def state(_):
        return refusal(agent, call("sort", "config/l"), []).state

    with ThreadPoolExecutor(4) as pool:
        assert all(a == b for a, b in itertools.pairwise(pool.map(state, range(4))))


def test_trials_print_nothing_and_write_no_files(tmp_path):
    (tmp_path / "custom.py").write_text(CUSTOM)
    script = f"""
from effectgate import Gate, Policy, Unrecoverable
with Gate("g.db", Policy.parse('default = "allow"')) as gate:
    harness = gate.harness("a", root=".", initial={INITIAL})
    harness.test(harness.propose({call("halve")}))
    try:
        harness.test(harness.propose({call("halve")}, {call("double")}))
    except Unrecoverable:
        print("refused")
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (done.stdout, done.stderr) == (b"refused\n", b"")
    assert [p.name for p in tmp_path.iterdir() if not p.name.startswith("g.db")] == ["custom.py"]
