"""What a client asks of an engine. Each is checked before it is made."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from effectgate.core import commands as c
from effectgate.core.table import Kind


class Submission(Struct, gc=False):
    """A submit, before the policy has been asked. The reply is a public Verdict."""

    run: str
    key: str
    tool: str
    args: bytes
    attempt: int
    ticket: int
    kind: Kind | None
    take: bool
    business: bool
    group: str | None
    parent: str | None
    seen: tuple[tuple[str, str], ...]


class Notice(Struct, gc=False):
    """A command that needs nothing looked up first. The reply is its verdict's code."""

    command: c.Report | c.Withdraw | c.Enter | c.Begin | c.Finish | c.Renew
    value: bytes = b""


class Query(Struct, gc=False):
    """A function of `engine.service`. The reply is its result, or the Misuse that it raised."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    writes: bool = False


class Scan(Struct, gc=False):
    """A query that reads the whole journal. It is sent alone, and holds up no other request."""

    function: Callable[..., Any]
    args: tuple[Any, ...]


Request = Submission | Notice | Query
