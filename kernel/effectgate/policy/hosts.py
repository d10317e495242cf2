"""The hosts that a policy names, and what each name covers."""

import ipaddress
import re
from typing import NamedTuple

WEB_PORTS = (80, 443)
ANY_PORT = 0
_MAX_NAME_CHARS = 253
# The last label starts with a letter, since a resolver reads 0x7f.1 or 2130706433 as an address.
_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z][a-z0-9_-]{0,62}")
_AUTHORITY = re.compile(r"(\[[0-9a-fA-F.]*:[0-9a-fA-F:.]*\]|[\w.*-]+)(?::([0-9]{1,5}|\*))?", re.A)
# What `is_global` says of these depends on Python's version, or ignores an IPv4 address inside.
_IETF_PROTOCOLS, _GLOBAL_UNICAST, _NAT64, _SIX_TO_FOUR = map(
    ipaddress.ip_network, ("192.0.0.0/24", "2000::/3", "64:ff9b::/96", "2002::/16")
)

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


class Host(NamedTuple):
    """A destination, or a pattern for some: `name` can be `*` or `*.suffix`, and `port` any."""

    name: str
    port: int

    def covers(self, other: "Host") -> bool:
        if self.port not in (ANY_PORT, other.port):
            return False
        if self.name == "*":
            return not other.is_private()
        is_below = self.name.startswith("*.") and other.name.endswith(self.name[1:])
        return is_below or self.name == other.name

    def is_private(self) -> bool:
        """An address that is not on the public internet. Only an entry of its own covers it."""
        address = address_of(self.name)
        return address is not None and not _is_public(address)

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return f"{name}:{self.port or '*'}"


def address_of(name: str) -> _Address | None:
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _is_public(address: _Address) -> bool:
    if address.version == 4:
        is_unicast = not address.is_multicast and address not in _IETF_PROTOCOLS
        return is_unicast and address.is_global
    if address in _NAT64:
        return _is_public(ipaddress.IPv4Address(address.packed[-4:]))
    return address in _GLOBAL_UNICAST and address not in _SIX_TO_FOUR and address.is_global


def _canonical(name: str) -> str | None:
    if (address := address_of(name.strip("[]"))) is not None:
        return str(address)
    name = name.lower().removesuffix(".")
    return name if len(name) <= _MAX_NAME_CHARS and _NAME.fullmatch(name) else None


def destination(authority: str, default_port: int | None = None) -> Host | None:
    """The one host and port that `NAME[:PORT]` stands for, if it does."""
    match = _AUTHORITY.fullmatch(authority)
    if match is None or match[2] == "*":
        return None
    name, port = _canonical(match[1]), int(match[2] or default_port or 0)
    return Host(name, port) if name and 0 < port < 2**16 else None


def patterns(text: object) -> list[Host]:
    """What one entry of a policy's list stands for. Nothing, if it is malformed."""
    if isinstance(text, str) and (match := _AUTHORITY.fullmatch(text)):
        name, port = _name_pattern(match[1]), match[2]
        if name and port is None:
            return [Host(name, each) for each in WEB_PORTS]
        if name and port == "*":
            return [Host(name, ANY_PORT)]
        if name and 0 < int(port) < 2**16:
            return [Host(name, int(port))]
    return []


def _name_pattern(name: str) -> str | None:
    if name == "*":
        return name
    if not name.startswith("*."):
        return _canonical(name)
    suffix = _canonical(name[2:])
    return f"*.{suffix}" if suffix and address_of(suffix) is None else None
