"""`inbox`, and what `serve --web` shares with it."""

import signal
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from effectgate.cli import text
from effectgate.cli.connection import PEM_FILE
from effectgate.cli.options import answer, json_option
from effectgate.cli.tokens import gate_file_option
from effectgate.extras import needing
from effectgate.journal.postgres_url import shown

if TYPE_CHECKING:
    from effectgate.inbox.server import Serving

DEFAULT_ADDRESS = "127.0.0.1:7412"
HOSTS_HELP = "A further host name by which browsers reach the inbox. Repeatable."


def serving(
    path: str, listen: str, hosts: Sequence[str], **tls: Path | None
) -> "AbstractContextManager[Serving]":
    with needing("inbox"):
        from effectgate.inbox import server
    return server.serving(path, listen, hosts, **tls)


@click.command()
@gate_file_option
@click.option(
    "--listen",
    metavar="HOST:PORT",
    default=DEFAULT_ADDRESS,
    show_default=True,
    help="Where to serve. Beyond loopback it needs TLS.",
)
@click.option("--allow-host", "hosts", metavar="NAME", multiple=True, help=HOSTS_HELP)
@click.option("--tls-cert", type=PEM_FILE, help="The server's certificate chain.")
@click.option("--tls-key", type=PEM_FILE, help="Its private key.")
@json_option
def inbox(
    path: str,
    listen: str,
    hosts: Sequence[str],
    tls_cert: Path | None,
    tls_key: Path | None,
    as_json: bool,
) -> None:
    """Serve the approvals inbox for an embedded gate, until SIGINT or SIGTERM.

    People log in with tokens from `effectgate token create`, and each sees its token's namespace.

    \b
    Examples:
      effectgate inbox --gate gate.db
      effectgate inbox --listen 127.0.0.1:8000 --allow-host approvals.example.com
    """
    if (tls_cert is None) != (tls_key is None):
        raise click.UsageError("TLS needs both --tls-cert and --tls-key.")
    with (
        suppress(KeyboardInterrupt),
        serving(path, listen, hosts, cert=tls_cert, key=tls_key) as on,
    ):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        lines = [f"The inbox is at {on.url}"]
        if not on.has_logins:
            where = text.shell_word(shown(path))
            lines += (
                "Nobody can log in yet. In another terminal, make a token with:",
                f"  effectgate token create NAME --role approver --gate {where}",
            )
        answer(as_json, on._asdict(), lines)
        while True:
            time.sleep(0.2)  # a signal that lands on another thread does not wake this one
