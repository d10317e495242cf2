import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from effectgate import InvalidValue, Unrecoverable
from effectgate.changes import formulas, proving
from effectgate.changes.states import Item

F, G = ({"code": f"m:{name}", "sha256": "0" * 64} for name in "fg")


@pytest.fixture
def agent(gate, root):
    return gate.harness("a", root=root, initial={"config/n": 10})


def step(op, address, value=..., **fields):
    return {"op": op, "address": address, **({} if value is ... else {"value": value}), **fields}


def if_before(address, then, otherwise, **test):
    return step("if", address, before=True, then=[then], **{"else": [otherwise]}, **test)


def refusal(agent, change, recovery):
    with pytest.raises(Unrecoverable) as caught:
        agent.propose(change, recovery)
    return caught.value


def is_proved(agent, change, recovery=None):
    return agent.propose(change, recovery).assurance == "proved"


@pytest.mark.parametrize(
    ("change", "recovery"),
    [
        (step("set", "config/n", 1), step("restore", "config/n")),
        (step("delete", "tools/t"), step("restore", "tools/t")),
        (step("set", "middleware/m", F), step("restore", "middleware/m")),
        (step("add", "config/n", 3), step("add", "config/n", -3)),
        (step("add", "config/n", 0.5), step("restore", "config/n")),
        (step("append", "prompts/p", "more"), step("withdraw", "prompts/p")),
        (step("set", "files/a", "text"), step("reinstate", "files/a")),
        (step("close", "resources/db"), step("reinstate", "resources/db")),
        (step("delete", "listeners/e/a"), step("reinstate", "listeners/e")),
    ],
)
def test_synthesis_takes_the_plainest_recovery(agent, change, recovery):
    assert agent.propose([change]).recovery == [recovery]


def test_doing_nothing_does_not_bring_back_a_tool_s_body(agent):
    (agent.root / "tools.py").write_text("def search(): return 'new'\n")
    change = [step("set", "tools/search", "tools:search")]
    assert refusal(agent, change, []).address == "tools/search"
    # Even if it takes care of absence, and the import path is as it was.
    old = {"code": "tools:search", "sha256": "1" * 64}
    replace = [step("if", "tools/search", equals=old, then=change)]
    assert refusal(agent, replace, []).state.items == {"tools/search": Item(old)}


def test_always_deleting_the_key_fails_where_it_was_there(agent):
    error = refusal(agent, [step("set", "config/new", 1)], [step("delete", "config/new")])
    assert error.address == "config/new"
    assert "config/new" in error.state.items
    assert "it is absent" in str(error)
    assert '{"op":"restore","address":"config/new"}' in str(error)


def test_hard_coding_today_s_value_fails_on_another_day(agent):
    error = refusal(agent, [step("set", "config/n", 30)], [step("set", "config/n", 10)])
    assert error.state.items.get("config/n") != Item(agent.get("config/n"))


def test_listeners_of_equal_priority_have_to_come_back_in_order(agent):
    a, b = "listeners/start/a", "listeners/start/b"
    both = step("if", b, equals=F, then=[step("delete", a)])
    error = refusal(agent, [step("if", a, equals=F, then=[both])], [step("restore", a)])
    assert error.state.items == {a: Item(F), b: Item(F)}
    assert error.state.orders["listeners/start"][-1] != a
    assert "the order of listeners/start" in str(error)


def test_a_closed_resource_is_not_a_restored_one(agent):
    for op in ("close", "delete"):
        error = refusal(agent, [step(op, "resources/db")], [step("restore", "resources/db")])
        assert error.state.items["resources/db"].is_open
    error = refusal(agent, [step("close", "resources/db")], [step("open", "resources/db")])
    assert not error.state.items["resources/db"].is_open


def test_absent_is_not_none(agent):
    a = "config/n"
    recovery = if_before(a, step("delete", a), step("restore", a), equals=None)
    assert refusal(agent, [step("set", a, 1)], [recovery]).state.items == {a: Item(None)}
    recovery = if_before(a, step("restore", a), step("set", a, None), exists=True)
    assert refusal(agent, [step("set", a, 1)], [recovery]).state.items == {}


