"""The inbox's life: take an address, serve on a thread, stop."""

import re
import socket
import ssl
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import uvicorn

from effectgate.errors import Conflict, InvalidValue
from effectgate.inbox.app import Inbox
from effectgate.sidecar.tokens import Role

GRACE_SECONDS = 5
_HOST = r"\[[0-9a-f:.]+\]|[a-z0-9_.-]+"
_LOOPBACK_NAMES = "localhost", "127.0.0.1", "[::1]"


class Serving(NamedTuple):
    url: str
    has_logins: bool  # whether any token in force can log in


@contextmanager
def serving(
    path: str | Path,
    listen: str,
    hosts: Iterable[str] = (),
    *,
    cert: Path | None = None,
    key: Path | None = None,
    client_ca: Path | None = None,
) -> Iterator[Serving]:
    """Serve on `HOST:PORT`, where port 0 picks a free one. `hosts` are further names for it."""
    address = re.fullmatch(rf"({_HOST}):([0-9]{{1,5}})", listen.lower())
    if address is None or int(address[2]) > 65535:
        raise InvalidValue(f"{listen!r} is not HOST:PORT, such as 127.0.0.1:7412.")
    host, port = address[1], int(address[2])
    names = {host, *_LOOPBACK_NAMES, *map(_host_name, hosts)}
    with closing(Inbox(path, names)) as inbox, _bound(host, port, cert is not None) as listener:
        config = uvicorn.Config(
            inbox.app,
            ssl_certfile=cert,
            ssl_keyfile=key,
            ssl_keyfile_password="",
            ssl_ca_certs=str(client_ca) if client_ca else None,
            ssl_cert_reqs=ssl.CERT_REQUIRED if client_ca else ssl.CERT_NONE,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=GRACE_SECONDS,
        )
        try:
            config.load()
        except ssl.SSLError as error:
            raise InvalidValue(
                f"{cert} and {key} are not a PEM certificate and its unencrypted key: {error}"
            ) from None
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), name="effectgate-inbox")
        thread.start()
        try:
            yield Serving(
                f"{'https' if cert else 'http'}://{host}:{listener.getsockname()[1]}",
                any(t.role is not Role.AGENT and not t.revoked for t in inbox.tokens.list()),
            )
        finally:
            server.should_exit = True
            thread.join()


def _host_name(given: str) -> str:
    if not re.fullmatch(_HOST, given.lower()):
        raise InvalidValue(f"{given!r} is not a host name. Give it with no scheme, port or *.")
    return given.lower()


def _bound(host: str, port: int, has_tls: bool) -> socket.socket:
    if not has_tls and host not in _LOOPBACK_NAMES:
        raise InvalidValue(
            f"On {host} the inbox needs TLS. Give --tls-cert and --tls-key, or listen on one of"
            f" {', '.join(_LOOPBACK_NAMES)}."
        )
    family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
    try:
        listener = socket.create_server((host.strip("[]"), port), family=family)
    except OSError as error:
        raise Conflict(f"Cannot serve the inbox on {host}:{port}: {error.strerror}.") from None
    # Connections inherit it. Without it, each page's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
