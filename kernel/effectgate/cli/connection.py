"""The options that say which gate a command works on, and how to reach it."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import click

from effectgate import Gate, InvalidValue, Tls
from effectgate.gate import is_sidecar as is_sidecar
from effectgate.journal.postgres_url import is_postgres, shown

Command = Callable[..., None]
PEM_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_MAX_TOKEN_BYTES = 1024


@dataclass(frozen=True)
class Connection:
    url: str = field(repr=False)  # it may hold a password
    namespace: str | None
    token_file: Path | None
    tls_ca: Path | None
    tls_cert: Path | None
    tls_key: Path | None

    @property
    def shown(self) -> str:
        """The URL for output and files. A password has to come from libpq's own sources."""
        return shown(self.url)

    def sidecar_options(self) -> dict[str, Any]:
        """`token` and `tls`, as `Gate` takes them. With no token, it reads EFFECTGATE_TOKEN."""
        if (self.tls_cert is None) != (self.tls_key is None):
            raise click.UsageError("Give --tls-cert and --tls-key together.")
        tls = None
        if self.tls_ca or self.tls_cert:
            tls = Tls(ca=self.tls_ca, cert=self.tls_cert, key=self.tls_key)
        return {"token": self.token_file and read_token(self.token_file), "tls": tls}

    def open(self, *, create: bool = False) -> Gate:
        if is_sidecar(self.url):
            return Gate(self.url, namespace=self.namespace, **self.sidecar_options())
        self.refuse_sidecar_options()
        return Gate(self.url, namespace=self.namespace, create=create)

    def refuse_sidecar_options(self) -> None:
        if self.token_file or self.tls_ca or self.tls_cert or self.tls_key:
            kind = "a database" if is_postgres(self.url) else "a path"
            raise click.UsageError(
                f"{self.shown} is {kind}, and --token-file and the TLS options are for a sidecar."
                " Write its address as unix:PATH or grpc://HOST:PORT."
            )

    def words(self) -> list[str]:
        """The options that make the same connection. No secret is among them."""
        words = ["--gate", self.shown]
        for each in fields(self)[1:]:
            if (value := getattr(self, each.name)) is not None:
                words += f"--{each.name.replace('_', '-')}", str(value)
        return words


def read_token(path: Path) -> str:
    with path.open("rb") as file:
        token = file.read(_MAX_TOKEN_BYTES).strip()
    if not re.fullmatch(rb"[!-~]+", token):
        raise InvalidValue(f"{path} has to hold one token, as `effectgate token create` prints it.")
    return token.decode()


def connection_options(*, required: bool = True) -> Callable[[Command], Command]:
    """Add the options, and pass `connection`: None if --gate is not required and not given."""
    options = [
        click.option(
            "--gate",
            "url",
            metavar="PATH|URL",
            envvar="EFFECTGATE_URL",
            show_envvar=True,
            required=required,
            is_eager=True,  # other options' defaults depend on it
            help="A journal (a file, postgresql://...), or a sidecar: unix:PATH,"
            " grpc://HOST:PORT or grpcs://...",
        ),
        click.option(
            "--namespace", metavar="NAME", help="Default: the token's, or 'default' in a file."
        ),
        click.option(
            "--token-file",
            type=click.Path(dir_okay=False, path_type=Path),
            help="Holds the token for a sidecar. Default: the token in EFFECTGATE_TOKEN.",
        ),
        click.option("--tls-ca", type=PEM_FILE, help="Trust this authority for the sidecar."),
        click.option("--tls-cert", type=PEM_FILE, help="Your certificate, for mutual TLS."),
        click.option("--tls-key", type=PEM_FILE, help="Its private key."),
    ]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def connected(**given: Any) -> None:
            values = [given.pop(each.name) for each in fields(Connection)]
            command(connection=None if values[0] is None else Connection(*values), **given)

        decorated: Command = connected
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate
