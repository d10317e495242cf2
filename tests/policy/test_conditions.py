import decimal
import json

import pytest

from effectgate.core.table import Ruling
from effectgate.policy import Policy


def truth(condition, args):
    """True, False, or None for "cannot be evaluated", as an allow and a deny rule show it."""
    rulings = tuple(
        Policy.parse(f'[[rule]]\ntool = "t"\n{condition}\nthen = "{then}"')
        .judge("t", args.encode(), None)
        .ruling
        for then in ("allow", "deny")
    )
    return {
        (Ruling.ALLOW, Ruling.DENY): True,
        (Ruling.ASK, Ruling.ASK): False,
        (Ruling.ASK, Ruling.DENY): None,
    }[rulings]


@pytest.mark.parametrize(
    ("operator", "true", "false", "unclear"),
    [
        ("eq = 1", ["1", "1.00"], ["2"], ["true", '"1"', "[1]", "{}"]),
        ("eq = true", ["true"], ["false"], ["1", "0", '"true"']),
        ('eq = "a"', ['"a"'], ['"A"', '"a "', '""'], ["1", '["a"]']),
        ("ne = 5", ["900", "0"], ["5", "5.0"], ['"900"', "false"]),
        ("gt = 500", ["500.000000000000000000000000000001", "1e400"], ["500"], ['"900"']),
        ("ge = 0.1", ["0.1", "1"], ["0.09999999999999999999"], ["true"]),
        ("lt = 0", ["-0.01"], ["0", "-0.0"], ["false"]),
        ("le = 19.99", ["19.99", "19"], ["19.990000000000000001"], ["[]"]),
        ("le = 9007199254740992", ["9007199254740992"], ["9007199254740993", "9" * 60], []),
        ("in = [1, 2.5]", ["1", "2.50"], ["3"], ["true", '"1"', "[1]"]),
        ('not_in = ["a", "b"]', ['"c"'], ['"a"', '"b"'], ["1", '["a"]']),
        ('glob = "*@a.com"', ['"x@a.com"', r'"\n@a.com"'], [r'"x@a.com\n"', '"x@A.com"'], ["1"]),
        ('glob = "*DROP*"', [r'"a\nDROP\nb"'], ['"drop"'], ['["DROP"]']),
        ('glob = ["a?", "[!a-c]"]', ['"ab"', '"d"'], ['"a"', '"abc"'], []),
        ('glob = "[{]a,b}"', ['"{a,b}"'], ['"a"'], []),
        ('under = "/a"', ['"/a/b"'], ['"/b"'], ["1", '["/a/b"]']),
    ],
)
def test_operators_compare_exactly_and_only_like_with_like(operator, true, false, unclear):
    condition = f"when.x = {{ {operator} }}"
    for values, expected in ((true, True), (false, False), ([*unclear, "null"], None)):
        for value in values:
            assert truth(condition, f'{{"x":{value}}}') is expected, value
    assert truth(condition, "{}") is None


def test_the_programs_decimal_precision_changes_nothing():
    with decimal.localcontext(prec=2):
        assert truth("when.x.le = 500.01", '{"x":500.02}') is False
        assert truth("when.x.eq = 500.01", '{"x":500.01}') is True


def test_a_glob_with_many_stars_finishes_on_a_long_near_miss():
    assert truth(f'when.x.glob = "{"*a" * 40}*b"', json.dumps({"x": "a" * 100_000})) is False


@pytest.mark.parametrize(
    ("args", "exists"),
    [
        ('{"a":{"b":0}}', True),
        ('{"a":{"b":false}}', True),
        ('{"a":{"b":null}}', False),
        ('{"a":{}}', False),
        ('{"a":null}', False),
        ("{}", False),
        ('{"a":"b"}', None),
        ('{"a":[{"b":1}]}', None),
    ],
)
def test_exists_takes_null_as_absent_and_a_wrong_container_as_unclear(args, exists):
    assert truth("when.a.b.exists = true", args) is exists
    assert truth("when.a.b.exists = false", args) is (None if exists is None else not exists)


@pytest.mark.parametrize(
    ("condition", "args", "expected"),
    [
        ("when.in.eq = 1", '{"in":1}', True),
        ('when.filter.glob = { eq = "*" }', '{"filter":{"glob":"*"}}', True),
        ('when.filter.glob = { eq = "*" }', '{"filter":"*"}', None),
        ('when.filter.glob = "*"', '{"filter":"x"}', True),
        ("when.a = { exists = true, b.gt = 1 }", '{"a":{"b":1}}', False),
        ("when.items.1.n.eq = 2", '{"items":[{"n":1},{"n":2}]}', True),
        ("when.items.1.n.eq = 2", '{"items":{"1":{"n":2}}}', True),
        ("when.items.1.n.eq = 2", '{"items":[{"n":2}]}', None),
        ("when.items.-1.eq = 2", '{"items":[2]}', None),
        ('when.items.0.eq = "a"', '{"items":"abc"}', None),
        ("when.items.1.exists = false", '{"items":[1]}', True),
        ('when.labels."a.io/b".eq = 1', '{"labels":{"a.io/b":1}}', True),
    ],
)
def test_paths_reach_nested_and_awkwardly_named_arguments(condition, args, expected):
    assert truth(condition, args) is expected


@pytest.mark.parametrize(
    ("root", "inside", "outside", "unclear"),
    [
        (
            "/srv/data/",
            ["/srv/data", "/srv//data/./a/", "/etc/../srv/data/a", "/../srv/data/..a"],
            ["/srv/data/../etc", "/srv/database", "/srv", "/SRV/data", "/srv/data/.."],
            ["//srv/data", "srv/data", "~/a", "/srv/data/..\\etc", "/srv/data/\0", "", " /srv"],
        ),
        ("/", ["/", "/a/../.."], [], ["a"]),
        ("out", ["out", "./out/a", "a/../out"], ["outer", ".", "out/../a"], ["/out", "../x/out"]),
        (
            ".",
            [".", "a/b:c", "..a"],
            [],
            ["..", "a/../../b", "~", "./~/a", "~/../a", "$HOME/a", "C:/a", "file:///etc", "/a"],
        ),
        (["/a", "/b"], ["/a/x", "/b/x"], ["/c"], ["a"]),
        (["/a", "b"], ["/a/x", "b/x"], [], ["/c", "c"]),
    ],
)
def test_under_compares_whole_components_and_never_guesses(root, inside, outside, unclear):
    condition = f"when.p.under = {json.dumps(root)}"
    for paths, expected in ((inside, True), (outside, False), (unclear, None)):
        for path in paths:
            assert truth(condition, json.dumps({"p": path})) is expected, path
