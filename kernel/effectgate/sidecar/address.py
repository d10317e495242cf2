"""Where a gate's sidecars are, and how to reach them."""

import ipaddress
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import grpc

from effectgate.client.checks import sidecar_urls
from effectgate.errors import Forbidden, InvalidValue
from effectgate.sidecar.wire import NAMESPACE_HEADER
from effectgate.views import Tls

_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),  # the client resends by itself, and knows what is safe to
    ("grpc.use_local_subchannel_pool", 1),  # a new channel does not inherit an old one's backoff
    ("grpc.keepalive_time_ms", 15_000),
    ("grpc.keepalive_timeout_ms", 15_000),
    ("grpc.http2.max_pings_without_data", 0),
)

# One channel that never connects. After the last has gone, gRPC shuts down on a thread of its own,
# under a lock that a child forked at that moment would wait for forever.
_idle: list[grpc.Channel] = []


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _target(url: str) -> tuple[str, bool]:
    """gRPC's name for the address, and whether it needs TLS."""
    if url.startswith("unix:"):
        if not (path := url.removeprefix("unix:").removeprefix("//")):
            raise InvalidValue("A Unix socket's address is unix:PATH.")
        return f"unix:{quote(bytes(Path(path).absolute()))}", False
    try:
        parts = urlsplit(url)
        is_whole = parts.hostname and parts.port and "@" not in parts.netloc
        is_whole = is_whole and parts.scheme in ("grpc", "grpcs")
    except ValueError:
        is_whole = False
    if not is_whole or parts.path.strip("/") or parts.query or "," in url:
        raise InvalidValue(
            "A sidecar's address is unix:PATH, grpc://HOST:PORT or grpcs://HOST:PORT."
            " Put commas between several, and write each in full."
        )
    return parts.netloc, parts.scheme == "grpcs" or not is_loopback(parts.hostname or "")


def _read(path: str | os.PathLike[str] | None) -> bytes | None:
    try:
        return None if path is None else Path(path).read_bytes()
    except OSError as error:
        raise InvalidValue(f"The TLS file {path} cannot be read: {error.strerror}") from None


class Address:
    def __init__(self, url: str, token: str | None, namespace: str | None, tls: Tls | None) -> None:
        self.url, self.urls = url, sidecar_urls(url)
        # For each: gRPC's name for it, and whether it needs TLS.
        self.targets = [_target(each) for each in self.urls]
        token = os.environ.get("EFFECTGATE_TOKEN", "") if token is None else token
        if not isinstance(token, str) or not (token := token.strip()):
            raise Forbidden(
                "A sidecar needs token=, --token-file or EFFECTGATE_TOKEN. See `effectgate token`."
            )
        if not (token.isascii() and token.isprintable() and len(token) <= 1024):
            raise Forbidden("That is not a token. `effectgate token create` prints one.")
        self.metadata: tuple[tuple[str, Any], ...] = (("authorization", f"Bearer {token}"),)
        if namespace is not None:
            self.metadata += ((f"{NAMESPACE_HEADER}-bin", namespace.encode()),)
        if tls is not None and (tls.cert is None) != (tls.key is None):
            raise InvalidValue("A client certificate needs both cert and key.")
        self._pems = None if tls is None else (_read(tls.ca), _read(tls.key), _read(tls.cert))

    def channel(self, flavour: Any, at: int = 0) -> Any:
        """A new channel of `grpc` or `grpc.aio`, to one of `urls`."""
        target, needs_tls = self.targets[at]
        if not _idle:
            _idle.append(grpc.insecure_channel(target, _OPTIONS))
        if self._pems is None and not needs_tls:
            return flavour.insecure_channel(target, _OPTIONS)
        credentials = grpc.ssl_channel_credentials(*self._pems or ())
        return flavour.secure_channel(target, credentials, _OPTIONS)
