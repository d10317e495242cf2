"""The committed schema against the reader."""

import copy
import json
import tomllib
from random import Random

import jsonschema
import pytest
from click.testing import CliRunner

from analysis import seeded
from effectgate import Policy, PolicyError
from effectgate.cli import main
from effectgate.policy import reading, when

SCHEMA = json.loads(CliRunner().invoke(main, ["policy", "schema"]).stdout)
is_valid = jsonschema.Draft7Validator(SCHEMA).is_valid
ASKING = {"approvers": ["a", "b"], "approvals": 1, "expires": "1h", "name": "n", "reason": "r"}
WHEN = {"a": {"gt": 1, "in": [1], "exists": True}, "b": {"glob": {"eq": "x"}, "under": "/a"}}
WHOLE = {
    "default": "ask",
    "expires": "2d",
    "tools": {"a": {"kind": "read", "parallel": True, "secret": ["pin"], "hosts": ["*.a.test"]}},
    "network": {"free": ["b.test:8443"]},
    "rule": [{"tool": ["a"], "then": "ask", "when": WHEN, **ASKING}],
    "limit": [
        {"tool": "a", "per": "run", "calls": 1, "window": "1h", "name": "n"},
        {"tool": "a", "per": "args.x", "sum": "y", "max": 1.5},
        {"tool": "a", "per": "gate", "concurrent": 1},
    ],
    "require": [{"tool": "a", "after": "b", "same": ["x"]}],
}


def inline(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {inline(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(inline, value))}]" if isinstance(value, list) else json.dumps(value)


def is_read(document):
    try:
        Policy.parse("\n".join(f"{key} = {inline(item)}" for key, item in document.items()))
    except PolicyError:
        return False
    return True


def places(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


def test_the_schema_is_one_and_has_the_readers_keys():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    top = SCHEMA["properties"]
    assert set(top) == set(reading._TOP_KEYS)
    assert set(top["tools"]["additionalProperties"]["properties"]) == set(reading._TOOL_KEYS)
    assert set(SCHEMA["definitions"]["argument"]["properties"]) == set(when._OPERATORS)
    for table in ("rule", "limit", "require"):
        keys = getattr(reading, f"_{table.upper()}_KEYS")
        assert set(top[table]["items"]["properties"]) == set(keys)


def test_what_the_reader_takes_is_valid():
    assert is_read(WHOLE) and is_valid(WHOLE)
    for seed in range(100):
        assert is_valid(tomllib.loads(seeded.policy(Random(seed)).text)), seed


@pytest.mark.parametrize("wrong", [None, "", "deny", True, -1, 0, 0.5, [], {}, ["a", 1], {"z": 1}])
def test_the_schema_and_the_reader_agree_on_each_changed_or_dropped_value(wrong):
    for *path, last in places(WHOLE):
        holder = document = copy.deepcopy(WHOLE)
        for key in path:
            holder = holder[key]
        if wrong is None:
            del holder[last]
        else:
            holder[last] = wrong
        assert is_valid(document) == is_read(document), (*path, last)
