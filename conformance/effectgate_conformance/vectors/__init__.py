"""Vector files: traces of timed commands, each with the verdict that the model gives.

docs/conformance.md specifies the format. The committed files lie beside this module, in one folder
for each family of rules.
"""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from effectgate import InvalidValue

Natural = Annotated[int, msgspec.Meta(ge=0)]


class Step(NamedTuple):
    time: int
    command: dict[str, Any]
    verdict: dict[str, Any]


class BadVectors(InvalidValue):
    """A vector file is damaged, or of a version that this release does not know."""


class Header(msgspec.Struct, forbid_unknown_fields=True):
    format: Literal["effectgate-vectors"]
    version: Literal[1]
    source: str
    commands: Natural
    verdicts: Natural
    traces: Natural


def _line(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def _numbered(lines: Iterable[str]) -> dict[str, int]:
    # The commonest get the shortest numbers.
    return {line: number for number, (line, _) in enumerate(Counter(lines).most_common())}


def write(path: str | os.PathLike[str], traces: Iterable[list[Step]], *, source: str) -> None:
    """Write a vector file. `source` says which model gave the verdicts."""
    texts = [[(s.time, _line(s.command), _line(s.verdict)) for s in trace] for trace in traces]
    commands = _numbered(command for trace in texts for _, command, _ in trace)
    verdicts = _numbered(verdict for trace in texts for _, _, verdict in trace)
    header = Header("effectgate-vectors", 1, source, len(commands), len(verdicts), len(texts))
    lines = [msgspec.json.encode(header).decode(), *commands, *verdicts]
    for trace in texts:
        lines.append(_line([n for time, c, v in trace for n in (time, commands[c], verdicts[v])]))
    Path(path).write_bytes("".join(line + "\n" for line in lines).encode())


def read(path: str | os.PathLike[str]) -> list[list[Step]]:
    """A file's traces. Equal commands and verdicts are one shared object: do not change them."""
    return parse(Path(path).read_bytes(), os.fspath(path))[1]


def parse(content: bytes, name: str) -> tuple[Header, list[list[Step]]]:
    lines = content.splitlines()
    at = 0

    def take(shape: Any) -> Any:
        nonlocal at
        at += 1
        if at > len(lines):
            raise ValueError("the file ends too soon")
        return msgspec.json.decode(lines[at - 1], type=shape)

    def trace(numbers: list[int]) -> list[Step]:
        if len(numbers) % 3:
            raise ValueError("a trace takes three numbers for each step")
        triples = zip(numbers[::3], numbers[1::3], numbers[2::3], strict=True)
        try:
            return [Step(time, commands[c], verdicts[v]) for time, c, v in triples]
        except IndexError:
            raise ValueError("no command or verdict has that number") from None

    try:
        header: Header = take(Header)
        commands = [take(dict[str, Any]) for _ in range(header.commands)]
        verdicts = [take(dict[str, Any]) for _ in range(header.verdicts)]
        traces = [trace(take(list[Natural])) for _ in range(header.traces)]
        if at < len(lines):
            at += 1
            raise ValueError("the header counts fewer lines")
    except (ValueError, msgspec.DecodeError) as error:
        raise BadVectors(f"{name}, line {at}, is not a version 1 vector file: {error}.") from None
    return header, traces
