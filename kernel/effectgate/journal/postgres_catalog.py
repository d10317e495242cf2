"""A gate's tables in PostgreSQL, and what they hold apart from rows and blobs."""

import os

from effectgate.errors import Conflict, JournalError
from effectgate.journal.catalog import (
    KEY_VARIABLE,
    NO_NAMESPACE,
    TokenRow,
    check_format,
    no_namespace,
)
from effectgate.journal.postgres_session import Session
from effectgate.journal.records import FORMAT_VERSION

GATE_LOCK = 0  # a namespace's lock is its number plus one
# Names are bytes, since an id may hold a NUL and text may not.
_TABLES = (
    "create table gate (format bigint not null, key_fingerprint bytea, moved_to bytea)",
    "create table namespaces (number bigint primary key, name bytea not null unique)",
    """create table journal (
        namespace bigint, first bigint, time bigint not null, hash bytea not null,
        commands bytea not null, verdicts bytea not null, vals bytea not null,
        primary key (namespace, first))""",
    """create table blobs (
        namespace bigint, number bigint, data bytea not null, primary key (namespace, number))""",
    """create table tokens (
        number bigint primary key, hash bytea not null unique, name bytea not null,
        role bytea not null, namespace bytea not null, created bigint not null, revoked bigint)""",
    "create table receipts (id bytea primary key, written timestamptz not null)",
    "create index on receipts (written)",
    # No compression, and no samples in the planner's statistics, where erasing would not reach.
    """alter table journal alter commands set storage external,
        alter verdicts set storage external, alter vals set storage external,
        alter commands set statistics 0, alter vals set statistics 0""",
    "alter table blobs alter data set storage external, alter data set statistics 0",
)
# Whether the schema holds any table or the like, and whether it holds ours.
_CONTENTS = """
select
    exists (select from pg_depend where refclassid = 'pg_namespace'::regclass and refobjid = n.oid
        and classid = 'pg_class'::regclass),
    exists (select from pg_class c join pg_attribute on attrelid = c.oid
        where (relname, relnamespace, attname) = ('gate', n.oid, 'key_fingerprint'))
from pg_namespace n where nspname = $1::name"""
_TOKENS = "select number, hash, name, role, namespace, created, revoked from tokens"
_PUT_TOKEN = """
insert into tokens values ($1, $2, $3, $4, $5, $6, $7)
on conflict (number) do update set (hash, name, role, namespace, created, revoked)
    = ($2, $3, $4, $5, $6, $7)"""


class PostgresCatalog:
    """A `Catalog`."""

    def __init__(self, url: str) -> None:
        self._session = Session(url)
        self.name = self._session.name
        self._number = NO_NAMESPACE

    def _is_a_gate(self) -> bool:
        """False if the schema is empty or missing. Someone else's is never changed."""
        found = self._session.read(_CONTENTS, self._session.schema.encode())
        [[is_used, is_ours]] = found or [[False, False]]
        if is_used and not is_ours:
            raise JournalError(
                f"The schema {self._session.schema} of {self.name} is not an effectgate journal,"
                " and was not changed. Name another with ?schema=NAME."
            )
        if is_used:
            [[version]] = self._session.read("select format from gate")
            check_format(self.name, version, FORMAT_VERSION, "database")
        return bool(is_used)

    def _begin_new_gate(self) -> bool:
        """Take the lock, and create the tables unless another process was first."""
        session = self._session
        session.begin(GATE_LOCK)
        if self._is_a_gate():
            return False
        # `if not exists` would need the right to create schemas, also where an owner has made it.
        if not session.read(_CONTENTS, session.schema.encode()):
            session.write((f'create schema "{session.schema}"',))
        for sql in _TABLES:
            session.write((sql,))
        session.write(("insert into gate (format) values ($1)", FORMAT_VERSION))
        return True

    def _prepare(self, namespace: str | None, create: bool) -> None:
        if not self._is_a_gate():
            if not create:
                raise JournalError(f"There is no gate at {self.name}. Check the URL.")
            self._begin_new_gate()
            self._session.commit()
        if namespace is None:
            return
        find = "select number from namespaces where name = $1", namespace.encode()
        if not (found := self._session.read(*find)):
            if not create:
                raise no_namespace(self.name, namespace)
            count = ("select coalesce(max(number) + 1, 0) from namespaces",)
            found, following = self._session.begin(GATE_LOCK, find, count)
            if not found:
                found = following
                self.add_namespace(namespace, following[0][0])
            self._session.commit()
        self.turn_to(found[0][0])

    def begin_draft(self) -> None:
        """Begin a transaction whose commit creates the gate."""
        if not self._begin_new_gate():
            raise Conflict(f"{self.name} already holds a gate. Name an empty database or schema.")
        self._session.allow_pauses()

    def namespaces(self) -> dict[str, int]:
        rows = self._session.read("select name, number from namespaces order by number")
        return {name.decode(): number for name, number in rows}

    def add_namespace(self, name: str, number: int) -> None:
        self._session.write(("insert into namespaces values ($1, $2)", number, name.encode()))

    def turn_to(self, number: int) -> None:
        self._number = number

    def tokens(self, hash: bytes | None = None) -> list[TokenRow]:
        if hash is None:
            rows = self._session.read(f"{_TOKENS} order by number")
        else:
            rows = self._session.read(f"{_TOKENS} where hash = $1", hash)
        return [TokenRow._make([*row[:2], *map(bytes.decode, row[2:5]), *row[5:]]) for row in rows]

    def put_token(self, token: TokenRow) -> None:
        fields = (each.encode() if isinstance(each, str) else each for each in token)
        self._session.write((_PUT_TOKEN, *fields))

    def key_path(self) -> str:
        if not (path := os.environ.get(KEY_VARIABLE)):
            raise JournalError(
                f"The policy of {self.name} has secret arguments, and their key is never kept in"
                f" the database. Set {KEY_VARIABLE} to the key's file, the same on every machine."
            )
        return path

    def key_fingerprint(self) -> bytes | None:
        fingerprint: bytes | None = self._session.read("select key_fingerprint from gate")[0][0]
        return fingerprint

    def set_key_fingerprint(self, fingerprint: bytes) -> None:
        sql = "update gate set key_fingerprint = $1 where key_fingerprint is null"
        self._session.write((sql, fingerprint))

    def seal(self, destination: str) -> None:
        # Adding a constraint waits for the writers in progress, and costs a live gate nothing.
        self._session.begin_alone(GATE_LOCK, "journal, tokens")
        if self.moved_to() is None:
            for table in "journal", "tokens":
                self._session.write(
                    (f"alter table {table} add constraint moved check (false) not valid",)
                )
            self._session.write(("update gate set moved_to = $1", os.fsencode(destination)))
        self._session.commit()

    def moved_to(self) -> str | None:
        [[destination]] = self._session.read("select moved_to from gate")
        return None if destination is None else os.fsdecode(destination)
