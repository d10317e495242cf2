"""The key under which secrets become markers. It is a file, and never in the journal."""

import os
import tempfile
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from effectgate.errors import JournalError
from effectgate.journal.sqlite import sync_folder
from effectgate.journal.store import Store

_KEY_BYTES = 32
_RESTORE = "Restore it from a backup: with another key the gate would not know a repeated call."


def provide(store: Store) -> None:
    """Make the key, unless the journal has had one. Call it with the write lock held."""
    if store.key_fingerprint() is None:
        path = Path(store.key_path())
        try:
            if not path.exists():  # one that was provided may be in a read-only folder
                create(path)
        except OSError as error:
            raise JournalError(
                f"The key for secret arguments, {path}, cannot be made: {error.strerror}."
            ) from None
        store.set_key_fingerprint(sha256(_read(path)).digest())


def load(store: Store) -> bytes:
    path = Path(store.key_path())
    key = _read(path)
    if sha256(key).digest() != store.key_fingerprint():
        raise JournalError(f"{path} is not the key of this journal's secrets. {_RESTORE}")
    return key


def create(path: Path) -> None:
    """Whole or not at all, and on disk before any marker is."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=path.name) as draft:
        draft.write(os.urandom(_KEY_BYTES))
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, path)
    sync_folder(path.parent)


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            mode, key = os.fstat(file.fileno()).st_mode, file.read(_KEY_BYTES + 1)
    except OSError as error:
        raise JournalError(
            f"The key for secret arguments, {path}, cannot be read: {error.strerror}. {_RESTORE}"
        ) from None
    if mode & 0o077:
        raise JournalError(f"Other users have access to the key {path}. Set its mode to 600.")
    if len(key) != _KEY_BYTES:
        raise JournalError(f"{path} is not a key of {_KEY_BYTES} bytes. {_RESTORE}")
    return key
