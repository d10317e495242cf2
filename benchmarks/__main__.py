import os
import platform
import sqlite3
import tempfile
from pathlib import Path

import click

from benchmarks import admission, whole_call

BENCHMARKS = {
    "lone": admission.lone,
    "call": whole_call.against_dbos,
    "long-run": whole_call.long_run,
    "concurrent": admission.concurrent,
    "batch": admission.batch,
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
@click.option("--folder", default=".", help="Where the journals go. Use a real disk, not tmpfs.")
def main(names: tuple[str, ...], folder: str) -> None:
    """Run the named benchmarks, or all. Exits 1 if a target is missed."""
    print(f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version},", end=" ")
    print(f"{os.cpu_count()} cores, {platform.machine()}")
    missed = 0
    for name in names or BENCHMARKS:
        print(f"\n{BENCHMARKS[name].__doc__}", flush=True)
        with tempfile.TemporaryDirectory(prefix=".bench-", dir=folder) as scratch:
            for figure in BENCHMARKS[name](Path(scratch).absolute()):
                print(figure, flush=True)
                missed += not figure.is_met
    raise SystemExit(1 if missed else 0)


main()
