"""Runs one campaign in a temporary folder, and prints its figures."""

import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

from verification.faults import disks, kills, logs
from verification.faults.diary import Broken
from verification.faults.workload import checkpoint_often

_UNSHARED = "EFFECTGATE_FAULTS_UNSHARED"
_seed = click.option("--seed", default=0, show_default=True)


def _run(campaign: Callable[[Path, int, int], str], count: int, seed: int) -> None:
    checkpoint_often()
    logging.getLogger("effectgate").setLevel(logging.ERROR)
    start = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="eg") as folder:
        try:
            figures = campaign(Path(folder), count, seed)
        except Broken as error:
            raise click.ClickException(f"seed {seed}: {error}") from None
    click.echo(f"{figures} ({time.monotonic() - start:.0f} s)")


@click.group()
def main() -> None:
    """Inject faults under load, and check the promises from outside."""


@main.command("kills")
@click.option("--count", default=1000, show_default=True)
@_seed
def kill(count: int, seed: int) -> None:
    """Kill a process that has a SQLite gate open, and restart twice."""
    _run(kills.campaign, count, seed)


@main.command("logs")
@click.option("--stories", default=20, show_default=True, help="How much work a log holds.")
@click.option("--unguarded", is_flag=True, help="Delete the high-water file. This has to fail.")
@_seed
def log(stories: int, unguarded: bool, seed: int) -> None:
    """Cut and damage the write-ahead log at every frame."""
    _run(partial(logs.campaign, unguarded=unguarded), stories, seed)


@main.command("disks")
@click.option("--count", default=100, show_default=True)
@_seed
def disk(count: int, seed: int) -> None:
    """Fill a tmpfs, and remount it read-only. Needs Linux with user namespaces."""
    if _UNSHARED not in os.environ:
        words = ["unshare", "--map-root-user", "--mount", *sys.orig_argv]
        sys.exit(subprocess.call(words, env={**os.environ, _UNSHARED: "1"}))
    _run(disks.campaign, count, seed)


@main.command("cluster")
@click.option("--count", default=200, show_default=True)
@click.option("--forgetful", is_flag=True, help="Check against an old backup. This has to fail.")
@_seed
def sidecars(count: int, forgetful: bool, seed: int) -> None:
    """Kill, freeze and cut off three sidecars and their PostgreSQL."""
    os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"  # each fork here is followed by an exec
    from verification.faults import cluster  # the others fork, which gRPC does not suit

    _run(partial(cluster.campaign, forgetful=forgetful), count, seed)


if __name__ == "__main__":
    main()
