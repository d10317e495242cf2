"""What a client asks of an engine. Each is checked before it is made."""

from collections.abc import Callable
from typing import Annotated, Any

from msgspec import Meta, Struct

from effectgate.core import commands as c
from effectgate.core.table import Kind

OWNER_SHIFT = 43  # the bits of a client id above these say whose token it is
_Number = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class Submission(Struct, array_like=True, omit_defaults=True, tag=0, gc=False):
    """A submit, before the policy has been asked. The reply is a public Verdict."""

    run: str
    key: str
    tool: str
    args: bytes
    attempt: _Number
    ticket: _Number
    kind: Kind | None
    take: bool
    business: bool
    group: str | None
    parent: str | None
    seen: tuple[tuple[str, str], ...]
    premises: tuple[c.Read, ...] = ()
    claim: c.Claim | None = None


class Notice(Struct, gc=False):
    """A command that needs nothing looked up first. The reply is its verdict's code."""

    command: c.Report | c.Withdraw | c.Enter | c.Begin | c.Finish | c.Renew
    value: bytes = b""
    owner: int | None = None  # a report counts only on a permit of one of this owner's clients


class Query(Struct, gc=False):
    """A function of `engine.service`. The reply is its result, or the Misuse that it raised."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    writes: bool = False


class Scan(Struct, gc=False):
    """A query that reads the whole journal. It is sent alone, and holds up no other request."""

    function: Callable[..., Any]
    args: tuple[Any, ...]


class Skip(Struct, gc=False):
    """As a query's reply: the next `count` requests are not applied, and get this reply too."""

    count: int


Request = Submission | Notice | Query
