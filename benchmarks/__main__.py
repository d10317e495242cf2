import os
import platform
import sqlite3
from multiprocessing import get_context
from typing import Any

import click

from benchmarks import sidecar
from benchmarks.harness import report

# Each runs in a process of its own, since what another has imported or left running slows it.
BENCHMARKS = {
    "lone": "admission:lone",
    "call": "whole_call:against_dbos",
    "long-run": "whole_call:long_run",
    "postgres-lone": "postgres:lone",
    "postgres": "postgres:concurrent",
    "postgres-namespaces": "postgres:namespaces",
    "concurrent": "admission:concurrent",
    "batch": "admission:batch",
    "langgraph": "langgraph_turns:added_time",
    "mcp": "mcp:added_time",
    "adapters": "adapters:added_time",
    "memory": "memory:against_store",
    "memory-scale": "memory:at_scale",
    "sidecar-lone": "sidecar:lone",
    "sidecar": "sidecar:throughput",
    "sidecar-limits": "sidecar:under_limits",
    "audit": "audit:verifying",
    "anomalies": "anomalies:growth",
    "claims": "claims:admission",
    "claims-scale": "claims:at_scale",
    "claims-write": "claims:brokered_write",
    "policy": "policy:decisions",
    "changes": "changes:proposing",
    "changes-scale": "changes:at_scale",
    "inbox": "inbox:opening",
    "bounded": "bounded:at_scale",
    "confine": "confine:added_time",
    "wide": "wide.tables:features",
    "wide-cli": "wide.commands:commands",
}
PROGRAM = click.Path(exists=True, dir_okay=False, executable=True, resolve_path=True)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
@click.option("--folder", default=".", help="Where the journals go. Use a real disk, not tmpfs.")
@click.option("--soundgate", "peer_server", type=PROGRAM, help="SOUNDGATE's server.")
@click.option("--concurrent-bench", "peer_load", type=PROGRAM, help="Its load generator.")
@click.option("--admissions", default=1_000_000, help="For each of the sidecar's figures.")
@click.option("--callers", multiple=True, default=sidecar.CALLERS, help="Of the sidecar.")
@click.option("--only", multiple=True, help="A feature, command or column of wide or wide-cli.")
@click.option("--cpu", is_flag=True, help="In those, count the caller's CPU time, not the clock's.")
def main(
    names: tuple[str, ...], folder: str, only: tuple[str, ...], cpu: bool, **options: Any
) -> None:
    """Run the named benchmarks, or all. Exits 1 if a target is missed."""
    if (options["peer_server"] is None) != (options["peer_load"] is None):
        raise click.UsageError("Give both --soundgate and --concurrent-bench, or neither.")
    print(f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version},", end=" ")
    print(f"{os.cpu_count()} cores, {platform.machine()}", flush=True)
    failed = False
    for name in names or BENCHMARKS:
        given: dict[str, object] = {"only": only, "cpu": cpu} if name.startswith("wide") else {}
        if name == "sidecar":
            given["options"] = sidecar.Options(**options)
        process = get_context("spawn").Process(
            target=report, args=(BENCHMARKS[name], folder, given)
        )
        process.start()
        process.join()
        failed |= process.exitcode != 0
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
