"""Which arguments a policy marks secret, and that nothing in it reads one."""

import re
from collections.abc import Iterable, Iterator

from effectgate.errors import PolicyError
from effectgate.policy.globs import matcher
from effectgate.policy.model import Document, Operator, ToolEntry
from effectgate.policy.wording import show_path

ArgumentPath = tuple[str, ...]
_WILD = re.compile(r"[*?\[\]]")


def secret_paths(entries: Iterable[ToolEntry], tool: str) -> frozenset[ArgumentPath]:
    """Every line that matches counts, so that naming a tool cannot undo a pattern's secrets."""
    matching = (entry for entry in entries if entry.secret and matcher(entry.pattern)(tool))
    return frozenset(path for entry in matching for path in entry.secret)


def reader_of(document: Document, pattern: str, secret: ArgumentPath) -> str | None:
    """A part of the policy that depends on this argument's value, for a tool of `pattern`."""
    for place, tools, path, is_presence in _reads(document):
        overlaps = path[: len(secret)] == secret[: len(path)]
        # A marker stands wherever a value stood, but has nothing inside it.
        is_exact = is_presence and len(path) <= len(secret)
        if overlaps and not is_exact and any(may_meet(pattern, tool) for tool in tools):
            return place
    return None


def refuse_reading_secrets(document: Document) -> Document:
    for entry in document.tools:
        for secret in entry.secret:
            if place := reader_of(document, entry.pattern, secret):
                raise PolicyError(
                    f"{place} reads {show_path(secret)}, which is secret for {entry.pattern!r}."
                    " The journal keeps no secret, so an audit could not check the answer;"
                    " use another argument, or name only tools for which it is not secret"
                )
    return document


def _reads(document: Document) -> Iterator[tuple[str, tuple[str, ...], ArgumentPath, bool]]:
    for rule in document.rules:
        for each in rule.conditions:
            yield f"rule {rule.number}", rule.tools, each.path, each.operator is Operator.EXISTS
    for limit in document.limits:
        for path in limit.per, limit.amount:
            if isinstance(path, tuple):
                yield f"limit {limit.number}", limit.tools, path, False
    for need in document.requirements:
        for path in need.same:
            yield f"require {need.number}", need.tools + need.after, path, False


def may_meet(one: str, other: str) -> bool:
    """Whether some name may match both globs. Two patterns are told apart by their ends alone."""
    ours, theirs = _WILD.split(one), _WILD.split(other)
    if len(ours) == 1 or len(theirs) == 1:
        return bool(matcher(one)(other) or matcher(other)(one))
    starts = ours[0].startswith(theirs[0]) or theirs[0].startswith(ours[0])
    return starts and (ours[-1].endswith(theirs[-1]) or theirs[-1].endswith(ours[-1]))
