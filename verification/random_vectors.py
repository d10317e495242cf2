"""Writes the oracle's share of the committed vectors, and checks that they reach every cell."""

from pathlib import Path

import click

from effectgate.scratch import Scratch
from effectgate_conformance import vectors
from verification import cells, differential, oracle

FILE = Path(vectors.__file__).with_name("effects") / "oracle.jsonl"
SEEDS = Path(__file__).with_name("seeds.txt")
PLAIN_SEEDS = range(12)


def search(limit: int) -> list[int]:
    """A few seeds that between them reach every cell that the first `limit` do."""
    reached: dict[int, tuple[set[cells.Cell], int]] = {}
    with cells.watching() as met:
        for seed, rows in oracle.packed_traces(range(limit)):
            met.clear()
            differential.check(seed, rows, "Python")
            reached[seed] = set(met), sum(size for _, size, _, _ in rows)
    chosen, wanted = [], set().union(*(some for some, _ in reached.values()))
    while wanted:
        chosen.append(max(reached, key=lambda n: len(reached[n][0] & wanted) / reached[n][1]))
        wanted -= reached[chosen[-1]][0]
    return chosen


@click.command()
@click.option("--search", "limit", type=int, help="Choose the seeds afresh, from this many.")
def main(limit: int | None) -> None:
    if limit is not None:
        SEEDS.write_text("".join(f"{seed}\n" for seed in sorted(search(limit))), encoding="utf-8")
    seeds = sorted({*PLAIN_SEEDS, *map(int, SEEDS.read_text(encoding="utf-8").split())})
    traces = [[vectors.Step(*step) for step in oracle.json_trace(seed)] for seed in seeds]
    FILE.parent.mkdir(exist_ok=True)
    vectors.write(FILE, traces, source="the Lean model, on seeded traces")
    with cells.watching() as met, Scratch("python") as scratch:
        scratch.answer([[step[:2] for step in trace] for trace in traces])
    if met != cells.REACHABLE:
        raise click.ClickException(f"Cells missed, or wrongly ruled out: {met ^ cells.REACHABLE}")
    print(
        f"{sum(map(len, traces)):,} steps reach all {len(met)} reachable cells of {len(cells.ALL)}"
    )


if __name__ == "__main__":
    main()
