"""Admission on paths and regions alone, with no repository."""

import asyncio
import json

import pytest

from api.claims_workers import promote_all
from api.support import LONG, eventually, exit_code, processes
from claims.repos import intent
from effectgate import InvalidValue, NotFound, Refused


@pytest.fixture
def claims(gate):
    return gate.claims


def lines(*regions, path="a.py", **more):
    return {"path": path, "regions": list(regions), **more}


def rename(path, to):
    return {"path": path, "mode": "rename", "to": to}


def contract(mode, signature):
    return {"kind": "contract", "name": "pay", "mode": mode, "signature": signature}


def states(claims):
    return {each.id: each.state for each in claims.intents(ended=True)}


def together(claims, first, second):
    assert claims.admit(intent("a", *first)).kind == "admitted"
    verdict = claims.admit(intent("b", *second))
    claims.release("b")
    claims.release("a")
    return verdict.kind == "admitted"


SPELLINGS = "src/./a.py", "src//a.py", "SRC/A.py", "x/../src/a.py", "src/", "src", ".", "**"
OVERLAPPING = [
    *(("src/a.py", other) for other in (*SPELLINGS, "src/**/a.py", "*/?.py")),
    ("caf\u00e9.txt", "cafe\u0301.txt"),
    ("CAF\u00c9.txt", "cafe\u0301.txt"),
    ("src/a*", "src/*.py"),
    (rename("x", "z"), rename("y", "z")),
    (rename("x", "z"), "x"),
    ("a.py", {"path": "a.py", "symbol": "f"}),
    ("a.py", {"path": "a.py", "mode": "delete"}),
    ({"path": "log", "mode": "append"}, {"path": "log", "mode": "append"}),
    (lines([0, 5]), lines([5, 9])),
    (lines([0, 2], [7, 7]), lines([7, 7])),
    ({"kind": "route", "name": "GET /a"}, {"kind": "route", "name": "get /a"}),
    (contract("write", "(a, b)"), contract("read", "(a)")),
]
APART = [
    (".env", "env"),
    (".github/ci.yml", "github/ci.yml"),
    ("app/[id].tsx", "app/i.tsx"),
    ("caf\u00e9.txt", "cafe.txt"),
    ("src/*.py", "src/*.md"),
    ("src/", "src2/a.py"),
    ("a.py", {"path": "a.py", "mode": "read"}),
    ("a.py", {"path": "a.py", "contingent": True}),
    (lines([0, 5], [20, 21]), lines([6, 9])),
    ({"kind": "route", "name": "/a"}, {"kind": "route", "name": "/a/b"}),
    ({"kind": "route", "name": "/*"}, {"kind": "route", "name": "/a"}),
    ({"kind": "route", "name": "a"}, "**"),
    (contract("write", "(a)"), contract("read", "(a)")),
]


def test_no_conflicting_writers_however_they_are_spelled(claims):
    pairs = [*OVERLAPPING, *(pair[::-1] for pair in OVERLAPPING)]
    assert [(a, b) for a, b in pairs if together(claims, [a], [b])] == []


def test_claims_that_only_look_alike_are_admitted_together(claims):
    pairs = [*APART, *(pair[::-1] for pair in APART)]
    assert [(a, b) for a, b in pairs if not together(claims, [a], [b])] == []


def test_a_conflict_names_its_holder(claims):
    claims.admit(intent("a", lines([10, 20])))
    verdict = claims.admit(intent("b", "other", lines([19, 30])))
    [clash] = verdict.conflicts
    assert (verdict.kind, clash.holder, clash.owner) == ("queued", "a", "worker-a")
    assert "a.py:20-30 meets a.py:11-20 in intent 'a'" in verdict.message
    assert claims.check("b", "other").kind == "refused"


def test_regions_of_different_bases_conflict(claims):
    claims.admit(intent("a", lines([0, 1]), base="one"))
    assert claims.admit(intent("b", lines([50, 51]), base="two")).kind == "queued"


