"""`effectgate hook`: Claude Code's tool calls pass the gate, one process for each event."""

import asyncio
import json
import sys

import click

from effectgate import InvalidValue
from effectgate.cli.agent_edits import MAX_EVENT_BYTES
from effectgate.cli.connection import Connection, connection_options
from effectgate.cli.failing_closed import FailClosed
from effectgate.cli.options import Seconds


@click.command()
@click.option("--run", metavar="RUN", help="The run of every call. Default: claude/SESSION_ID.")
@click.option(
    "--wait",
    default=0,
    type=Seconds(0, 86_400),
    help="How long a held call waits for a person before it is denied.",
)
@click.option(
    "--lease",
    default=3600,
    type=Seconds(1),
    help="How long a released call has to report its outcome before it is in doubt.",
)
@click.option(
    "--timeout",
    default=20,
    type=Seconds(1, 3600),
    help="Block if there is no answer this long after --wait. Keep the sum below Claude's timeout.",
)
@click.option("--ungated", multiple=True, metavar="TOOL", help="Let this tool by. Repeatable.")
@connection_options(required=False)  # a usage error exits 2, which at Stop makes Claude go on
def hook(
    connection: Connection | None,
    run: str | None,
    wait: float,
    lease: float,
    timeout: float,
    ungated: tuple[str, ...],
) -> None:
    """Gate Claude Code's tool calls. It reads one hook event on standard input.

    Register it for PreToolUse, PostToolUse, PostToolUseFailure, PermissionDenied, Stop,
    StopFailure, SubagentStop and SessionEnd. Claude's own permission rules stay in force.

    \b
    Examples:
      effectgate hook --gate /srv/gate.db --wait 30
    """
    blocked = "effectgate blocked this call."
    with FailClosed(blocked, "The gate did not answer", wait + timeout) as failure:
        from effectgate_adapters.claude import Hooks
        from effectgate_adapters.claude.events import ENDINGS, OUTCOMES, read_event

        if len(data := sys.stdin.buffer.read(MAX_EVENT_BYTES + 1)) > MAX_EVENT_BYTES:
            raise InvalidValue(f"A hook event has at most {MAX_EVENT_BYTES} bytes.")
        event = read_event(data)
        if event.hook_event_name in OUTCOMES:
            failure.headline = "effectgate could not record how this call ended. Do not repeat it."
        elif event.hook_event_name in ENDINGS:
            failure.headline, failure.status = "effectgate could not fence this session.", 1
        if connection is None:
            raise click.UsageError("Name the gate with --gate or EFFECTGATE_URL.")
        with connection.open() as gate:
            hooks = Hooks(gate, run=run, wait=wait, lease=lease, ungated=ungated)
            output = asyncio.run(hooks.answer(event))
        if output:
            print(json.dumps(output), flush=True)
