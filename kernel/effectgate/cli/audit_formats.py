"""The three kinds of export file. Each is written and read back as a stream of lines."""

import csv
import json
import re
import sqlite3
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from effectgate.engine.transcript import Line
from effectgate.errors import InvalidValue

COLUMNS = Line._fields
# A fixed list, since an export has to read the same under every version of Unicode.
_UNSEEN = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200b-\u200f\u2028-\u202e\u2060-\u2069\ufeff]")
_STAYS_TEXT = re.compile(r'[A-Za-z{\["]|$')
_TABLE = "create table records (record integer primary key, {})".format(
    ", ".join(f'"{name}" {"integer" if name == "erased_by" else "text"}' for name in COLUMNS[1:])
)


class Format(NamedTuple):
    write: Callable[[Path, Iterable[Line]], None]
    # Gives an empty line for one that it cannot read.
    read: Callable[[Path], Iterator[tuple[Any, ...]]]
    # What `read` gives for a line that `write` was given.
    cells: Callable[[Line], tuple[Any, ...]] = tuple


def _write_jsonl(path: Path, lines: Iterable[Line]) -> None:
    with path.open("w", encoding="ascii") as file:
        file.writelines(json.dumps(line._asdict()) + "\n" for line in lines)


def _read_jsonl(path: Path) -> Iterator[tuple[Any, ...]]:
    with path.open("rb") as file:
        for text in file:
            try:
                # As pairs, so that a name that comes twice cannot show two readers two values.
                names, cells = zip(*json.loads(text, object_pairs_hook=tuple), strict=True)
            except (ValueError, TypeError, RecursionError):
                names = cells = ()
            yield cells if names == COLUMNS and text.startswith(b"{") else ()


def _csv_cell(cell: str | int | None) -> str:
    if not isinstance(cell, str):
        return "" if cell is None else str(cell)
    shown = _UNSEEN.sub(lambda match: f"\\u{ord(match[0]):04x}", cell)
    return shown if _STAYS_TEXT.match(shown) else f"'{shown}"


def _csv_cells(line: Line) -> tuple[str, ...]:
    return tuple(map(_csv_cell, line))


def _write_csv(path: Path, lines: Iterable[Line]) -> None:
    # Without the byte-order mark, Excel reads the file in a legacy code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(COLUMNS)
        writer.writerows(map(_csv_cells, lines))


def _read_csv(path: Path) -> Iterator[tuple[Any, ...]]:
    csv.field_size_limit(sys.maxsize)
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        lines = map(tuple, csv.reader(file))
        if next(lines, None) != COLUMNS:
            raise InvalidValue(f"{path} does not begin with an export's header.")
        yield from lines


def _write_sqlite(path: Path, lines: Iterable[Line]) -> None:
    try:
        with closing(sqlite3.connect(path.absolute())) as db, db:
            db.execute(_TABLE)
            db.executemany(f"insert into records values ({','.join('?' * len(COLUMNS))})", lines)
    except sqlite3.Error as error:
        raise OSError(f"{path} cannot be written: {error}") from error


def _read_sqlite(path: Path) -> Iterator[tuple[Any, ...]]:
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
            # A view of that name could answer this query in one way and an auditor's in another.
            found = db.execute("select sql from sqlite_schema where name = 'records'").fetchall()
            if [sql.lower() for (sql,) in found] != [_TABLE]:
                raise InvalidValue(f"{path} is not an export. For a journal, use --gate.")
            if db.execute("pragma integrity_check(1)").fetchall() != [("ok",)]:
                raise InvalidValue(f"{path} fails SQLite's integrity check.")
            yield from db.execute("select * from records order by record")
    except sqlite3.Error as error:
        raise InvalidValue(f"{path} cannot be read as an export: {error}") from error


_SQLITE = Format(_write_sqlite, _read_sqlite)
_FORMATS = {
    ".jsonl": Format(_write_jsonl, _read_jsonl),
    ".csv": Format(_write_csv, _read_csv, _csv_cells),
    ".sqlite": _SQLITE,
    ".db": _SQLITE,
}


def format_of(path: Path) -> Format:
    if path.suffix.lower() not in _FORMATS:
        raise InvalidValue(
            f"{path}: an export's name ends in one of {', '.join(_FORMATS)}. A journal goes in"
            " --gate, and its archives are read with it."
        )
    return _FORMATS[path.suffix.lower()]
