"""`checkpoint` and `archive`."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import click

from effectgate.cli import text
from effectgate.cli.audit_evidence import before_option, microseconds
from effectgate.cli.audit_sources import opened
from effectgate.cli.connection import Connection, connection_options, is_sidecar
from effectgate.cli.options import answer, by_option, json_option
from effectgate.engine import archiving, audit
from effectgate.engine.book import Book
from effectgate.errors import InvalidValue
from effectgate.values import check_id


@contextmanager
def _journal(connection: Connection) -> Iterator[Book]:
    if is_sidecar(connection.url):
        raise InvalidValue("Give the sidecar's own journal as --gate. The sidecar may stay up.")
    with opened(connection.url, connection.namespace or "default", create=False) as book:
        yield book


@click.command()
@click.option(
    "--rebuild", is_flag=True, help="Verify the whole journal, and replace a damaged checkpoint."
)
@connection_options()
@json_option
def checkpoint(rebuild: bool, connection: Connection, as_json: bool) -> None:
    """Write a checkpoint now. Gates also do so by themselves.

    \b
    Examples:
      effectgate checkpoint --gate gate.db
      effectgate checkpoint --gate gate.db --rebuild
    """
    with _journal(connection) as book:
        if rebuild:
            with audit.from_the_start(book):
                audit.check(book)
                audit.rebuild_checkpoint(book)
            book.reset()
        book.catch_up(lock=True)
        book.checkpoint()
        book.commit()
        records = book.base.manifest.record
    answer(as_json, {"records": records}, [f"The checkpoint has {text.count(records, 'record')}."])


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@before_option
@click.option(
    "--close-idle", is_flag=True, help="First close each finished run that is idle since then."
)
@by_option
@connection_options()
@json_option
def archive(
    file: Path, before: datetime, close_idle: bool, by: str, connection: Connection, as_json: bool
) -> None:
    """Move the old records of closed and cancelled runs to FILE, which must be new.

    No archived call runs again, but a repeat no longer gets its result. Keep the file: an audit
    needs it. Other processes may have the gate open.

    \b
    Example:
      effectgate archive 2026.archive --gate gate.db --before 90d --close-idle
    """
    check_id("by", by)
    with _journal(connection) as book:
        done = archiving.archive(book, microseconds(before), file, by if close_idle else None)
    lines = [f"Closed {text.count(done.closed, 'run')}."] if close_idle else []
    moved = f"Moved {text.count(done.archived, 'record')} to {file}" if done.archived else ""
    lines.append(f"{moved or 'Moved nothing'}. Old, but still needed: {done.kept:,}.")
    answer(as_json, done._asdict(), lines)
