"""Which files no change can name, or bring about."""

import os
import re
import tomllib
from collections.abc import Iterable
from itertools import dropwhile
from pathlib import Path

from effectgate.changes.reading import stays_inside
from effectgate.claims.files import TEMPORARY
from effectgate.claims.paths import fold
from effectgate.errors import InvalidValue, PolicyError
from effectgate.policy import Policy

MAX_FILE_BYTES = 2 * 1024 * 1024
_TOKEN = re.compile(rb"egt_[\w-]{43}")
_OF_DATABASE = re.compile(r"-(wal|shm|journal|secret-key|highwater)$", re.IGNORECASE)


class Limits:
    """By content as well as by name, since a process may not know where the gate's files are."""

    def __init__(self, root: Path, own_files: Iterable[Path]) -> None:
        self._root = root
        self._own = {fold(str(each)) for file in own_files for each in (file, *file.parents)}

    def _path(self, address: str) -> Path:
        return self._root / address.removeprefix("files/")

    def check_name(self, address: str) -> None:
        """Also a link to one of the gate's files, and a name that a link would lead there by."""
        path = self._path(address)
        database = _OF_DATABASE.sub("", str(path))
        if (
            fold(os.path.realpath(path)) in self._own
            or (database != str(path) and (fold(database) in self._own or Path(database).is_file()))
            or TEMPORARY in fold(address)
        ):
            raise _off_limits(address)

    def check_link(self, address: str, target: str) -> None:
        real = Path(os.path.realpath(self._path(address).parent / target))
        # After a name, where `..` leads depends on whether that name is a link, now or later.
        climbs_late = ".." in dropwhile("..".__eq__, Path(target).parts)
        if climbs_late or not stays_inside(address, target) or not real.is_relative_to(self._root):
            raise InvalidValue(f"At {address}, the link could leave the root.")
        if fold(str(real)) in self._own:
            raise _off_limits(address)


def check_size(address: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InvalidValue(f"{address} is over the limit of {MAX_FILE_BYTES >> 20} MiB for a file.")


def check_content(address: str, content: bytes) -> None:
    check_size(address, len(content))
    if _TOKEN.search(content) or content.startswith(b"SQLite format 3\0") or _is_policy(content):
        raise _off_limits(address)


def _is_policy(content: bytes) -> bool:
    """Any policy: the stored one's file may have been edited, to be loaded at the next start."""
    text = re.sub("\r\n?", "\n", content.decode("utf-8-sig", errors="replace"))
    try:
        Policy.parse(text)
    except PolicyError:
        return False
    return bool(tomllib.loads(text))


def _off_limits(address: str) -> InvalidValue:
    return InvalidValue(
        f"{address} is off limits: no change can name or write a gate's policy, a database or a"
        " token."
    )
