"""Seeded random graphs, judged by what reached the outside world.

EFFECTGATE_GRAPHS sets how many. EFFECTGATE_GRAPH_SEED runs that one alone. A seed fixes the graph,
the delays and the answers, but not how threads are scheduled.
"""

import os
from collections import Counter

import pytest

from effectgate import Gate, Policy
from langgraph_adapter.graph_building import POLICY
from langgraph_adapter.graph_checking import PARALLEL, failed_by_timeout, faults
from langgraph_adapter.graph_plans import MAX_DEPTH, MAX_FAN_OUT, MODES, plan_for
from langgraph_adapter.graph_running import Entry, play
from sidecar.conftest import socket_path, start_sidecar  # noqa: F401

SEEDS = range(int(os.environ.get("EFFECTGATE_GRAPHS", "100")))
if "EFFECTGATE_GRAPH_SEED" in os.environ:
    SEEDS = [int(os.environ["EFFECTGATE_GRAPH_SEED"])]
COMPILED = "graph", "agent", "tool_node"


def play_embedded(plan, folder, is_gated=True):
    with Gate(folder / f"{plan.seed}.db", Policy.parse(POLICY), patience=20) as gate:
        return play(plan, gate if is_gated else None, gate)


def faults_of(plan, logs):
    return [(plan.seed, *fault) for log in logs for fault in faults(plan.root, log)]


def shapes_in(plan):
    found = {plan.mode, f"max_concurrency {plan.max_concurrency}"}
    for path in plan.root.walk():
        part = path[-1]
        found |= {part.shape, f"depth {sum(each.shape in COMPILED for each in path) - 1}"}
        if part.shape in PARALLEL:
            found.add(f"fan-out {len(part.parts)}")
    return found


def events_in(logs):
    for log in logs:
        yield from ["delegate failed by a timeout"] * len(failed_by_timeout(log))
        for event, _, detail in log:
            yield f"{event} {detail}" if event in ("approve", "edit", "reject") else event


@pytest.mark.timeout(300 + len(SEEDS))
@pytest.mark.parametrize("half", [0, 1])  # for two workers
def test_random_graphs_leak_repeat_and_lose_nothing_and_end(tmp_path, half):
    found, shapes, events = [], Counter(), Counter()
    for plan in map(plan_for, SEEDS[half::2]):
        logs = play_embedded(plan, tmp_path)
        found += faults_of(plan, logs)
        shapes.update(shapes_in(plan))
        events.update(events_in(logs))
    print(f"Graphs, of {len(SEEDS[half::2])}, with each shape:", dict(sorted(shapes.items())))
    print("Events:", dict(sorted(events.items())))
    assert not found, "\n".join(map(str, found))
    if len(SEEDS) >= 100:
        ways = "by resume", "from outside"
        decisions = {f"{answer} {way}" for answer in ("approve", "edit", "reject") for way in ways}
        assert set(events) >= {*decisions, "start", "answer", "cancel", "timeout"}


def test_default_seeds_reach_every_shape():
    reached = set().union(*(shapes_in(plan_for(seed)) for seed in range(100)))
    assert reached >= {*MODES, *COMPILED, *PARALLEL, "node", "delegate", "question"}
    assert reached >= {f"depth {MAX_DEPTH}", f"fan-out {MAX_FAN_OUT}"}
    assert reached >= {f"max_concurrency {limit}" for limit in (None, 1, 2)}


def test_random_graphs_keep_the_promises_with_an_agents_token(start_sidecar):  # noqa: F811
    sidecar = start_sidecar(POLICY)
    gate, approver = sidecar.gate("agent", patience=20), sidecar.gate("approver")
    for plan in map(plan_for, SEEDS[: max(8, len(SEEDS) // 25)]):
        assert faults_of(plan, play(plan, gate, approver, approver)) == []


def test_checker_finds_leaks_and_double_runs_without_the_gate(tmp_path):
    missing = {"unapproved", "denied", "step that pauses", "after the cancel", "2 times"}
    for plan in map(plan_for, range(100)):
        for *_, why in faults_of(plan, play_embedded(plan, tmp_path, is_gated=False)):
            missing = {words for words in missing if words not in why}
        if not missing:
            break
    assert not missing


def test_checker_finds_each_fault_that_is_put_into_a_clean_log(tmp_path):
    plan = next(
        plan
        for plan in map(plan_for, range(100))
        if plan.mishap is None and all(path[-1].ruling == "allow" for path in plan.root.walk())
    )
    log = play_embedded(plan, tmp_path)[0]
    at = next(at for at, entry in enumerate(log) if entry.event == "start")

    def kinds(log):
        return {kind for kind, _ in faults(plan.root, log)}

    assert kinds(log) == set()
    assert kinds(log[:-1]) == {"deadlock"}
    assert kinds(log[:at] + log[at + 1 :]) == {"lost"}
    assert kinds([*log[:at], Entry("refused", log[at].name), *log[at + 1 :]]) == {"lost"}
    assert kinds([*log, log[at]]) == {"double"}
    for obstacle in Entry("shown", "a hold"), Entry("timeout", None, []), Entry("cancel", None, []):
        assert kinds([*log[:at], obstacle, *log[at:]]) == {"leak"}
