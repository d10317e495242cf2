"""Turn the state graphs of TLA+ models into conformance vectors that take every edge.

A config asks for this with the comment `\\* vectors: FAMILY/NAME`. Its model takes two steps for a
command: the first sets the variable `event` to <<command, verdict>>, and the second empties it.
In those records -1 and <<>> stand for null, and a command's `after` is the time that passes first.
"""

import argparse
import json
import re
import sys
import tempfile
from collections import deque
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from effectgate_conformance import vectors
from verification.tla.checkers import tla_checker
from verification.tla.config import ROOT, SPEC, CheckFailed, Config, discover

VECTORS = ROOT / "conformance/effectgate_conformance/vectors"
_REQUEST = re.compile(r"^\\\* vectors: (\w+/[\w-]+)\s*$", re.MULTILINE)
_NODE = re.compile(r'^  s(\d+) \[label="(?:.*\\n)?event=(.*?)(?:\\n.*)?"[^"]*\];$', re.MULTILINE)
_ARROW = re.compile(r"^  s(\d+) -> s(\d+)\b", re.MULTILINE)
_TOKEN = re.compile(r"<<>>|-1\b|<<|>>|[][{}]|(\w+) \|->")
_JSON = {"<<>>": "null", "-1": "null", "<<": "[", ">>": "]", "{": "[", "}": "]", "[": "{", "]": "}"}


class Edge(NamedTuple):
    event: str  # JSON of [command, verdict]
    target: int


# The edges out of each state. The first state is the initial one.
Graph = dict[int, list[Edge]]


@cache
def _as_json(value: str) -> str:
    text = _TOKEN.sub(lambda token: f'"{token[1]}":' if token[1] else _JSON[token[0]], value)
    return json.dumps(json.loads(text.replace('\\"', '"')), sort_keys=True)


def read_graph(dot: str, states: int) -> Graph:
    """The graph in tla-checker's export, with each state that shows an event made an edge."""
    events = {int(node): event for node, event in _NODE.findall(dot)}
    if len(events) != states:
        raise CheckFailed(f"Only {len(events)} of {states} exported states have an `event`.")
    successors: dict[int, set[int]] = {node: set() for node in events}
    for source, target in _ARROW.findall(dot):
        successors[int(source)].add(int(target))

    def edge(node: int) -> Edge:
        if events[node] == "<<>>" or [events[n] for n in successors[node]] != ["<<>>"]:
            raise CheckFailed("The model's steps must set `event` and empty it in turn.")
        return Edge(_as_json(events[node]), *successors[node])

    # Sorted, so that the traces do not depend on the order of the checker's search.
    return {
        node: sorted(map(edge, successors[node]))
        for node in sorted(events)
        if events[node] == "<<>>"
    }


def _route(graph: Graph, start: int, untaken: Graph) -> list[Edge]:
    """A shortest path to another state that has an untaken edge; empty if there is none."""
    paths: dict[int, list[Edge]] = {start: []}
    queue = deque([start])
    while queue:
        state = queue.popleft()
        for edge in graph[state]:
            if edge.target not in paths:
                paths[edge.target] = [*paths[state], edge]
                if untaken[edge.target]:
                    return paths[edge.target]
                queue.append(edge.target)
    return []


def cover(graph: Graph) -> list[list[Edge]]:
    """Walks from the initial state that between them take every edge that can be reached."""
    initial = next(iter(graph))
    # Self-loops are taken first, because a walk may never come back.
    untaken = {
        state: sorted(edges, key=lambda edge: edge.target == state)
        for state, edges in graph.items()
    }
    moves = {state: [e for e in edges if e.target != state] for state, edges in graph.items()}
    walks: list[list[Edge]] = []
    while True:
        walk: list[Edge] = []
        state = initial
        while path := [untaken[state].pop()] if untaken[state] else _route(moves, state, untaken):
            walk += path
            state = path[-1].target
        if not walk:
            return walks
        walks.append(walk)


def check_cover(graph: Graph, walks: list[list[Edge]]) -> None:
    taken = set()
    for walk in walks:
        state = next(iter(graph))
        for edge in walk:
            taken.add((state, edge))
            state = edge.target
    if wrong := taken ^ {(state, edge) for state, edges in graph.items() for edge in edges}:
        raise CheckFailed(f"The traces miss or invent {len(wrong)} edges.")


def _trace(walk: list[Edge]) -> list[vectors.Step]:
    time, steps = 0, []
    for edge in walk:
        command: dict[str, Any]
        command, verdict = json.loads(edge.event)
        time += command.pop("after")
        steps.append(vectors.Step(time, command, verdict))
    return steps


def _explore(config: Config) -> Graph:
    with tempfile.TemporaryDirectory(prefix="effectgate-graph-") as scratch:
        dot = Path(scratch, "graph.dot")
        outcome = tla_checker(config, ["--export-dot", str(dot), "--dot-mode", "full"])
        if outcome.states is None:
            raise CheckFailed(f"{config.name} violates {outcome.violated}. Run `make models`.")
        return read_graph(dot.read_text(encoding="utf-8"), outcome.states)


def run(paths: list[Path]) -> None:
    requests = [
        (config, name)
        for config in discover(paths)
        for name in _REQUEST.findall(config.path.read_text(encoding="utf-8"))
    ]
    if not requests:
        raise CheckFailed("None of these configs has the comment `\\* vectors: FAMILY/NAME`.")
    for config, name in requests:
        graph = _explore(config)
        walks = cover(graph)
        check_cover(graph, walks)
        path = VECTORS / f"{name}.jsonl"
        path.parent.mkdir(exist_ok=True)
        vectors.write(path, map(_trace, walks), source=f"TLA+: spec/{config.name}.cfg")
        print(
            f"{name}: {len(graph):,} states, {sum(map(len, graph.values())):,} edges, "
            f"{sum(map(len, walks)):,} steps in {len(walks):,} traces",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m verification.graphs", description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[SPEC], help="configs or folders")
    try:
        run(parser.parse_args().paths)
    except CheckFailed as failure:
        sys.exit(str(failure))


if __name__ == "__main__":
    main()
