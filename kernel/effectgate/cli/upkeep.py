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
from effectgate.journal import archives
from effectgate.journal.erasures import LAST_RECORD
from effectgate.values import check_id


@contextmanager
def _journal(connection: Connection) -> Iterator[Book]:
    if is_sidecar(connection.url):
        raise InvalidValue("Give the sidecar's own journal as --gate. The sidecar may stay up.")
    with opened(connection.url, connection.namespace or "default", create=False) as book:
        yield book


def _relist(book: Book, files: tuple[Path, ...]) -> None:
    """The list is kept only if it leaves no gap, since a gate takes any other gap for damage."""
    book.store.begin()
    archives.write_list(book.store, [*map(archives.Archive.at, files)])
    book.reads_archives, end = True, 0
    for row, _ in book.stored_rows(LAST_RECORD):
        end += row.size if row.first == end else 0
    if book.store.page(end):
        raise InvalidValue(f"Neither the journal nor those archives have record {end}.")
    book.store.commit()


@click.command()
@click.option(
    "--rebuild", is_flag=True, help="Verify the whole journal, and replace a damaged checkpoint."
)
@click.option(
    "--archive",
    "files",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="With --rebuild: replace the list of archives. Repeat it for every one.",
)
@connection_options()
@json_option
def checkpoint(
    rebuild: bool, files: tuple[Path, ...], connection: Connection, as_json: bool
) -> None:
    """Write a checkpoint now. Gates also do so by themselves. It takes no sidecar as --gate.

    \b
    Examples:
      effectgate checkpoint --gate gate.db
      effectgate checkpoint --gate gate.db --rebuild
    """
    if files and not rebuild:
        raise click.UsageError("--archive goes with --rebuild.")
    with _journal(connection) as book:
        if files:
            _relist(book, files)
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
    needs it. Give the journal itself as --gate; sidecars and other processes may have it open.

    \b
    Example:
      effectgate archive 2026.archive --gate gate.db --before 90d --close-idle
    """
    check_id("by", by)
    with _journal(connection) as book:
        done = archiving.archive(book, microseconds(before), file, by if close_idle else None)
    lines = [f"Closed {text.count(done.closed, 'run')}."] if close_idle else []
    moved = f"Moved {text.count(done.archived, 'record')} to {file}" if done.archived else ""
    lines.append(f"{moved or 'Moved nothing'}. Old records still needed: {done.kept:,}.")
    answer(as_json, done._asdict(), lines)
