"""Looks through the folders that the agent is given for what it must not have or change."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from effectgate.confine.view import Access, View, real
from effectgate.engine import secret_key
from effectgate.errors import JournalError, PolicyError
from effectgate.journal.archives import ARCHIVE_ID
from effectgate.journal.postgres_url import is_postgres, shown
from effectgate.journal.sqlite import APPLICATION_ID, KEY_SUFFIX
from effectgate.policy import Policy
from effectgate.sidecar.tokens import PREFIX

HEAD_BYTES = 16 * 1024
_TOKEN = re.compile(PREFIX.encode() + rb"[\w-]{43}(?![\w-])")
_PASSWORD_FILES = {".pgpass", ".pg_service.conf"}
_NOT_ENTERED = {"node_modules", "site-packages", "__pycache__"}
_SQLITE, _MARK, _MARK_AT = b"SQLite format 3\0", APPLICATION_ID.to_bytes(4), 68
_FIRST_COMMIT_BYTES = 256 * 1024


class Credentials:
    """Recognises what would give the agent more power over the gate than its own token does."""

    def __init__(self, own_token: str, url: str) -> None:
        self._own_token = own_token.encode()
        self._url = os.fsencode(url) if is_postgres(url) and shown(url) != url else None

    def are_in(self, text: bytes) -> bool:
        has_password = self._url is not None and self._url in text
        return has_password or any(token != self._own_token for token in _TOKEN.findall(text))


class Survey:
    """Make it before this process opens a journal: closing a file drops SQLite's locks on it."""

    def __init__(self, view: View, credentials: Credentials, journal: Path | None) -> None:
        self._view, self._credentials = view, credentials
        self._journals = set() if journal is None else {journal}
        self._served = journal
        self.secret_files: list[Path] = []
        for entry in self._entries():
            self._examine(entry)

    def _entries(self) -> Iterator[os.DirEntry[str]]:
        view = self._view
        skipped = {*map(str, view.python), *map(str, view.given)}
        todo = [str(path) for path in view.given if path.is_dir()]
        while todo:
            with os.scandir(todo.pop()) as entries:
                for entry in entries:
                    if entry.path in skipped or entry.is_symlink():
                        continue
                    if entry.name == ".git":
                        view.restrict(Path(entry.path), Access.READ)
                    elif not entry.is_dir():
                        yield entry
                    elif not os.access(entry, os.R_OK | os.X_OK):  # the agent might chmod it
                        view.restrict(Path(entry.path), Access.NONE)
                    elif entry.name not in _NOT_ENTERED:
                        todo.append(entry.path)

    def _examine(self, entry: os.DirEntry[str]) -> None:
        if not entry.is_file():  # a socket or a pipe works through a read-only mount
            self._view.restrict(Path(entry.path), Access.NONE)
            return
        try:
            head = _head(entry.path, HEAD_BYTES)
        except FileNotFoundError:
            return
        except PermissionError:
            self._view.restrict(Path(entry.path), Access.NONE)
            return
        if head.startswith(_SQLITE) and _is_journal(entry.path, head):
            self._journals.add(Path(entry.path))
        elif entry.name in _PASSWORD_FILES or self._credentials.are_in(head):
            if self._view.restrict(Path(entry.path), Access.NONE):
                self.secret_files.append(Path(entry.path))
        elif entry.name.endswith(".toml") and _is_policy(entry.path):
            self._view.restrict(Path(entry.path), Access.READ)

    def hide_journals(self, stack: ExitStack) -> None:
        for given in self._journals:
            journal = real(given)
            is_in_use = given == self._served or Path(f"{journal}-wal").exists()
            if is_in_use and self._view.access(journal.parent) is not Access.NONE:
                _settle_side_files(journal, stack)
            self._view.restrict(given, Access.NONE)
            for path in journal.parent.iterdir():
                if path.name.startswith(f"{journal.name}-"):
                    self._view.restrict(path, Access.NONE)


def _head(path: str, size: int) -> bytes:
    file = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        return os.read(file, size)
    finally:
        os.close(file)


def _is_journal(path: str, head: bytes) -> bool:
    mark = head[_MARK_AT : _MARK_AT + len(_MARK)]
    if not any(mark):
        with suppress(FileNotFoundError):  # a new journal has its header in the log only
            return _MARK in _head(f"{path}-wal", _FIRST_COMMIT_BYTES)
    return mark in (_MARK, ARCHIVE_ID.to_bytes(4))


def _is_policy(path: str) -> bool:
    try:
        return bool(Policy.load(path).text.strip())
    except PolicyError:
        return False


def _settle_side_files(journal: Path, stack: ExitStack) -> None:
    """Only a file that exists, and stays, can be hidden. Otherwise the agent could supply it."""
    try:
        # SQLite deletes its log when the last connection closes.
        reader = sqlite3.connect(f"{journal.as_uri()}?mode=rw", uri=True)
        stack.enter_context(closing(reader)).execute("pragma schema_version").fetchall()
    except sqlite3.Error as error:
        raise JournalError(f"{journal} cannot be hidden: {error}. Move it elsewhere.") from None
    with suppress(FileExistsError):  # SQLite ignores this one while it is empty
        Path(f"{journal}-journal").touch(0o600, exist_ok=False)
    if not (key := Path(f"{journal}{KEY_SUFFIX}")).exists():
        secret_key.create(key)
