"""The promises of each family of rules, from the TOML file of that name beside this module."""

from pathlib import Path
from typing import Any

import msgspec


class Promise(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    title: str
    statement: str
    theorem: str
    property: str
    # A step bears on the promise if it has all the values of any one of these.
    steps: list[dict[str, str]]

    def is_touched_by(self, command: dict[str, Any], verdict: dict[str, Any]) -> bool:
        fields = {**command, **verdict}
        return any(pattern.items() <= fields.items() for pattern in self.steps)


def read(path: Path) -> list[Promise]:
    return msgspec.toml.decode(path.read_bytes(), type=dict[str, list[Promise]])["promise"]
