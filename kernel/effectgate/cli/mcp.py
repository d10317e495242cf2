"""`mcp` and `mcp init`."""

import asyncio
import ipaddress
import shutil
import socket
from collections.abc import Coroutine, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from effectgate import GateError, Misuse
from effectgate.cli.connection import Command, is_sidecar, read_token
from effectgate.cli.options import Console, Seconds, answer, json_option, on_gate
from effectgate.values import check_id

if TYPE_CHECKING:
    from effectgate_adapters.mcp.upstream import Target

T = TypeVar("T")
_FILE = click.Path(dir_okay=False, path_type=Path)


def _server_options(command: Command) -> Command:
    for option in (
        click.option("--bearer-file", type=_FILE, help="Holds a bearer token for --url."),
        click.option("--url", "server_url", metavar="URL", help="A streamable HTTP server."),
        click.argument("words", nargs=-1, metavar="[-- COMMAND...]"),
    ):
        command = option(command)
    return command


def _target(words: tuple[str, ...], url: str | None, bearer_file: Path | None) -> "Target":
    if bool(words) == bool(url):
        raise click.UsageError("Give the server's command after --, or its --url, but not both.")
    if url and not url.startswith(("http://", "https://")):
        raise click.UsageError("--url must start with http:// or https://.")
    if words and bearer_file:
        raise click.UsageError("--bearer-file goes with --url.")
    if words and shutil.which(words[0]) is None:
        raise Misuse(f"There is no program {words[0]!r} to start as the MCP server.")
    from effectgate_adapters import mcp as proxy

    bearer = read_token(bearer_file) if bearer_file else None
    return proxy.Url(url, bearer) if url else proxy.Command(words)


def _run(work: Coroutine[Any, Any, T]) -> T:
    """The SDK's task groups wrap an error, which would then print as a traceback."""
    try:
        return asyncio.run(work)
    except ExceptionGroup as group:
        error: Exception = group
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        raise (error if isinstance(error, GateError | OSError) else group) from None


def _listener(address: str, hosts: Sequence[str]) -> socket.socket:
    host, _, port = address.rpartition(":")
    try:
        ip = ipaddress.ip_address("127.0.0.1" if host in ("", "localhost") else host.strip("[]"))
        if not 0 <= int(port) < 2**16:
            raise ValueError
    except ValueError:
        raise click.UsageError("--listen takes PORT or IP:PORT, such as 127.0.0.1:8000.") from None
    if not ip.is_loopback and not hosts:
        raise click.UsageError(
            "The proxy does not authenticate clients. To serve beyond loopback all the same, give"
            " the name that they will use with --allow-host."
        )
    family = socket.AF_INET6 if ip.version == 6 else socket.AF_INET
    listener = socket.create_server((str(ip), int(port)), family=family)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@click.command()
@_server_options
@json_option
def init(
    words: tuple[str, ...], server_url: str | None, bearer_file: Path | None, as_json: bool
) -> None:
    """Print a draft policy from the server's annotations. Read it before you use it.

    \b
    Examples:
      effectgate mcp init -- python server.py
    """
    target = _target(words, server_url, bearer_file)
    from effectgate_adapters.mcp import draft_policy

    policy = _run(draft_policy(target))
    answer(as_json, {"policy": policy}, policy.splitlines())


class _Proxy(click.Group):
    """Its arguments are a server's command, unless the very first word is a subcommand."""

    allow_interspersed_args = True

    def make_context(
        self,
        info_name: str | None,
        args: list[str],
        parent: click.Context | None = None,
        **extra: Any,
    ) -> click.Context:
        if args and (command := self.commands.get(args[0])):
            return command.make_context(f"{info_name} {args[0]}", args[1:], parent, **extra)
        return super().make_context(info_name, args, parent, **extra)


@click.group(cls=_Proxy, commands=[init], invoke_without_command=True, subcommand_metavar="")
@_server_options
@click.option("--listen", metavar="[IP:]PORT", help="Serve HTTP at /mcp, in place of stdio.")
@click.option("--allow-host", "hosts", metavar="NAME", multiple=True, help="Beside loopback.")
@click.option("--run", metavar="RUN", help="Put every call in this run. Default: one for each.")
@click.option("--name", metavar="NAME", help="Names the server in runs' ids. Default: a digest.")
@click.option(
    "--wait",
    default=30.0,
    show_default=True,
    type=Seconds(),
    help='How long to wait for a person before answering "pending".',
)
@click.option(
    "--grace",
    default=30.0,
    show_default=True,
    type=Seconds(),
    help="How long a call with a key goes on after its client gives up.",
)
@click.option("--elicit", is_flag=True, help="Let the client answer holds. Only if a person does.")
@click.option(
    "--approver-token-file",
    type=_FILE,
    help="Through a sidecar, let the client answer holds, under this token.",
)
@on_gate
def mcp(
    console: Console,
    words: tuple[str, ...],
    server_url: str | None,
    bearer_file: Path | None,
    listen: str | None,
    hosts: tuple[str, ...],
    run: str | None,
    name: str | None,
    wait: float,
    grace: float,
    elicit: bool,
    approver_token_file: Path | None,
) -> None:
    """Stand in front of an MCP server, and pass its tool calls through the gate.

    \b
    Examples:
      effectgate mcp --gate gate.db -- python server.py
      effectgate mcp --gate gate.db --listen 8000 --url http://127.0.0.1:9000/mcp
    """
    for option, value in {"--run": run, "--name": name}.items():
        if value is not None:
            check_id(option, value)
    if elicit and not approver_token_file and is_sidecar(console.connection.url):
        raise click.UsageError("Through a sidecar, --elicit needs --approver-token-file.")
    if hosts and not listen:
        raise click.UsageError("--allow-host goes with --listen.")
    with ExitStack() as stack:
        listener = stack.enter_context(_listener(listen, hosts)) if listen else None
        target = _target(words, server_url, bearer_file)
        from effectgate_adapters.mcp import Settings, serve_http, serve_stdio

        # Not by default: what answers the client's forms may be the agent whose call is held.
        approver = console.gate if elicit else None
        if approver_token_file:
            connection = replace(console.connection, token_file=approver_token_file)
            approver = stack.enter_context(connection.open())
        settings = Settings(run=run, name=name, wait=wait, grace=grace, approver=approver)
        if listener is None:
            return _run(serve_stdio(console.gate, target, settings))
        host, port = listener.getsockname()[:2]
        url = f"http://{f'[{host}]' if ':' in host else host}:{port}/mcp"
        console.answer({"url": url}, [f"Serving MCP at {url}"])
        return _run(serve_http(console.gate, target, settings, listener, hosts))
