"""The `effectgate` command: a thin layer over the public API, one file per group of commands."""

import os

import click

from effectgate.cli.program import Commands, Program
from effectgate.journal import native

# Each command, and the module that has a function of its name.
_MODULES = {
    "init": "initialising",
    "pending": "holds",
    "approve": "holds",
    "reject": "holds",
    "doubts": "effects",
    "resolve": "effects",
    "withdraw": "effects",
    "cancel": "runs",
    "close": "runs",
    "show": "runs",
    "limits": "limits",
    "freeze": "limits",
    "unfreeze": "limits",
    "memory": "memory",
    "claim": "claims",
    "change": "changes",
    "policy": "policy",
    "audit": "audit",
    "archive": "upkeep",
    "checkpoint": "upkeep",
    "copy": "copying",
    "serve": "serve",
    "confine": "confine",
    "inbox": "inbox",
    "webhook": "webhook",
    "mcp": "mcp",
    "hook": "hook",
    "token": "tokens",
    "conformance": "conformance",
}


def _print_version(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if not wanted or context.resilient_parsing:
        return
    from importlib.metadata import version

    if native.is_enabled():
        path = "C path: the extension is built"
    elif native.IS_BUILT:
        path = "Python path: EFFECTGATE_NATIVE=0 switches the C extension off"
    else:
        path = "Python path: the C extension is not built; reinstall with a C compiler to get it"
    click.echo(f"effectgate {version('effectgate')} ({path})")
    context.exit()


@click.group(
    "effectgate",
    cls=Program,
    context_settings={"help_option_names": ["-h", "--help"]},
    commands=Commands(_MODULES),
)
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_version,
    help="Show the version, and whether the C or the Python path is in use.",
)
def main() -> None:
    """Decide what an agent may do, and see what it did.

    \b
    Examples:
      export EFFECTGATE_URL=gate.db
      effectgate pending
      effectgate approve h0-5e1f09ab --set amount=500
      effectgate show ticket-42
    """
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its own lines repeat what an error says
