import argparse
import sys

from verification.simulator import campaign, coverage
from verification.simulator.patching import patched
from verification.simulator.planted import BUGS
from verification.simulator.simulation import DEFAULT_STEPS, simulate

_BUGS = {bug.name: bug for bug in BUGS}
_SEEDS_PER_BUG = 2000


def _positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"must be 1 or more, not {number}")
    return number


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m verification.simulator", description="Simulate the kernel under faults."
    )
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("--seeds", type=_positive, metavar="N", help="run N seeds")
    mode.add_argument("--seed", type=int, metavar="S", help="replay one seed, with its trace")
    mode.add_argument("--planted", action="store_true", help="catch each planted bug")
    parser.add_argument("--first", type=int, default=0, help="the seed to start from")
    parser.add_argument("--jobs", type=_positive, default=1, help="processes for --seeds")
    parser.add_argument("--steps", type=_positive, default=DEFAULT_STEPS, help="requests a seed")
    parser.add_argument("--bug", choices=_BUGS, help="plant this bug, with --seed")
    parser.add_argument("--coverage", action="store_true", help="list what --seeds reached")
    options = parser.parse_args()
    if options.bug and options.seed is None:
        parser.error("--bug goes with --seed. To look for a seed, use --planted")
    return options


def replay(seed: int, steps: int, bug: str | None) -> bool:
    with patched(_BUGS[bug].patches if bug else []):
        result = simulate(seed, steps)
    end = result.broken.position + 1 if result.broken else None
    for position, entry in enumerate(result.history[:end]):
        print(f"{position:4} {entry}")
    print(result.error or "", end="")
    failure = campaign.failure_of(result)
    print(failure or f"seed {seed}: every promise was kept")
    return failure is None


def run_seeds(seeds: range, steps: int, jobs: int, lists_coverage: bool) -> bool:
    total = campaign.Tally()
    for tally in campaign.run(seeds, steps, jobs):
        total.add(tally)
        for failure in tally.failures:
            print(failure, flush=True)
    for situation, count in sorted(total.reached.items()) if lists_coverage else ():
        print(f"{count:8,} {situation}")
    missed = coverage.missed(total.reached) if len(seeds) >= coverage.ENOUGH_SEEDS else []
    if missed:
        print(f"Never reached: {', '.join(missed)}")
    print(
        f"{total.seeds:,} seeds from {seeds.start:,}, {total.requests:,} requests,"
        f" {total.cpu_seconds / total.seeds * 1000:.1f} ms of CPU a seed:"
        f" {len(total.failures):,} failed"
    )
    return not (total.failures or missed)


def catch_planted(seeds: range, steps: int) -> bool:
    caught = 0
    for bug in BUGS:
        result = campaign.hunt(bug, seeds, steps)
        caught += result is not None
        print(f"{bug.name} ({bug.what})")
        print(f"    {campaign.failure_of(result) if result else 'NOT CAUGHT'}", flush=True)
    print(f"{caught} of {len(BUGS)} planted bugs caught")
    return caught == len(BUGS)


def main() -> bool:
    options = _parse()
    if options.seed is not None:
        return replay(options.seed, options.steps, options.bug)
    seeds = range(options.first, options.first + (options.seeds or _SEEDS_PER_BUG))
    if options.planted:
        return catch_planted(seeds, options.steps)
    return run_seeds(seeds, options.steps, options.jobs, options.coverage)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
