"""Who may call a sidecar. The journal keeps each token's hash, never the token."""

import builtins
import hashlib
import os
import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import TypeVar

from effectgate.errors import Conflict, InvalidValue, JournalError, NotFound
from effectgate.journal.catalog import TokenRow
from effectgate.journal.store import open_store, persistently
from effectgate.values import check_id

T = TypeVar("T")
# It lets a scanner recognise a leaked token, and keeps one from starting with a dash.
PREFIX = "egt_"
# Asking the store for each batch would cost a third of a commit.
_TRUST_SECONDS = 0.05


class Role(StrEnum):
    AGENT = "agent"
    APPROVER = "approver"
    AUDITOR = "auditor"
    ADMIN = "admin"


@dataclass(frozen=True, slots=True)
class Caller:
    number: int
    name: str
    role: Role
    namespace: str


@dataclass(frozen=True, slots=True)
class Token(Caller):
    created: datetime
    revoked: datetime | None


def _hash(secret: str) -> bytes:
    # A token is 256 random bits, so neither a salt nor a slow hash would add anything.
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def _token(row: TokenRow) -> Token:
    created = datetime.fromtimestamp(row.created, UTC)
    revoked = None if row.revoked is None else datetime.fromtimestamp(row.revoked, UTC)
    return Token(row.number, row.name, Role(row.role), row.namespace, created, revoked)


def _in_force(rows: builtins.list[TokenRow], name: str, namespace: str) -> TokenRow | None:
    wanted = name, namespace, None
    return next((row for row in rows if (row.name, row.namespace, row.revoked) == wanted), None)


class TokenStore:
    """The tokens of one gate. Safe to share between threads."""

    def __init__(self, url: str | os.PathLike[str], *, create: bool = True) -> None:
        self._url, self._store = url, open_store(url, None, create=create)
        self._lock = threading.Lock()
        self._is_closed = False
        self._trusted: dict[bytes, tuple[float, Caller]] = {}

    def _using(self, work: Callable[[], T]) -> T:
        store = self._store

        def connected() -> T:
            if not store.is_connected:
                store.connect()
            return work()

        with self._lock:
            if self._is_closed:
                raise JournalError(f"The journal {store.name} cannot be used: it is closed")
            try:
                return persistently(connected, store.disconnect)
            except BaseException as error:
                store.disconnect()
                if isinstance(error, store.errors):
                    raise store.explain(error) from error
                raise

    def _put(self, choose: Callable[[builtins.list[TokenRow], int], TokenRow]) -> TokenRow:
        """Store the token that `choose` makes of all the tokens and the time."""
        store = self._store

        def write() -> TokenRow:
            store.begin()
            row = choose(store.tokens(), store.now() // 1_000_000)
            store.put_token(row)
            store.commit()
            return row

        return self._using(write)

    def create(self, name: str, role: Role | str, namespace: str = "default") -> str:
        """A new token. This is the only time that it is known."""
        check_id("a token's name", name)
        check_id("namespace", namespace)
        if role not in builtins.list(Role):
            raise InvalidValue(f"A role is one of {', '.join(Role)}, not {role!r}.")
        open_store(self._url, namespace, create=True).disconnect()
        secret = PREFIX + secrets.token_urlsafe(32)

        def new(rows: builtins.list[TokenRow], now: int) -> TokenRow:
            if _in_force(rows, name, namespace):
                raise Conflict(
                    f"Namespace {namespace!r} already has a token named {name!r}."
                    " Revoke it, or choose another name."
                )
            # No row is ever deleted, so no number is used twice.
            number = rows[-1].number + 1 if rows else 1
            return TokenRow(number, _hash(secret), name, str(role), namespace, now, None)

        self._put(new)
        return secret

    def list(self) -> builtins.list[Token]:
        """Every token, oldest first, revoked ones included."""
        return [_token(row) for row in self._using(self._store.tokens)]

    def revoke(self, name: str, namespace: str = "default") -> Token:
        check_id("a token's name", name)
        check_id("namespace", namespace)

        def revoked(rows: builtins.list[TokenRow], now: int) -> TokenRow:
            if (row := _in_force(rows, name, namespace)) is None:
                raise NotFound(f"Namespace {namespace!r} has no token named {name!r} in force.")
            return row._replace(revoked=now)

        row = self._put(revoked)
        time.sleep(_TRUST_SECONDS)  # until no sidecar goes by an earlier look
        return _token(row)

    def authenticate(self, secret: str) -> Caller | None:
        """None from the moment that `revoke` has returned, in whichever process."""
        digest, now = _hash(secret), time.monotonic()
        trusted_until, caller = self._trusted.get(digest, (now, None))
        if now < trusted_until:
            return caller
        for row in self._using(lambda: self._store.tokens(digest)):
            if row.revoked is None:
                caller = Caller(row.number, row.name, Role(row.role), row.namespace)
                self._trusted[digest] = now + _TRUST_SECONDS, caller
                return caller
        return None

    def revoked_numbers(self) -> set[int]:
        return {token.number for token in self.list() if token.revoked}

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._trusted.clear()
            self._store.disconnect()
