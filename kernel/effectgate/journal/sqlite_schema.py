"""The tables of a SQLite journal. Imported only to create them: sqlite-utils is slow to load."""

import sqlite3

from sqlite_utils import Database, Migrations

migrations = Migrations("effectgate")


@migrations()
def create_journal(db: Database) -> None:
    db.table("namespaces").create({"id": int, "name": str}, pk="id", not_null={"name"}, strict=True)
    db.table("namespaces").create_index(["name"], unique=True)
    columns = {"time": int, "hash": bytes, "commands": bytes, "verdicts": bytes, "vals": bytes}
    db.table("journal").create({"id": int, **columns}, pk="id", not_null=set(columns), strict=True)


@migrations()
def create_blobs(db: Database) -> None:
    db.table("blobs").create({"id": int, "data": bytes}, pk="id", not_null={"data"}, strict=True)


token_migrations = Migrations("effectgate_tokens")


@token_migrations()
def create_tokens(db: Database) -> None:
    columns = {"hash": bytes, "name": str, "role": str, "namespace": str, "created": int}
    table = db.table("tokens")
    table.create(
        {"number": int, **columns, "revoked": int}, pk="number", not_null=set(columns), strict=True
    )
    table.create_index(["hash"], unique=True)


def apply(connection: sqlite3.Connection, *, of_tokens: bool) -> None:
    db = Database(connection, execute_plugins=False, recursive_triggers=False)
    (token_migrations if of_tokens else migrations).apply(db)