@pytest.mark.parametrize("opener", ["python"], indirect=True)
def test_cooperbench_pairs_are_told_apart(claims, data_dir):
    admitted = {True: [], False: []}
    for line in (data_dir / "cooperbench-pairs.jsonl").read_text().splitlines():
        pair = json.loads(line)
        sides = [
            [lines(*edits, path=path) if edits else path for path, edits in pair[side].items()]
            for side in "ab"
        ]
        admitted[pair["conflicts"]].append(together(claims, *sides))
    assert (len(admitted[False]), len(admitted[True])) == (64, 244)
    assert sum(admitted[False]) >= 60
    assert sum(admitted[True]) <= 1


def test_waiter_is_admitted_in_its_turn(claims):
    for id, paths in {"a": "x", "b": "xy", "c": "y", "d": "z"}.items():
        claims.admit(intent(id, *paths))
    assert states(claims) == {"a": "admitted", "b": "queued", "c": "queued", "d": "admitted"}
    claims.release("a")
    assert [claims.wait(id).kind for id in "bc"] == ["admitted", "queued"]
    claims.release("b")
    assert [claims.lookup(id).token for id in "dbc"] == [2, 3, 4]
    intents = claims.intents()
    assert (
        [*map(claims.lookup, intents)] == [claims.wait(each).intent for each in intents] == intents
    )


def test_a_waiter_is_admitted_when_a_lease_runs_out(claims):
    claims.admit(intent("a", "x", lease=0.05))
    assert claims.admit(intent("b", "x"), wait=LONG).kind == "admitted"
    assert claims.admit(intent("a", "x")).kind == "queued"


def test_an_old_token_cannot_renew_or_release(claims):
    old = claims.admit(intent("a", "x", lease=0.01)).intent
    eventually(lambda: claims.lookup("a").state == "expired")
    new = claims.admit(intent("a", "x")).intent
    assert new.token > old.token
    for action in claims.renew, claims.release:
        with pytest.raises(Refused, match=f"token {new.token}, not {old.token}"):
            action(old)
    assert claims.renew(new).expires > new.expires


def test_an_id_in_use_takes_only_the_same_declaration(claims):
    first = claims.admit(intent("a", "x")).intent
    assert claims.admit(intent("a", "x")).intent.token == first.token
    assert "in use by 'worker-a'" in claims.admit(intent("a", "y")).message


def test_an_amendment_is_admitted_whole_or_changes_nothing(claims):
    claims.admit(intent("a", lines([0, 3])))
    claims.admit(intent("b", lines([10, 12])))
    grown = claims.amend({"id": "a", "operations": [lines([0, 8])]}, version=1)
    assert (grown.kind, grown.intent.version, grown.intent.token) == ("admitted", 2, 1)
    refused = claims.amend({"id": "a", "operations": [{"path": "new"}, lines([0, 10])]})
    assert (refused.kind, refused.conflicts[0].holder) == ("refused", "b")
    assert "at version 2, not 1" in claims.amend({"id": "a", "lease": 5}, version=1).message
    assert claims.lookup("a").ops == grown.intent.ops


def test_giving_up_part_of_a_claim_admits_its_waiter(claims):
    claims.admit(intent("a", "x", "y"))
    claims.admit(intent("b", "y"))
    claims.amend({"id": "a", "operations": [{"path": "x"}]})
    assert claims.wait("b").kind == "admitted"


def test_dependencies_come_first(claims):
    claims.admit(intent("a", "x"))
    claims.admit(intent("b", "y", depends_on=["a"]))
    assert claims.amend({"id": "a", "depends_on": ["b"]}).reason == "dependency"
    assert claims.amend({"id": "a", "depends_on": ["a"]}).reason == "dependency"
    assert claims.admit(intent("c", "z", depends_on=["nobody"])).reason == "dependency"
    with pytest.raises(Refused, match="integrated first"):
        claims.release("b", finished=True)
    assert [claims.release(id, finished=True).state for id in "ab"] == ["integrated"] * 2


def test_invalidation_is_passed_on(claims):
    claims.admit(intent("a", contract("write", "(a)")))
    claims.admit(intent("b", "y", depends_on=["a"]))
    claims.admit(intent("c", "z", depends_on=["b"]))
    claims.admit(intent("d", "z"))
    claims.amend({"id": "a", "operations": [contract("write", "(a, b)")]})
    assert list(states(claims).values()) == ["admitted", "invalidated", "invalidated", "admitted"]


