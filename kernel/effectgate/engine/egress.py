"""Where a confined agent may connect at this moment."""

from typing import NamedTuple

from effectgate.engine.book import Book
from effectgate.engine.requests import OWNER_SHIFT
from effectgate.policy.hosts import Host


class Outstanding(NamedTuple):
    """A permit that has neither been settled nor lapsed."""

    id: tuple[int, int]  # its effect's slot, and its number
    tool: str
    is_cancelled: bool


class Egress(NamedTuple):
    free: tuple[Host, ...]
    permits: list[Outstanding]
    hosts: dict[str, tuple[Host, ...]]  # of those permits' tools


def egress(book: Book, client: int) -> Egress:
    """For the token that `client` belongs to. A sidecar puts the caller's own there."""
    state, policy, owner = book.state, book.policy(), client >> OWNER_SHIFT
    answer = Egress(policy.document.free_hosts, [], {})
    for slot in state.index.running_by(
        "owner", lambda it: state.attempts[it.attempt].client >> OWNER_SHIFT, {owner}
    ):
        effect = state.index.read(slot)
        tool = book.submit_of(slot)[0].tool
        if tool not in answer.hosts:
            answer.hosts[tool] = policy.hosts(tool)
        is_cancelled = state.runs_by_number[effect.run].cancelled
        answer.permits.append(Outstanding((slot, effect.permits), tool, is_cancelled))
    return answer
