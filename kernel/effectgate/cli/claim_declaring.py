"""`claim declare`, `use` and `amend`: which intent a worktree works under."""

from contextlib import suppress
from typing import Any

import click

from effectgate import ClaimVerdict, Conflict, Intent, InvalidValue, NotFound, Refused
from effectgate.cli.claim_counter import Counter, at_work, branch_option
from effectgate.cli.connection import Command
from effectgate.cli.options import Seconds, read_json
from effectgate.cli.targets import target_options
from effectgate.cli.workplace import (
    Workplace,
    intent_options,
)

_LIVE = ("admitted", "queued")
_wait_option = click.option(
    "--wait",
    default=0.0,
    type=Seconds(),
    help="If it is queued, wait this long for its turn.",
)


def _field_options(command: Command) -> Command:
    for option in (
        click.option("--file", metavar="FILE", help="The fields as JSON. - is standard input."),
        click.option("--lease", type=Seconds(), help="At first: 900."),
        click.option("--depends-on", multiple=True, metavar="ID", help="Integrate that one first."),
        click.option(
            "--base",
            metavar="COMMIT",
            help="What lines are counted in. At first: the merge base of HEAD and the branch.",
        ),
        target_options,
    ):
        command = option(command)
    return command


def _fields(file: str | None, **given: Any) -> dict[str, Any]:
    """Those of the file, and over them those of the command line."""
    fields = {} if file is None else read_json("--file", file if file == "-" else f"@{file}")
    if not isinstance(fields, dict):
        raise InvalidValue("--file has to hold one JSON object, with an intent's fields.")
    if fields.get("operations") and given["operations"]:
        raise click.UsageError("Give the operations in --file or on the command line, not both.")
    if not isinstance(fields.get("lease", 0), int | str | list | dict | None):
        fields["lease"] = float(fields["lease"])  # it was read exactly
    return fields | {name: value for name, value in given.items() if value not in (None, (), [])}


@click.command()
@click.argument("id", required=False)
@_field_options
@click.option("--owner", metavar="NAME", help="Default: the intent's id.")
@click.option("--no-remember", is_flag=True, help="Leave this worktree under the intent it has.")
@_wait_option
@branch_option
@at_work
def declare(
    counter: Counter,
    id: str | None,
    owner: str | None,
    base: str | None,
    depends_on: tuple[str, ...],
    lease: float | None,
    file: str | None,
    no_remember: bool,
    wait: float,
    **targets: Any,
) -> None:
    """Declare an intent to write each TARGET, and work under it in this worktree.

    A TARGET is a file, a folder, a quoted glob, PATH:11-20 (lines, from 1, inclusive), PATH:11+
    (new lines after line 11) or PATH::SYMBOL. Exits 3 if refused, 4 if queued, 5 if outdated.

    \b
    Examples:
      effectgate claim declare retry src/app.py:11-20 src/net.py::Client.send
      effectgate claim declare docs 'docs/**/*.md' --append CHANGES --wait 600
      effectgate claim declare --file intent.json
    """
    place, operations = counter.place, counter.targets.operations(**targets)
    fields = _fields(
        file, id=id, owner=owner, base=base, depends_on=depends_on, lease=lease,
        operations=operations,
    )  # fmt: skip
    if not {"id", "operations"} <= fields.keys():
        raise click.UsageError("Give an id and something to claim, or --file.")
    if place.worktree is None and "base" not in fields:
        raise click.UsageError("This is not in a git worktree, so give --base.")
    if not no_remember:
        _check_is_free(place, fields["id"])
    place.attach()
    if "base" not in fields:
        fields["base"] = place.gate.claims.merge_base()
    # Remembered before the wait, which may be interrupted.
    verdict = place.gate.claims.admit({"owner": fields["id"], **fields})
    if verdict.kind != "refused" and verdict.intent is not None:
        verdict = _take_up(place, verdict.intent, wait, remembers=not no_remember)
    counter.conclude(verdict)


def _check_is_free(place: Workplace, id: object) -> None:
    if place.memo is not None and place.memo.intent != id:
        with suppress(NotFound, Refused):
            if (current := place.intent()).state in _LIVE:
                raise Conflict(
                    f"This worktree works under intent {current.id!r}. Amend or release that,"
                    " take another worktree, or give --no-remember."
                )


def _take_up(place: Workplace, intent: Intent, wait: float, *, remembers: bool) -> ClaimVerdict:
    if remembers:
        place.remember(intent)
    verdict = place.gate.claims.wait(intent.id, wait)
    now = verdict.intent
    if remembers and now and now.version == intent.version and now.token != intent.token:
        place.remember(now)
    return verdict


@click.command()
@click.argument("id")
@_wait_option
@branch_option
@at_work
def use(counter: Counter, id: str, wait: float) -> None:
    """Work under an intent that was declared elsewhere, with the fencing token that it has now.

    \b
    Examples:
      effectgate claim use retry --wait 600
    """
    place = counter.place
    place.root()
    place.attach()
    intent = place.gate.claims.lookup(id)
    counter.conclude(_take_up(place, intent, wait, remembers=intent.state in _LIVE))


@click.command()
@_field_options
@click.option("--replace", is_flag=True, help="Drop the operations and dependencies that it had.")
@intent_options
@branch_option
@at_work
def amend(
    counter: Counter,
    base: str | None,
    depends_on: tuple[str, ...],
    lease: float | None,
    file: str | None,
    replace: bool,
    **targets: Any,
) -> None:
    """Add to an intent, or change its base or lease. If that is refused, it stays as it was.

    \b
    Examples:
      effectgate claim amend tests/test_net.py
      effectgate claim amend --replace --base main src/app.py:14-23
    """
    place, operations = counter.place, counter.targets.operations(**targets)
    intent = place.intent()
    fields = _fields(file, base=base, depends_on=depends_on, lease=lease, operations=operations)
    if not fields or (replace and "operations" not in fields):
        raise click.UsageError("Say what to change. --replace needs something to claim.")
    if fields.setdefault("id", intent.id) != intent.id:
        raise click.UsageError(f"--file is about {fields['id']!r}, not about {intent.id!r}.")
    had = intent.declaration["operations"]
    if replace:
        fields.setdefault("depends_on", [])
    else:
        if operations and "base" in fields and any("regions" in each for each in had):
            raise click.UsageError(
                "Its lines may have moved in the new base. Amend the base alone, or give all its"
                " targets again with --replace."
            )
        if operations:
            fields["operations"] = [*had, *operations]
        if depends_on:
            fields["depends_on"] = [*intent.depends_on, *depends_on]
    place.attach()
    verdict = place.gate.claims.amend(fields, version=intent.version)
    if verdict.kind != "refused" and verdict.intent is not None:
        place.amended(verdict.intent)
    counter.conclude(verdict)
