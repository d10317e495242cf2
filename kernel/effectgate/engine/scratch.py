"""Throwaway journals under a driven clock, for a scratch gate here or in a sidecar.

They make their own files or schemas, so a driven clock never meets real data.
"""

import platform
import secrets
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from hashlib import sha256
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from effectgate.engine import model
from effectgate.engine.book import Book
from effectgate.engine.engine import Engine
from effectgate.errors import InvalidValue
from effectgate.journal import native, records
from effectgate.journal.postgres_url import in_schema, is_postgres
from effectgate.journal.python_index import PythonIndex
from effectgate.journal.recent import Recent
from effectgate.journal.store import Store, explaining, open_store, postgres_store

Trace = model.Trace

MAX_TRACES = 500_000  # in one call: each takes a namespace's share of the row ids
_START_TIME = 946_684_800_000_000  # 2000-01-01, in microseconds
_NAMESPACE = "scratch"


def paths() -> list[str]:
    """The paths that this installation can run: "python", and "c" if it was built."""
    return ["python", "c"] if native.IS_BUILT else ["python"]


class ScratchJournals:
    """On the "python" or the "c" path, in SQLite or in the database `postgres`.

    Closing deletes them.
    """

    def __init__(self, path: str, postgres: str | None = None) -> None:
        if path not in paths():
            raise InvalidValue(f"This installation has no path {path!r}. Choose from {paths()}.")
        self._kit: type[Recent] = native.NativeIndex if path == "c" else PythonIndex
        if postgres is not None and not is_postgres(postgres):
            raise InvalidValue("postgres= takes a postgresql:// URL.")
        self._postgres, self._to_delete = postgres, ExitStack()
        self._url = self._to_delete.enter_context(_throwaway(postgres))
        self._now = _START_TIME

    def answer(self, traces: Sequence[Trace]) -> list[list[dict[str, Any]]]:
        """The verdicts of each trace, which starts from an empty gate and brings its own times.

        The journal is then read back from disk. JournalDamaged says that it gave other verdicts.
        """
        if len(traces) > MAX_TRACES:
            raise InvalidValue(f"One call takes at most {MAX_TRACES:,} traces. Split it.")
        with _throwaway(self._postgres) as url:
            store = open_store(url, _NAMESPACE, create=True)
            try:
                with explaining(store):
                    return self._answer(store, traces)
            finally:
                store.disconnect()

    def _answer(self, store: Store, traces: Sequence[Trace]) -> list[list[dict[str, Any]]]:
        entries: dict[int, model.Entry] = {}
        answers, heads = [], []
        store.begin()
        for number, trace in enumerate(traces):
            book = Book(_of_trace(store, number), _NAMESPACE, self._kit)
            answers.append(list(model.verdicts(book, model.rows(trace, entries))))
            heads.append(book.head)
        store.commit()
        store.disconnect()
        for number, head in enumerate(heads):
            book = Book(_of_trace(store, number), _NAMESPACE, self._kit)
            book.catch_up(lock=False)
            if book.head != head:
                raise book.damaged(book.state.record, "was written, and did not come back")
        return answers

    def engine(self, namespace: str = _NAMESPACE) -> Engine:
        """One more engine on the driven clock, which its caller closes. All share one journal."""
        store = open_store(self._url, namespace, create=True)
        return Engine(Book(store, namespace, self._kit), lambda: self._now)

    def advance(self, microseconds: int) -> None:
        self._now += microseconds

    def describe(self) -> dict[str, dict[str, str]]:
        """The versions in use, and the SHA-256 of the table, the core and the C extension."""
        package = Path(__file__).parents[1]
        files = sorted(package.glob("core/*.py"))
        if (extension := find_spec("effectgate._native")) and extension.origin:
            files.append(Path(extension.origin))
        return {
            "versions": {
                "effectgate": version("effectgate"),
                "journal format": str(records.FORMAT_VERSION),
                **self._store_version(),
                "Python": platform.python_version(),
            },
            "hashes": {
                f"{file.parent.name}/{file.name}": sha256(file.read_bytes()).hexdigest()
                for file in files
            },
        }

    def _store_version(self) -> dict[str, str]:
        if self._postgres is None:
            return {"SQLite": sqlite3.sqlite_version}
        return {"PostgreSQL": postgres_store(self._url).server_version()}

    def close(self) -> None:
        self._to_delete.close()


def _of_trace(store: Store, trace: int) -> Store:
    """Many traces share one journal and one commit, each in the place of a namespace."""
    store.name = f"The scratch journal of trace {trace}"
    store.turn_to(trace)
    return store


@contextmanager
def _throwaway(postgres: str | None) -> Iterator[str]:
    """The address of a journal that does not exist yet, and is deleted afterwards."""
    if postgres is None:
        with TemporaryDirectory(prefix="effectgate-scratch-") as directory:
            yield str(Path(directory, "gate.db"))
        return
    url = in_schema(postgres, f"effectgate_scratch_{secrets.token_hex(8)}")
    store = postgres_store(url).open(None, create=True)
    store.disconnect()
    try:
        yield url
    finally:
        store.drop()
