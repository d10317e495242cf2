"""Where a sidecar listens: the address, its TLS, and having it to itself."""

import fcntl
import os
import re
import socket
import ssl
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import grpc

from effectgate.errors import Conflict, InvalidValue
from effectgate.sidecar.address import is_loopback

_HOST_AND_PORT = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+)):([0-9]{1,5})")


@dataclass(frozen=True)
class ServerTls:
    """PEM files. With `client_ca`, a client needs a certificate that it signed."""

    cert: Path
    key: Path
    client_ca: Path | None = None

    def credentials(self) -> grpc.ServerCredentials:
        pairs = [(self.key.read_bytes(), self.cert.read_bytes())]
        roots = self.client_ca.read_bytes() if self.client_ca else None
        # Of a bad file, gRPC would say only that it failed to bind.
        check = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        expected = f"{self.cert} and {self.key} are not a PEM certificate and its unencrypted key"
        try:
            check.load_cert_chain(self.cert, self.key, password="")
            if self.client_ca:
                expected = f"{self.client_ca} is not a PEM certificate"
                check.load_verify_locations(self.client_ca)
        except ssl.SSLError as error:
            raise InvalidValue(f"{expected}: {error}") from None
        return grpc.ssl_server_credentials(pairs, roots, require_client_auth=bool(self.client_ca))


def host_and_port(address: str, expected: str = "HOST:PORT") -> tuple[str, int]:
    match = _HOST_AND_PORT.fullmatch(address)
    if match is None or int(match[3]) > 65535:
        raise InvalidValue(f"{address!r} is not {expected}, such as 127.0.0.1:7411.")
    return match[1] or match[2], int(match[3])


class Listener:
    """An address that is fit to listen on. Nothing is bound until `bind`."""

    def __init__(self, address: str, tls: ServerTls | None = None, mode: int = 0o600) -> None:
        self._address, self._mode = address, mode
        self._socket: Path | None = None
        if match := re.fullmatch("unix:(?://)?(.+)", address):
            self._socket = Path(match[1])
        elif not is_loopback(host_and_port(address, "unix:PATH or HOST:PORT")[0]) and tls is None:
            raise InvalidValue(
                f"{address} is not a loopback address, so it needs TLS."
                " Give --tls-cert and --tls-key, or listen on 127.0.0.1 or unix:PATH."
            )
        self._credentials = tls.credentials() if tls else None

    def bind(self, server: grpc.Server) -> str:
        """Take the address, and return the URL that a client gives to `Gate`."""
        if self._socket is None:
            port = self._add_port(server, self._address)
            scheme = "grpcs" if self._credentials else "grpc"
            return f"{scheme}://{self._address.rpartition(':')[0]}:{port}"
        try:
            self._bind_socket(server, self._socket)
        except OSError as error:
            raise InvalidValue(f"Cannot listen on {self._address}: {error}.") from None
        return f"unix:{self._socket}"

    def _bind_socket(self, server: grpc.Server, path: Path) -> None:
        # Two servers that start together must not both find the socket free.
        folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            _require_free(path)
            self._add_port(server, f"unix:{quote(os.fsencode(path))}")
            path.chmod(self._mode)
        finally:
            os.close(folder)

    def _add_port(self, server: grpc.Server, target: str) -> int:
        try:
            if self._credentials is None:
                return server.add_insecure_port(target)
            return server.add_secure_port(target, self._credentials)
        except RuntimeError:
            raise Conflict(
                f"Cannot listen on {self._address}. Is it in use, or not this user's to take?"
            ) from None


def _require_free(path: Path) -> None:
    """gRPC removes whatever socket it finds, which is right only for one left by a dead server."""
    if path.exists() and not path.is_socket():
        raise Conflict(f"{path} exists and is not a socket. Choose another path.")
    with (
        socket.socket(socket.AF_UNIX) as probe,
        suppress(FileNotFoundError, ConnectionRefusedError),
    ):
        probe.settimeout(1)
        probe.connect(os.fspath(path))
        raise Conflict(f"{path} is in use by another server. Stop it, or choose another path.")
