"""`confine`."""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from effectgate import Misuse
from effectgate.cli import text
from effectgate.cli.connection import Connection, connection_options, is_sidecar
from effectgate.cli.options import json_option
from effectgate.extras import needing

_PATH = click.Path(path_type=Path)


@click.command()
@click.argument("command", nargs=-1, required=True)
@connection_options()
@click.option(
    "--policy",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Store this policy in the journal, which is created if it does not exist.",
)
@click.option(
    "--workspace",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    help="The folder that the command starts in and can write. Default: the current one.",
)
@click.option("--read", type=_PATH, multiple=True, help="Let it read this too. Repeatable.")
@click.option("--write", type=_PATH, multiple=True, help="Let it write this too. Repeatable.")
@click.option("--hide", type=_PATH, multiple=True, help="Keep this from it. Repeatable.")
@click.option(
    "--env", metavar="NAME[=VALUE]", multiple=True, help="Pass this variable on. Repeatable."
)
@json_option
def confine(
    connection: Connection,
    command: Sequence[str],
    policy: Path | None,
    workspace: Path,
    read: Sequence[Path],
    write: Sequence[Path],
    hide: Sequence[Path],
    env: Sequence[str],
    as_json: bool,
) -> None:
    """Run an agent with no way around the gate. Needs Linux and bubblewrap.

    COMMAND can write only its workspace, and reaches only the gate and the hosts that the policy
    allows. Its exit status is passed on.

    \b
    Examples:
      effectgate confine --policy policy.toml --env ANTHROPIC_API_KEY -- python agent.py
      effectgate confine --token-file agent.token --workspace work -- python agent.py
    """

    def report(message: str) -> None:
        line = json.dumps({"notice": message}) if as_json else f"confine: {text.visible(message)}"
        print(line, file=sys.stderr, flush=True)

    if sys.platform != "linux":
        raise Misuse(f"`confine` needs Linux's namespaces, and this is {sys.platform}.")
    with needing("confine"):
        from effectgate.confine.running import Confinement, run

    token, tls = "", None
    if not is_sidecar(connection.url):
        connection.refuse_sidecar_options()
    elif policy is not None:
        raise click.UsageError("An agent's token cannot set a policy. Give --policy to `serve`.")
    else:
        options = connection.sidecar_options()
        token = options["token"] or os.environ.get("EFFECTGATE_TOKEN", "").strip()
        tls = options["tls"]
        hide = [*hide, *filter(None, [connection.token_file])]
    plan = Confinement(
        command, connection.url, workspace, connection.namespace, token, tls, policy,
        read, write, hide, env,
    )  # fmt: skip
    sys.exit(run(plan, report))
