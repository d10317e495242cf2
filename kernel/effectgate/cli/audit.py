"""`audit verify`."""

import click

from effectgate.cli import text
from effectgate.cli.options import Console, on_gate


@click.group()
def audit() -> None:
    """Check the journal.

    \b
    Example:
      effectgate audit verify --gate gate.db
    """


@audit.command()
@on_gate
def verify(console: Console) -> None:
    """Check the hash chain, and recompute every verdict.

    Exits with 1 and names the first bad record if there is one. Keep the head somewhere else: a
    journal that was cut short or rewritten whole still verifies, with another head.

    \b
    Example:
      effectgate audit verify --gate gate.db --json
    """
    checked = console.gate.verify()
    records, effects = text.count(checked.records, "record"), text.count(checked.effects, "effect")
    console.answer(
        checked,
        [f"The chain and every verdict check out: {records}, {effects}.", f"head: {checked.head}"],
    )
