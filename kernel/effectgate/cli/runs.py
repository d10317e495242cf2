"""`cancel`, `close` and `show`."""

from itertools import chain

import click

from effectgate.cli import shapes, text
from effectgate.cli.effects import listing
from effectgate.cli.options import Console, by_option, full_option, on_gate
from effectgate.cli.timeline import timeline_lines


@click.command()
@click.argument("run")
@click.option("--in-advance", is_flag=True, help="Cancel it even if it has not started yet.")
@by_option
@full_option
@on_gate
def cancel(console: Console, run: str, in_advance: bool, by: str, full: bool) -> None:
    """Cancel a run and its descendants for good.

    Nothing more is released. What is already running cannot be stopped, and is listed.

    \b
    Examples:
      effectgate cancel ticket-42
      effectgate cancel nightly-import-7 --in-advance
    """
    if not in_advance:
        console.require_run(run, "To cancel it before it starts, add --in-advance.")
    running = console.gate.cancel(run, by=by)
    title = (
        f"Run {text.name(run)} is cancelled. {text.count(len(running), 'effect')} still running."
    )
    console.answer(
        {"run": console.gate.lookup_run(run), "running": [*map(shapes.effect, running)]},
        listing(console, title, running, full),
    )


@click.command()
@click.argument("run")
@by_option
@on_gate
def close(console: Console, run: str, by: str) -> None:
    """End a finished run and its descendants for good, so that they can be archived.

    It fails if an effect still waits, runs or is in doubt. Repeats still get their results.

    \b
    Example:
      effectgate close ticket-42
    """
    status = console.gate.close_run(run, by=by)
    line = f"Run {text.name(run)} {'is closed' if status.closed else 'was cancelled before'}."
    console.answer({"run": status}, [line])


@click.command()
@click.argument("run")
@full_option
@on_gate
def show(console: Console, run: str, full: bool) -> None:
    """Show a run's timeline, then where each effect stands.

    \b
    Examples:
      effectgate show ticket-42
      effectgate show ticket-42 --json
    """
    timeline = console.gate.timeline(run)
    title = f"Now: {text.count(len(timeline.effects), 'effect')}."
    console.answer(
        {
            "run": timeline.run,
            "events": [shapes.event(event) for event in timeline.events],
            "effects": [shapes.effect(effect) for effect in timeline.effects],
        },
        chain(
            timeline_lines(timeline, full), [""], listing(console, title, timeline.effects, full)
        ),
    )
