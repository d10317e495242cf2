"""Who may call a sidecar. The gate's file keeps each token's hash, never the token."""

import builtins
import hashlib
import os
import secrets
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from sqlite_utils import Database, Migrations
from sqlite_utils.db import Table

from effectgate.errors import Conflict, InvalidValue, NotFound
from effectgate.journal.sqlite import SqliteStore
from effectgate.values import check_id

# It lets a scanner recognise a leaked token, and keeps one from starting with a dash.
PREFIX = "egt_"
# Asking the file for each batch would cost a third of a commit.
_TRUST_SECONDS = 0.05
_LIVE = "name = ? and namespace = ? and revoked is null"
_CALLER = "select number, name, role, namespace from tokens where hash = ? and revoked is null"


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


migrations = Migrations("effectgate_tokens")


@migrations()
def create_tokens(db: Database) -> None:
    # No row is ever deleted, so no number is used twice.
    columns = {"hash": bytes, "name": str, "role": str, "namespace": str, "created": int}
    table = db.table("tokens")
    table.create(
        {"number": int, **columns, "revoked": int}, pk="number", not_null=set(columns), strict=True
    )
    table.create_index(["hash"], unique=True)


def _hash(secret: str) -> bytes:
    # A token is 256 random bits, so neither a salt nor a slow hash would add anything.
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def _token(row: dict[str, Any]) -> Token:
    created = datetime.fromtimestamp(row["created"], UTC)
    revoked = None if row["revoked"] is None else datetime.fromtimestamp(row["revoked"], UTC)
    return Token(row["number"], row["name"], Role(row["role"]), row["namespace"], created, revoked)


class TokenStore:
    """The tokens of one gate. Safe to share between threads."""

    def __init__(self, path: str | os.PathLike[str], *, create: bool = True) -> None:
        self._store = SqliteStore(path, None, create=create)
        self._lock = threading.Lock()
        self._trusted: dict[bytes, tuple[float, Caller]] = {}
        try:
            with self._writing():
                migrations.apply(self._store.db)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def _writing(self) -> Iterator[Table]:
        with self._lock:
            try:
                self._store.begin()
                with self._store.db.conn:
                    yield self._store.db.table("tokens")
            except sqlite3.Error as error:
                raise self._store.explain(error) from error

    def create(self, name: str, role: Role | str, namespace: str = "default") -> str:
        """A new token. This is the only time that it is known."""
        check_id("a token's name", name)
        check_id("namespace", namespace)
        if role not in builtins.list(Role):
            raise InvalidValue(f"A role is one of {', '.join(Role)}, not {role!r}.")
        SqliteStore(self._store.name, namespace, create=True).disconnect()
        secret = PREFIX + secrets.token_urlsafe(32)
        with self._writing() as table:
            if table.count_where(_LIVE, [name, namespace]):
                raise Conflict(
                    f"Namespace {namespace!r} already has a token named {name!r}."
                    " Revoke it, or choose another name."
                )
            identity = {"name": name, "role": str(role), "namespace": namespace}
            table.insert({**identity, "hash": _hash(secret), "created": int(time.time())})
        return secret

    def list(self) -> builtins.list[Token]:
        """Every token, oldest first, revoked ones included."""
        with self._writing() as table:
            return [_token(row) for row in table.rows_where(order_by="number")]

    def revoke(self, name: str, namespace: str = "default") -> Token:
        check_id("a token's name", name)
        check_id("namespace", namespace)
        with self._writing() as table:
            row = next(table.rows_where(_LIVE, [name, namespace]), None)
            if row is None:
                raise NotFound(f"Namespace {namespace!r} has no token named {name!r} in force.")
            row["revoked"] = int(time.time())
            table.update(row["number"], {"revoked": row["revoked"]})
        time.sleep(_TRUST_SECONDS)  # until no sidecar goes by an earlier look
        return _token(row)

    def _read(self, sql: str, *parameters: object) -> builtins.list[Any]:
        with self._lock:
            try:
                return self._store.read(sql, parameters)
            except sqlite3.Error as error:
                raise self._store.explain(error) from error

    def authenticate(self, secret: str) -> Caller | None:
        """None from the moment that `revoke` has returned, in whichever process."""
        digest, now = _hash(secret), time.monotonic()
        trusted_until, caller = self._trusted.get(digest, (now, None))
        if now < trusted_until:
            return caller
        for number, name, role, namespace in self._read(_CALLER, digest):
            caller = Caller(number, name, Role(role), namespace)
            self._trusted[digest] = now + _TRUST_SECONDS, caller
            return caller
        return None

    def revoked_numbers(self) -> set[int]:
        return {number for (number,) in self._read("select number from tokens where revoked")}

    def close(self) -> None:
        with self._lock:
            self._trusted.clear()
            self._store.disconnect()
