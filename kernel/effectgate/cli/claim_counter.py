"""What every `claim` command shares: its options, its workplace and its way to answer."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import click

from effectgate import ClaimVerdict, Held, Intent, Refused
from effectgate.cli import shapes, text
from effectgate.cli.connection import Command, Connection, connection_options
from effectgate.cli.options import answer, json_option
from effectgate.cli.targets import Targets
from effectgate.cli.workplace import (
    Workplace,
    connection_for,
    read_memo,
    worktree_around,
)

REFUSED, WAITING, OUTDATED = 3, 4, 5


@dataclass(frozen=True)
class Counter:
    """A workplace, and the way to answer whoever asked."""

    place: Workplace
    targets: Targets
    as_json: bool

    def conclude(self, verdict: ClaimVerdict) -> NoReturn:
        answer(self.as_json, shapes.claim_verdict(verdict), verdict.message.splitlines())
        admitted = OUTDATED if verdict.reason == "outdated" else 0
        status = {"admitted": admitted, "queued": WAITING}.get(verdict.kind, REFUSED)
        click.get_current_context().exit(status)

    def report(self, intent: Intent) -> None:
        answer(self.as_json, shapes.intent(intent), [headline(intent)])


def headline(intent: Intent) -> str:
    owner = f" of {intent.owner!r}" * (intent.owner != intent.id)
    line = f"Intent {intent.id!r}{owner} is {intent.state}"
    if intent.commit:
        return f"{line} as {intent.commit}"
    if intent.expires:
        line += f" until {text.moment(intent.expires)}, token {intent.token}"
    return f"{line}, version {intent.version}{', outdated' * intent.is_outdated}"


def at_work(command: Command) -> Command:
    """Add what every claim command takes, and pass a Counter first. Put it nearest the def."""

    @click.option(
        "--worktree",
        "folder",
        default=".",
        type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
        help="Act as if started in this folder.",
    )
    @connection_options(required=False)
    @json_option
    @functools.wraps(command)
    def opened(
        connection: Connection | None,
        folder: Path,
        as_json: bool,
        branch: str | None = None,
        intent: str | None = None,
        fencing_token: int | None = None,
        **options: Any,
    ) -> None:
        worktree = worktree_around(folder)
        memo = read_memo(worktree)
        connection = connection_for(connection, memo)
        branch = branch or (memo.branch if memo else None)
        with connection.open() as gate:
            place = Workplace(gate, connection, worktree, memo, branch, intent, fencing_token)
            counter = Counter(place, Targets(folder, worktree), as_json)
            try:
                command(counter, **options)
            except Held as held:
                counter.conclude(ClaimVerdict("queued", None, "held", [], str(held)))
            except Refused as error:
                counter.conclude(ClaimVerdict("refused", None, error.reason, [], str(error)))

    return opened


branch_option = click.option(
    "--branch", metavar="NAME", help="Where work is integrated. Default: the first worktree's."
)
