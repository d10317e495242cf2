"""Check TLA+ configs on tla-checker and TLC, and compare the state counts with spec/results.md."""

import argparse
import difflib
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from verification.tla import results
from verification.tla.checkers import check
from verification.tla.config import SPEC, CheckFailed, Config, discover


def _check_and_print(config: Config) -> str | None:
    """The config's row of the table, or None if it failed."""
    start, label = time.monotonic(), f"{config.name}: {config.expectation}"
    try:
        states = check(config)
    except CheckFailed as failure:
        print(f"FAIL {label} expected, but {failure}\n", end="", flush=True)
        return None
    count = "" if states is None else f", {states:,} states"
    print(f"pass {label}{count} ({time.monotonic() - start:.1f} s)\n", end="", flush=True)
    return results.row(config, states)


def run(paths: list[Path], *, jobs: int, update: bool) -> None:
    configs = discover(paths)
    with ThreadPoolExecutor(jobs) as pool:
        checked = zip(configs, pool.map(_check_and_print, configs), strict=True)
        passed = {config.name: row for config, row in checked if row}
    if failures := len(configs) - len(passed):
        raise CheckFailed(f"{failures} of {len(configs)} configs failed.")
    recorded = results.read()
    rows = {name: row for name, row in recorded.items() if (SPEC / f"{name}.cfg").exists()} | passed
    if update:
        results.write(rows)
    elif rows != recorded:
        before, after = sorted(recorded.values()), sorted(rows.values())
        changes = "".join(difflib.unified_diff(before, after, "recorded", "found", n=0))
        raise CheckFailed(f"{changes}spec/results.md differs. If that is intended, use --update.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m verification.tla", description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[SPEC], help="configs or folders")
    parser.add_argument("--jobs", type=int, choices=(1, 2), default=2, help="checkers at a time")
    parser.add_argument("--update", action="store_true", help="rewrite these configs' rows")
    args = parser.parse_args()
    try:
        run(args.paths, jobs=args.jobs, update=args.update)
    except CheckFailed as failure:
        sys.exit(str(failure))


if __name__ == "__main__":
    main()
