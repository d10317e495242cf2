"""Exclusive locks on open files and folders, which end with the process that holds them."""

import fcntl
from typing import IO


def try_lock(file: int | IO[bytes]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def lock(file: int | IO[bytes]) -> None:
    fcntl.flock(file, fcntl.LOCK_EX)


def unlock(file: int | IO[bytes]) -> None:
    """Closing is not enough: what a git hook or a probe started may have the file open."""
    fcntl.flock(file, fcntl.LOCK_UN)
