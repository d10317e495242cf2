"""`serve`."""

import gc
import logging
import re
import signal
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import Empty, SimpleQueue

import click

from effectgate.cli import inbox
from effectgate.cli.connection import PEM_FILE
from effectgate.cli.options import json_option
from effectgate.cli.tokens import gate_file_option, is_new_gate
from effectgate.extras import needing
from effectgate.journal.postgres_url import shown
from effectgate.sidecar.tokens import TokenStore
from effectgate.values import check_id


def _policies(_: click.Context, __: click.Parameter, given: Sequence[str]) -> dict[str, Path]:
    policies = {}
    for each in given:
        namespace, file = each.split("=", 1) if "=" in each else ("default", each)
        check_id("the namespace in --policy", namespace)
        if namespace in policies:
            raise click.BadParameter(f"namespace {namespace!r} is given two policies.")
        policies[namespace] = Path(file)
    return policies


def _mode(_: click.Context, __: click.Parameter, given: str) -> int:
    if not re.fullmatch("0?[0-7]{3}", given):
        raise click.BadParameter("give three octal digits, such as 660.")
    return int(given, 8)


@click.command()
@gate_file_option
@click.option("--listen", metavar="unix:PATH|HOST:PORT", required=True, help="Where to serve.")
@click.option(
    "--policy",
    "policies",
    metavar="[NAMESPACE=]FILE",
    multiple=True,
    callback=_policies,
    help="Store this policy, and read it again on SIGHUP. One for each namespace.",
)
@click.option(
    "--socket-mode",
    metavar="OCTAL",
    default="600",
    show_default=True,
    callback=_mode,
    help="The Unix socket's permissions.",
)
@click.option("--tls-cert", type=PEM_FILE, help="The server's certificate chain.")
@click.option("--tls-key", type=PEM_FILE, help="Its private key.")
@click.option("--tls-client-ca", type=PEM_FILE, help="Require client certificates signed by this.")
@click.option(
    "--max-calls",
    type=click.IntRange(1),
    default=512,
    show_default=True,
    help="Calls and streams open at once.",
)
@click.option(
    "--max-calls-per-token",
    type=click.IntRange(1),
    default=128,
    show_default=True,
    help="The same, for one token.",
)
@click.option("--metrics", metavar="HOST:PORT", help="Serve Prometheus metrics here, over HTTP.")
@click.option(
    "--web",
    metavar="[HOST:PORT]",
    is_flag=False,
    flag_value=inbox.DEFAULT_ADDRESS,
    help=f"Serve the approvals inbox too, by default on {inbox.DEFAULT_ADDRESS}.",
)
@click.option("--web-allow-host", "web_hosts", metavar="NAME", multiple=True, help=inbox.HOSTS_HELP)
@click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"]),
    default="info",
    show_default=True,
    help="At debug, every call is logged.",
)
@json_option
def serve(
    path: str,
    listen: str,
    policies: dict[str, Path],
    socket_mode: int,
    tls_cert: Path | None,
    tls_key: Path | None,
    tls_client_ca: Path | None,
    max_calls: int,
    max_calls_per_token: int,
    metrics: str | None,
    web: str | None,
    web_hosts: Sequence[str],
    log_level: str,
    as_json: bool,
) -> None:
    """Run the gate as a sidecar, outside the agent's process.

    Every caller needs a token from `effectgate token create`. SIGHUP reloads the policies, and
    SIGTERM or SIGINT stops it. Logs are JSON lines on stderr.

    \b
    Examples:
      effectgate serve --gate gate.db --policy policy.toml --listen unix:gate.sock --web
      effectgate serve --policy eu=eu.toml --policy us=us.toml --listen 127.0.0.1:7411
    """
    with needing("sidecar"):
        from effectgate.sidecar import limits, listening, observer, server

    tls = None
    if tls_cert and tls_key:
        tls = listening.ServerTls(tls_cert, tls_key, tls_client_ca)
    elif tls_cert or tls_key or tls_client_ca:
        raise click.UsageError("TLS needs both --tls-cert and --tls-key.")
    if web_hosts and web is None:
        raise click.UsageError("--web-allow-host is for the inbox. Add --web.")

    handler = logging.StreamHandler()
    handler.setFormatter(observer.JsonFormatter())
    logging.getLogger().addHandler(handler)
    observer.logger.setLevel(log_level.upper())

    # A handler only queues its signal, so none interrupts a start, a reload or a stop.
    signals: SimpleQueue[int] = SimpleQueue()
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: signals.put(received))

    _allow_many_connections()
    is_new = is_new_gate(path)
    with ExitStack() as stack:
        # First: a server that finds an address taken must not change the policy.
        if web is not None:
            TokenStore(path).close()  # a sidecar creates its gate, and an inbox does not
            pems = {"cert": tls_cert, "key": tls_key, "client_ca": tls_client_ca}
            served = stack.enter_context(inbox.serving(path, web, web_hosts, **pems))
            observer.log(logging.INFO, "inbox", url=served.url, has_logins=served.has_logins)
        running = stack.enter_context(
            server.Server(
                path,
                listen,
                policies,
                tls=tls,
                socket_mode=socket_mode,
                limits=limits.Limits(max_calls, max_calls_per_token),
                metrics=metrics,
            )
        )
        if is_new:
            observer.log(logging.WARNING, "gate_created", path=shown(path))
        # A batch makes thousands of short-lived objects, and nearly none of them a cycle.
        gc.freeze()
        gc.set_threshold(20_000)
        while _next(signals) == signal.SIGHUP:
            running.reload()


def _allow_many_connections() -> None:
    """Each takes a file descriptor, and the usual soft limit is 1,024."""
    import resource  # Windows has none, and can run the other commands

    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS reports a hard limit that it does not grant
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _next(signals: SimpleQueue[int]) -> int:
    # Python runs handlers on this thread only, and a signal sent to another does not wake it.
    while True:
        with suppress(Empty):
            return signals.get(timeout=0.2)
