"""The real files under a harness's root."""

import os
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from effectgate.changes.limits import Limits, check_content, check_size
from effectgate.changes.states import Item
from effectgate.claims import locks
from effectgate.claims.files import TEMPORARY, folder_of
from effectgate.client.submitting import pauses
from effectgate.errors import Conflict, InvalidValue

# One name will do under the lock, and the next write clears what a crash left.
_TEMPORARY = f"{TEMPORARY}change"


def as_text(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


class Disk:
    """No link is ever followed, so an address cannot lead out of the root."""

    def __init__(self, root: Path, protected: Iterable[Path]) -> None:
        self.root, self._limits = root, Limits(root, protected)

    @contextmanager
    def locked(self, patience: float | None) -> Iterator[bool]:
        """With no patience it does not wait, and says whether it got the lock."""
        folder = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            waits = pauses(time.monotonic() + (patience or 0))
            while not (is_locked := locks.try_lock(folder)) and (pause := next(waits, None)):
                time.sleep(pause)
            if not is_locked and patience is not None:
                raise Conflict(f"Another change to {self.root} is still under way. Try again.")
            yield is_locked
        finally:
            locks.unlock(folder)
            os.close(folder)

    def read(self, address: str) -> Item | None:
        try:
            self._limits.check_name(address)
            with folder_of(self.root, address.removeprefix("files/")) as (folder, name):
                return _read(address, folder, name)
        except FileNotFoundError:
            return None
        except NotADirectoryError:
            raise InvalidValue(f"A folder in {address} is a file or a link.") from None
        except OSError as error:
            raise InvalidValue(f"{address} cannot be read: {error.strerror}.") from None

    def check(self, address: str, item: Item) -> None:
        """What could not be read back could not be undone."""
        if item.is_link:
            self._limits.check_link(address, item.value)
        else:
            check_content(address, as_bytes(item.value))

    def has(self, path: str) -> bool:
        return os.path.lexists(self.root / path)

    def write(self, address: str, item: Item | None) -> None:
        """All of it or none, durably."""
        path = address.removeprefix("files/")
        with folder_of(self.root, path, create=item is not None) as (folder, name):
            with suppress(FileNotFoundError):
                os.unlink(_TEMPORARY, dir_fd=folder)
            if item is None:
                os.unlink(name, dir_fd=folder)
            else:
                _create(folder, _TEMPORARY, item)
                os.replace(_TEMPORARY, name, src_dir_fd=folder, dst_dir_fd=folder)
            os.fsync(folder)

    def tidy(self, addresses: Iterable[str], folders: Iterable[str]) -> None:
        """Remove what a failed write left, and these folders if they are empty."""
        for address in addresses:
            with (
                suppress(OSError, InvalidValue),
                folder_of(self.root, address.removeprefix("files/")) as (folder, _),
            ):
                os.unlink(_TEMPORARY, dir_fd=folder)
        for path in sorted(folders, reverse=True):
            with suppress(OSError, InvalidValue), folder_of(self.root, path) as (folder, name):
                os.rmdir(name, dir_fd=folder)


def _read(address: str, folder: int, name: str) -> Item:
    status = os.lstat(name, dir_fd=folder)
    if stat.S_ISLNK(status.st_mode):
        return Item(os.readlink(name, dir_fd=folder), is_link=True)
    if not stat.S_ISREG(status.st_mode):
        raise InvalidValue(f"{address} is not a file.")
    # Its other name may be the journal's, and no undo could join the two again.
    if status.st_nlink > 1:
        raise InvalidValue(f"{address} is off limits: it is a hard link. Make it a copy.")
    check_size(address, status.st_size)
    with os.fdopen(os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=folder), "rb") as file:
        check_content(address, content := file.read())
    return Item(as_text(content), stat.S_IMODE(status.st_mode))


def _create(folder: int, name: str, item: Item) -> None:
    if item.is_link:
        os.symlink(item.value, name, dir_fd=folder)
        return
    with os.fdopen(
        os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb"
    ) as file:
        file.write(as_bytes(item.value))
        file.flush()
        os.fchmod(file.fileno(), item.mode or 0)
        os.fsync(file.fileno())
