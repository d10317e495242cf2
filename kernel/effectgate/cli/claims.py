"""`claim`, and its commands on an intent that is declared: list, check, integrate, end."""

from collections.abc import Iterator
from typing import Any

import click

from effectgate import Intent
from effectgate.claims.acceptance import DEFAULT_TIMEOUT_SECONDS
from effectgate.cli import claim_hooks, shapes, text
from effectgate.cli.claim_counter import Counter, at_work, branch_option, headline
from effectgate.cli.claim_declaring import amend, declare, use
from effectgate.cli.options import Seconds, answer, by_option
from effectgate.cli.targets import target_options
from effectgate.cli.workplace import (
    intent_options,
)
from effectgate.engine.intents import show


@click.group(commands=[declare, use, amend, claim_hooks.hook, claim_hooks.install_hook])
def claim() -> None:
    """Keep parallel workers from changing the same thing."""


@claim.command("list")
@click.option("--all", "ended", is_flag=True, help="Also those that have ended.")
@at_work
def list_(counter: Counter, ended: bool) -> None:
    """List the admitted and the queued intents, in the order declared.

    \b
    Examples:
      effectgate claim list --all
    """
    intents = counter.place.gate.claims.intents(ended=ended)
    lines = [line for each in intents for line in _lines(each)]
    answer(counter.as_json, [shapes.intent(each) for each in intents], lines or ["No intents."])


def _lines(intent: Intent) -> Iterator[str]:
    yield headline(intent)
    for op in intent.ops:
        yield f"  {op.mode.name.lower()} {show(op)}{' (contingent)' * op.contingent}"
    for other in intent.depends_on:
        yield f"  after {text.name(other)}"


@claim.command()
@intent_options
@at_work
def renew(counter: Counter) -> None:
    """Start an intent's lease afresh.

    \b
    Examples:
      effectgate claim renew
    """
    counter.report(counter.place.gate.claims.renew(counter.place.intent()))


@claim.command()
@click.option("--finished", is_flag=True, help="Its work was merged some other way.")
@by_option
@intent_options
@at_work
def release(counter: Counter, finished: bool, by: str) -> None:
    """End an intent without integrating it. Unless --finished, its dependents are invalidated.

    \b
    Examples:
      effectgate claim release --intent retry
    """
    place = counter.place
    counter.report(place.gate.claims.release(place.intent(), finished=finished, by=by))


@claim.command()
@target_options
@click.option("--staged", is_flag=True, help="Check what is about to be committed.")
@click.option("--promote", is_flag=True, help="Reserve contingent targets, and renew the lease.")
@intent_options
@branch_option
@at_work
def check(counter: Counter, staged: bool, promote: bool, **targets: Any) -> None:
    """Check that the worktree's changes are within the intent, or that TARGETs would be.

    \b
    Examples:
      effectgate claim check
      effectgate claim check src/app.py:12-14 --delete old.txt
    """
    place, operations = counter.place, counter.targets.operations(**targets)
    if (staged and operations) or (promote and not operations):
        raise click.UsageError("--staged takes no targets, and --promote needs some.")
    intent = place.intent()
    place.attach()
    if operations:
        counter.conclude(place.gate.claims.check(intent, *operations, promote=promote))
    counter.conclude(place.gate.claims.inspect(intent, place.root(), staged=staged))


@claim.command()
@click.option("--accept", multiple=True, metavar="COMMAND", help="It has to pass on the result.")
@click.option("--timeout", default=DEFAULT_TIMEOUT_SECONDS, type=Seconds(0.001), help="For each.")
@click.option("--message", metavar="TEXT", help="The commit's message.")
@intent_options
@branch_option
@at_work
def integrate(counter: Counter, accept: tuple[str, ...], **options: Any) -> None:
    """Check the worktree's changes against the intent, and commit them to the target branch.

    \b
    Examples:
      effectgate claim integrate --accept 'pytest -q'
    """
    place = counter.place
    intent = place.intent()
    place.attach()
    counter.report(place.gate.claims.integrate(intent, place.root(), accept=accept, **options))
