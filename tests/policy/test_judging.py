import itertools
import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from effectgate.core.table import Kind, Ruling
from effectgate.policy import Policy
from effectgate.policy.judging import MAX_CACHED_TOOLS


def rule(then, *lines, tool='"t"'):
    return "\n".join(["[[rule]]", f"tool = {tool}", f'then = "{then}"', *lines, ""])


def judge(text, args="{}", tool="t", kind=None):
    return Policy.parse(text).judge(tool, args.encode(), kind)


def test_with_no_policy_everything_but_a_read_asks():
    assert judge("") == (Kind.ONCE, Ruling.ASK, False, "the policy's default")
    assert judge("", kind=Kind.IDEMPOTENT)[:2] == (Kind.IDEMPOTENT, Ruling.ASK)
    assert judge("", kind=Kind.READ)[:2] == (Kind.READ, Ruling.ALLOW)


def test_a_read_ignores_the_default_and_obeys_rules():
    assert judge('default = "deny"', kind=Kind.READ).ruling is Ruling.ALLOW
    assert judge(rule("deny"), kind=Kind.READ).ruling is Ruling.DENY
    assert judge(rule("ask", "when.x.gt = 1"), kind=Kind.READ).ruling is Ruling.ASK


def test_the_policys_kind_overrides_the_authors():
    assert judge('tools.t.kind = "once"', kind=Kind.READ)[:2] == (Kind.ONCE, Ruling.ASK)
    assert judge('tools.t.kind = "read"', kind=Kind.ONCE)[:2] == (Kind.READ, Ruling.ALLOW)
    assert judge("tools.t.parallel = true", kind=Kind.READ).kind is Kind.READ


def test_one_tool_declared_with_two_kinds_gets_two_answers():
    policy = Policy.parse("")
    rulings = [policy.judge("t", b"{}", kind).ruling for kind in (Kind.READ, Kind.ONCE, None)]
    assert rulings == [Ruling.ALLOW, Ruling.ASK, Ruling.ASK]


def test_an_exact_name_wins_and_otherwise_the_strictest_pattern_in_any_order():
    lines = [
        '"get_*" = { kind = "read", parallel = true }',
        '"*_token" = { kind = "idempotent", parallel = false }',
        'get_old_token = { kind = "read" }',
        "get_new_token = { parallel = true }",
    ]
    expected = {
        "get_user": (Kind.READ, True),
        "get_token": (Kind.IDEMPOTENT, False),
        "get_old_token": (Kind.READ, False),
        "get_new_token": (Kind.IDEMPOTENT, True),
        "Get_user": (Kind.ONCE, False),
    }
    for order in itertools.permutations(lines):
        policy = Policy.parse("\n".join(["[tools]", *order]))
        assert {tool: policy.judge(tool, b"{}", None)[::2] for tool in expected} == expected


def test_a_rule_covers_each_of_its_tools_and_no_other():
    text = rule("deny", tool='["drop_*", "rm"]')
    tools = ("drop_db", "rm", "rmdir", "xdrop_")
    denied = [tool for tool in tools if judge(text, tool=tool).ruling is Ruling.DENY]
    assert denied == ["drop_db", "rm"]


def test_a_plainly_false_condition_outweighs_one_that_cannot_be_evaluated():
    for order in itertools.permutations(["when.x.gt = 5", "when.y.eq = 1"]):
        assert judge(rule("deny", *order), '{"y":2}').ruling is Ruling.ASK
        assert judge(rule("deny", *order), '{"y":1}').ruling is Ruling.DENY


def test_the_reason_names_the_rule_that_decided():
    text = rule("allow") + rule("ask", "when.amount.gt = 500")
    assert judge(text, '{"amount":900}').reason == "rule 2 (amount > 500)"
    assert judge(text, '{"amount":9}').reason == "rule 1 (any t)"
    assert judge(text).reason == "rule 2 (amount > 500), because amount could not be evaluated"
    assert judge(rule("deny", 'name = "no t"')).reason == "no t"
    assert judge(rule("deny", 'name = "no t"', 'reason = "too risky"')).reason == "too risky"


def test_a_plain_match_gives_the_reason_before_a_cautious_one():
    text = rule("deny", "when.x.gt = 1") + rule("deny", "when.y.gt = 1")
    assert judge(text, '{"y":2}').reason == "rule 2 (y > 1)"


def test_arguments_are_not_parsed_when_they_cannot_matter():
    text = rule("deny", "when.x.gt = 1", tool='"other"') + rule("ask")
    assert judge(text + rule("allow", "when.x.gt = 1"), "not JSON").reason == "rule 2 (any t)"


def test_invented_tool_names_do_not_grow_memory():
    policy = Policy.parse(rule("deny", tool='"*7"'))
    tracemalloc.start()
    try:
        for n in range(5 * MAX_CACHED_TOOLS):
            ruling = policy.judge(f"{n:01000}", b"{}", None).ruling
            assert (ruling is Ruling.DENY) == (n % 10 == 7)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2000 * MAX_CACHED_TOOLS


names = st.sampled_from("xyz")
rules = st.tuples(
    st.sampled_from(Ruling),
    st.sampled_from(["t", "*", "u"]),
    st.dictionaries(names, st.integers(0, 2)),
)


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(
    st.sampled_from(Ruling),
    st.lists(rules, max_size=6),
    st.dictionaries(names, st.sampled_from([0, 1, 2, 3, True, "3", None])),
)
def test_the_strictest_matching_rule_decides_in_any_order(default, drawn, args):
    def matches(ruling, tool, floors):
        return tool != "u" and all(
            args[name] > floor if type(args.get(name)) is int else ruling is not Ruling.ALLOW
            for name, floor in floors.items()
        )

    text = f'default = "{default.name.lower()}"\n'
    for ruling, tool, floors in drawn:
        conditions = (f"when.{name}.gt = {floor}" for name, floor in floors.items())
        text += rule(ruling.name.lower(), *conditions, tool=f'"{tool}"')
    expected = max((each[0] for each in drawn if matches(*each)), default=default)
    assert judge(text, json.dumps(args)).ruling is expected


@pytest.mark.parametrize(("amount", "ruling"), [(499, Ruling.ALLOW), (500, Ruling.ASK)])
def test_a_thousand_rules_each_keep_to_their_tool(amount, ruling):
    text = "".join(rule("allow", f"when.n.lt = {n}", tool=f'"t{n}"') for n in range(1000))
    assert judge(text, f'{{"n":{amount}}}', tool="t500").ruling is ruling
