"""`audit verify`, `keygen`, `sign`, `export` and `erase`."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click
import msgspec
from click.core import ParameterSource

from effectgate import Audit, InvalidValue
from effectgate.cli import audit_heads, text
from effectgate.cli.audit_formats import format_of
from effectgate.cli.audit_sources import checked_export, checked_gate
from effectgate.cli.connection import Connection, connection_options, is_sidecar
from effectgate.cli.options import answer, by_option, json_option
from effectgate.engine import erasing, transcript
from effectgate.engine.book import Book
from effectgate.engine.describe import moment
from effectgate.values import check_id

_FILE = click.Path(dir_okay=False, path_type=Path)
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def _summary(book: Book) -> tuple[Audit, str]:
    checked = Audit(book.state.record, len(book.state.index), book.head.hex())
    counts = text.count(checked.records, "record"), text.count(checked.effects, "effect")
    return checked, ", ".join(counts)


@click.command()
@click.argument("file", required=False, type=_FILE)
@click.option(
    "--head",
    "head_files",
    multiple=True,
    type=_FILE,
    help="A signed head that the chain has to pass through. May be repeated.",
)
@click.option("--key", type=_FILE, help="The public key of whoever signed the heads.")
@connection_options(required=False)
@json_option
def verify(
    file: Path | None,
    head_files: tuple[Path, ...],
    key: Path | None,
    connection: Connection | None,
    as_json: bool,
) -> None:
    """Check the hash chain, and recompute every verdict.

    Checks the gate's journal, or else FILE, an export. Exits with 1 and names the first bad record
    if there is one. Only --head shows a journal that was cut short or rewritten whole.

    \b
    Examples:
      effectgate audit verify --gate gate.db --head monday.json --key auditor.key.pub
      effectgate audit verify journal.jsonl --json
    """
    if bool(head_files) != bool(key):
        raise click.UsageError("Give --head and --key together.")
    is_typed = click.get_current_context().get_parameter_source("url")
    if file is not None and is_typed is not ParameterSource.COMMANDLINE:
        source = checked_export(file)
    elif file is None and connection is not None:
        source = checked_gate(connection)
    else:
        raise click.UsageError("Give either an export FILE or --gate.")
    heads = audit_heads.read_heads(head_files, key) if key else []
    with source as book:
        audit_heads.check_heads(book, heads)
        checked, counts = _summary(book)
    lines = [f"The chain and every verdict check out: {counts}.", f"head: {checked.head}"]
    signed = max((head.records for head in heads), default=0)
    if heads:
        lines.append(f"A signed head vouches for the first {text.count(signed, 'record')}.")
    else:
        lines.append("With no --head, a journal that was cut short or rewritten whole passes too.")
    answer(as_json, msgspec.structs.asdict(checked) | {"signed_records": signed}, lines)


@click.command()
@click.argument("file", type=_FILE)
@json_option
def keygen(file: Path, as_json: bool) -> None:
    """Make an Ed25519 key for signing heads: FILE, which only you can read, and FILE.pub.

    \b
    Example:
      effectgate audit keygen auditor.key
    """
    public = audit_heads.make_key(file)
    line = f"Wrote {file} and {public}. Keep the first away from whoever can write the journal."
    answer(as_json, {"private": str(file), "public": str(public)}, [line])


@click.command()
@click.option("--key", required=True, type=_FILE, help="The private key.")
@connection_options()
@json_option
def sign(key: Path, connection: Connection, as_json: bool) -> None:
    """Verify the journal, and print its head, signed, as JSON. Keep it somewhere else.

    \b
    Example:
      effectgate audit sign --gate gate.db --key auditor.key
    """
    with checked_gate(connection) as book:
        answer(True, audit_heads.sign(book, key), [])


@click.command()
@click.argument("file", type=_FILE)
@connection_options()
@json_option
def export(file: Path, connection: Connection, as_json: bool) -> None:
    """Verify the journal, and write each record to FILE: a new .jsonl, .csv or .sqlite.

    \b
    Example:
      effectgate audit export journal.sqlite --gate gate.db
    """
    form = format_of(file)
    audit_heads.create_private(file)
    try:
        with checked_gate(connection) as book:
            form.write(file, transcript.lines(book, book.state.record))
            checked, counts = _summary(book)
    except BaseException:
        file.unlink()  # a part of an export would pass for a shorter journal
        raise
    answer(as_json, checked, [f"Wrote {file}: {counts}.", f"head: {checked.head}"])


def _cutoff(_: click.Context, __: click.Parameter, given: str) -> datetime:
    now = datetime.now(UTC)
    try:
        if age := re.fullmatch(r"([0-9]+)([smhd])", given):
            return now - timedelta(**{_UNITS[age[2]]: int(age[1])})
        time = datetime.fromisoformat(given)
        time = time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise click.BadParameter("Give an age such as 90d, or a time such as 2026-01-31.") from None
    if time > now:
        raise click.BadParameter("That is in the future. For everything up to now, give 0s.")
    return time


def microseconds(time: datetime) -> int:
    return (time - moment(0)) // timedelta(microseconds=1)


before_option = click.option(
    "--before",
    required=True,
    metavar="AGE|TIME",
    callback=_cutoff,
    help="An age in s, m, h or d, or an ISO 8601 date or time (UTC unless it says otherwise).",
)


@click.command()
@before_option
@click.option("--dry-run", is_flag=True, help="Count, and change nothing.")
@by_option
@connection_options()
@json_option
def erase(before: datetime, dry_run: bool, by: str, connection: Connection, as_json: bool) -> None:
    """Remove old arguments, results and errors from the disk, for good.

    The chain still verifies, and a repeat of an erased call still does not run. What the gate
    needs is kept. Other processes may have the gate open.

    \b
    Example:
      effectgate audit erase --gate gate.db --before 90d
    """
    check_id("by", by)
    if is_sidecar(connection.url):
        raise InvalidValue(
            "Erase on the sidecar's machine, with its file as --gate. It may stay up."
        )
    with checked_gate(connection) as book:
        book.reset()
        done = erasing.erase(book, microseconds(before), by, dry_run=dry_run)
    line = (
        f"{'Would erase' if dry_run else 'Erased'} {text.count(done.erased, 'value')} from before"
        f" {text.moment(before)}. Still needed, and kept: {done.kept:,}."
    )
    copies = (
        f"The gate now reads {new}. Delete {old}, which has the values, once no backup needs it."
        for old, new in done.archives.items()
    )
    answer(as_json, done._asdict() | {"dry_run": dry_run}, [line, *map(text.visible, copies)])


COMMANDS = [verify, keygen, sign, export, erase]