@pytest.mark.parametrize(
    ("was", "back"), [(1, True), (True, 1), (1, 1.0), ([1], [True]), ({"a": 0}, {"a": False})]
)
def test_an_equal_value_of_another_type_is_not_the_same(agent, was, back):
    a, change = "config/n", [step("delete", "config/n")]
    recovery = if_before(a, step("set", a, back), step("restore", a), equals=was)
    assert refusal(agent, change, [recovery]).state.items == {a: Item(was)}
    assert is_proved(agent, change, [{**recovery, "then": [step("set", a, was)]}])


@pytest.mark.parametrize("amount", [0.1, 1e20, 1e-30, Decimal("0.12345678901234567890123")])
def test_taking_a_fraction_off_again_does_not_give_back_a_whole_number(agent, amount):
    back = amount.copy_negate() if isinstance(amount, Decimal) else -amount
    error = refusal(agent, [step("add", "config/n", amount)], [step("add", "config/n", back)])
    assert type(error.state.items["config/n"].value) is int


def test_moving_back_loses_what_the_move_overwrote(agent):
    change, back = (
        [step("move", "config/a", to="config/b")],
        step("move", "config/b", to="config/a"),
    )
    error = refusal(agent, change, [back])
    assert (error.address, set(error.state.items)) == ("config/b", {"config/a", "config/b"})
    assert is_proved(agent, change, [back, step("restore", "config/b")])


def test_restore_loses_a_file_s_mode_and_that_it_was_a_link(agent):
    a, restore = "files/key", step("restore", "files/key")
    lost = refusal(agent, [step("delete", a)], [restore]).state.items[a]
    assert lost.is_link or lost.mode == 0o600
    assert refusal(agent, [step("set", a, "new")], [restore]).state.items[a].is_link
    only_files = [step("append", a, ""), step("delete", a)]
    assert "mode 0600" in str(refusal(agent, only_files, [restore]))
    assert is_proved(agent, [step("delete", a)], [step("reinstate", a)])


def test_withdraw_takes_off_only_what_the_branch_that_ran_appended(agent):
    change = [step("if", "config/n", exists=True, then=[step("append", "prompts/p", "more")])]
    assert is_proved(agent, change, [step("withdraw", "prompts/p")])


def test_a_resource_that_is_set_anew_is_closed(agent):
    db, new = {"open": F, "close": G}, "resources/new"
    swap = [step("set", new, db), step("move", new, to="resources/db")]
    swap = [step("if", new, exists=False, then=swap)]
    change = [step("if", "resources/db", equals=db, then=swap)]
    assert refusal(agent, change, []).state.items == {"resources/db": Item(db, is_open=True)}


def test_a_recovery_that_does_not_apply_has_failed(agent):
    change = [step("delete", "config/n")]
    error = refusal(agent, change, [step("add", "config/n", 1), step("restore", "config/n")])
    assert "stops, because config/n is absent" in str(error)


def test_a_recovery_may_not_disturb_another_address(agent):
    recovery = [step("restore", "config/n"), step("delete", "config/other")]
    error = refusal(agent, [step("set", "config/n", 1)], recovery)
    assert error.address == "config/other"
    assert "does not write config/other" in str(error)


def test_a_fault_that_needs_a_long_list_is_found(agent):
    change = [step("insert", "config/l", 0, position=500)]
    error = refusal(agent, change, [step("remove", "config/l", position=-1)])
    assert len(error.state.items["config/l"].value) > 500


def test_a_counter_state_too_large_to_show_is_still_a_refusal(agent):
    change = [step("insert", "config/l", 0, position=2**30)]
    error = refusal(agent, change, [step("remove", "config/l", position=-1)])
    assert "too large to show" in str(error)