def test_an_older_base_is_checked_against_what_was_integrated(claims):
    claims.admit(intent("a", "x"))
    claims.admit(intent("waiter", "x"))
    claims.admit(intent("reader", "r", {"path": "x", "mode": "read"}))
    claims.release("a", finished=True)
    assert claims.admit(intent("late", "x")).reason == "outdated"
    assert claims.admit(intent("elsewhere", "y")).kind == "admitted"
    with pytest.raises(Refused, match="newer base"):
        claims.release("reader", finished=True)
    assert claims.check("waiter", "x").reason == "outdated"
    claims.amend({"id": "waiter", "base": "newer"})
    assert claims.check("waiter", "x").kind == "admitted"


def test_promotion_is_atomic_between_processes(claims, opener, spawn):
    start, won = processes.Barrier(2), processes.SimpleQueue()
    for id in "ab":
        claims.admit(intent(id, *({"path": f"f{n}", "contingent": True} for n in range(10))))
    racers = [spawn(promote_all, opener, id, start, won) for id in "ab"]
    assert [exit_code(racer) for racer in racers] == [0, 0]
    assert sorted(won.get() for _ in range(10)) == list(range(10))
    assert won.empty()


def test_a_refused_promotion_reserves_nothing(claims):
    claims.admit(intent("a", *({"path": path, "contingent": True} for path in "xy")))
    claims.admit(intent("b", "y"))
    assert claims.check("a", "x", "y", promote=True).reason == "claimed"
    assert claims.admit(intent("c", "x")).kind == "admitted"


def test_intents_outlast_their_gate(open_gate):
    with open_gate() as gate:
        gate.claims.admit(intent("a", {"path": "d/**", "contingent": True}))
        gate.claims.check("a", "d/x", promote=True)
        gate.claims.admit(intent("b", "d/y"))
        before = gate.claims.intents()
    gate = open_gate()
    assert gate.claims.intents() == before
    gate.claims.release("a")
    assert gate.claims.lookup("b").token == 2
    assert gate.verify().records >= 4
    assert open_gate(namespace="other").claims.intents() == []


def test_admission_can_be_awaited(gate):
    async def main():
        claims = gate.aio.claims
        await claims.admit(intent("a", "x"))
        waiter = asyncio.create_task(claims.admit(intent("b", "x"), wait=LONG))
        await claims.release("a")
        return await waiter

    assert asyncio.run(main()).kind == "admitted"


BAD = [
    ("a.py", "not an intent"),
    (intent("a"), "length >= 1"),
    (intent("", "x"), "id"),
    (intent("a", "x", lease=float("nan")), "lease"),
    (intent("a", "x", leese=1), "leese"),
    (intent("a", "../x"), "out of the repository"),
    (intent("a", "/x"), "absolute"),
    (intent("a", "a\\b"), "backslash"),
    (intent("a", "a\udc80"), "path|intent"),
    (intent("a", "x" * 256), "255 characters"),
    (intent("a", "x/" * 600), "1,?024"),
    (intent("a", "a**/b"), "stands alone"),
    (intent("a", {"path": "x", "mode": "edit"}), "mode"),
    (intent("a", {"path": "x", "mode": "rename"}), '"to"'),
    (intent("a", {"kind": "route"}), "a kind and a name"),
    (intent("a", lines([3, 2])), "start at most end"),
    (intent("a", lines([-1, 2])), ">= 0"),
    (intent("a", lines([1, 2], mode="delete")), "Removing lines is a write"),
    (intent("a", lines([1, 2], path="src/")), "not one file"),
    (intent("a", *map(str, range(10_001))), "10,?000"),
    (intent("a", lines(*([2 * n, 2 * n] for n in range(10_001)))), "10,000"),
]


def test_bad_input_is_named_and_changes_nothing(claims):
    for bad, cause in BAD:
        with pytest.raises(InvalidValue, match=cause):
            claims.admit(bad)
    with pytest.raises(NotFound, match="no intent 'a'"):
        claims.release("a")
    assert claims.intents(ended=True) == []
