"""Keys that are made by hashing a call's arguments, made safe for tools that have secrets."""

from collections.abc import Iterable

from effectgate.client.deciding import ask
from effectgate.client.session import Session, Steps
from effectgate.engine import service
from effectgate.values import check_id


def has_secrets(session: Session) -> Steps[bool]:
    """Whether any policy of this gate has marked an argument secret."""
    return ask(service.has_secrets)


def conceal(
    session: Session, run: str, tools: Iterable[str], keys: Iterable[str]
) -> Steps[list[str]]:
    """The keys to use in place of `keys`, which are hashes of the arguments of `tools`.

    If one of those tools has secrets, each key that the run does not have yet becomes a keyed hash.
    """
    tools, keys = list(tools), list(keys)
    check_id("run", run)
    for key in keys:
        check_id("key", key)
    return ask(service.conceal, run, tools, keys)