def test_one_character_of_a_long_text_counts(agent):
    a, text = "prompts/p", "Be brief. " * 30
    change = [step("set", a, "x" * 500_000)]
    recovery = if_before(a, step("set", a, text), step("restore", a), equals=text)
    assert is_proved(agent, change, [recovery])
    recovery["then"] = [step("set", a, text[:200] + "!" + text[201:])]
    assert refusal(agent, change, [recovery]).state.items == {a: Item(text)}


def test_reinstating_a_list_is_also_proved_by_counting(agent):
    """Writing a further entry keeps the encoding from taking its short cut."""
    change = [step("move", f"middleware/{name}", position=n) for n, name in enumerate("abc")]
    change.append(step("if", "middleware/a", exists=True, then=[step("delete", "middleware/b")]))
    assert is_proved(
        agent, change, [step("restore", "middleware/z"), step("reinstate", "middleware")]
    )


def test_reinstating_a_list_that_the_change_leaves_alone_does_nothing(agent):
    assert refusal(agent, [step("delete", "config/n")], [step("reinstate", "middleware")]).state


@pytest.mark.parametrize(
    "make",
    [
        lambda n: step("insert", f"middleware/m{n}", F, position=n % 5),
        lambda n: step("insert", "config/l", n, position=n % 5 - 2),
        lambda n: step("append", "config/l", f"line {n}"),
        lambda n: step("move", f"files/{n}", to=f"files/{n + 1}"),
    ],
)
def test_the_longest_change_gets_a_proved_recovery(agent, make):
    assert is_proved(agent, list(map(make, range(200))))


def test_a_change_with_very_many_paths_gets_a_proved_recovery(agent):
    append = [step("append", "prompts/p", "more")]
    assert is_proved(
        agent, [step("if", f"config/{n}", exists=True, then=append) for n in range(99)]
    )


def test_a_change_that_applies_in_no_state_is_invalid(agent):
    with pytest.raises(InvalidValue, match="applies in no state"):
        agent.propose([step("delete", "config/n"), step("add", "config/n", 1)])


@pytest.mark.parametrize(
    ("module", "limit", "value", "words"),
    [(proving, "TIMEOUT_SECONDS", 0, "out of time"), (formulas, "MAX_TERMS", 3, "3 terms")],
)
def test_no_answer_is_a_refusal(agent, monkeypatch, module, limit, value, words):
    monkeypatch.setattr(module, limit, value)
    error = refusal(agent, [step("set", "config/n", 1)], None)
    assert words in str(error)
    assert (error.address, error.state) == (None, None)


def test_the_solver_giving_up_is_a_refusal(agent, monkeypatch):
    monkeypatch.setattr(proving, "TIMEOUT_SECONDS", 0.5)
    change = [step("move", f"middleware/m{n}", position=n % 3) for n in range(20)]
    recovery = [step("restore", "middleware/z"), step("reinstate", "middleware")]
    assert "was not proved" in str(refusal(agent, change, recovery))


def test_threads_each_get_their_own_verdict(agent):
    def verdict(n):
        a = f"config/k{n}"
        try:
            return agent.propose([step("add", a, n)], [step("add", a, n % 2 - n)]).assurance
        except Unrecoverable as error:
            return error.address

    with ThreadPoolExecutor(6) as pool:
        verdicts = list(pool.map(verdict, range(60)))
    assert verdicts == [f"config/k{n}" if n % 2 else "proved" for n in range(60)]


def test_verifying_changes_nothing(agent):
    change = [step("set", "files/a", "text"), step("set", "config/n", 1)]
    assert is_proved(agent, change)
    refusal(agent, change, [])
    assert (list(agent.root.iterdir()), agent.get("config"), agent.changes()) == ([], {"n": 10}, [])


def test_without_z3_only_propose_fails_and_says_what_to_install(tmp_path):
    script = """
import sys
sys.modules["z3"] = sys.modules["hypothesis"] = None
from effectgate import Gate, Policy
harness = Gate("g.db", Policy.parse('default = "allow"')).harness("a", initial={"config/n": 1})
print(harness.get("config/n"))
harness.propose([{"op": "delete", "address": "config/n"}])
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.stdout == b"1\n"
    assert b"pip install 'effectgate[changes]'" in done.stderr
