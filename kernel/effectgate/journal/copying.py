"""Copies a whole gate from one store to another, byte for byte and without replaying it."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from effectgate.errors import Conflict, JournalDamaged, JournalError
from effectgate.journal import archives, records
from effectgate.journal.catalog import TokenRow
from effectgate.journal.checkpoint.shelf import unseal
from effectgate.journal.postgres_url import is_postgres, shown
from effectgate.journal.records import Row
from effectgate.journal.sqlite import APPLICATION_ID, SqliteStore, sync_folder
from effectgate.journal.store import Store, check_store, explaining, open_store, postgres_store

_BLOBS_AT_ONCE = 256


class Copied(NamedTuple):
    namespaces: int
    records: int
    blobs: int
    tokens: int
    has_key: bool
    archives: list[str]  # the files that hold the other records, for the source and the copy alike
    digest: str  # SHA-256, of all that was read and again of all that was written


class _Namespace(NamedTuple):
    name: str
    number: int


class _Rows(NamedTuple):
    rows: list[tuple[Row, bytes]]


class _Blobs(NamedTuple):
    blobs: list[tuple[int, bytes]]


class _Archive(NamedTuple):
    path: str


class _Key(NamedTuple):
    fingerprint: bytes


_Piece = _Namespace | _Rows | _Archive | _Blobs | TokenRow | _Key


def copy_gate(source: str, destination: str, *, move: bool = False) -> Copied:
    """The source as of one moment. With `move`, it is first closed to writes for good."""
    check_store(destination)
    with ExitStack() as stack:
        origin = open_store(source, None, create=False, even_moved=True)
        stack.callback(origin.disconnect)
        with explaining(origin):
            if move:
                _seal(origin, destination)
            origin.snapshot()
        try:
            with _draft(destination, keep=True) as copy:
                written = _take_stock(_write(_pieces(origin), copy))
                if _take_stock(_pieces(copy)) != written:
                    raise JournalDamaged(f"{copy.name} did not give back what was written to it.")
        except JournalError as error:
            if not move:
                raise
            raise type(error)(
                f"{error} {origin.name} takes no more writes. Run the same command again."
            ) from error
    return written


def _seal(origin: Store, destination: str) -> None:
    place = shown(destination) if is_postgres(destination) else os.path.realpath(destination)
    if origin.moved_to() in (None, place):
        _rehearse(origin, destination)
        origin.seal(place)
    if (earlier := origin.moved_to()) != place:
        raise Conflict(
            f"{origin.name} was moved to {earlier}, and two live copies could each run an effect."
            " If that gate was never used, copy this one without --move."
        )


def _rehearse(origin: Store, destination: str) -> None:
    """A move that is bound to fail must not cost the source its life."""
    try:
        with _draft(destination, keep=False):
            pass
    except Conflict:
        if (place := origin.moved_to()) is None:
            raise
        raise Conflict(
            f"{origin.name} was moved to {place} already. If that command finished, use the new"
            " gate. If it was interrupted, something else has since taken that address."
        ) from None
    for number in origin.namespaces().values():
        origin.turn_to(number)
        for _ in _checked_blobs(origin):
            pass


def _checked_blobs(store: Store) -> Iterator[_Archive | _Blobs]:
    yield from (_Archive(str(each.location())) for each in archives.listed(store))
    first = 0
    while numbers := store.blob_numbers(first, _BLOBS_AT_ONCE):
        blobs = store.blobs(first, numbers[-1] + 1 - first)
        for blob in blobs:
            unseal(store, *blob)
        yield _Blobs(blobs)
        first = numbers[-1] + 1


def _pieces(store: Store) -> Iterator[_Piece]:
    with explaining(store):
        for name, number in store.namespaces().items():
            yield _Namespace(name, number)
            store.turn_to(number)
            first = 0
            while page := store.page(first):
                yield _Rows(page)
                first = page[-1][0].first + 1
            yield from _checked_blobs(store)
        yield from store.tokens()
        if (fingerprint := store.key_fingerprint()) is not None:
            yield _Key(fingerprint)


def _write(pieces: Iterator[_Piece], store: Store) -> Iterator[_Piece]:
    for piece in pieces:
        match piece:
            case _Namespace(name, number):
                store.add_namespace(name, number)
                store.turn_to(number)
            case _Rows(rows):
                for row, values in rows:
                    store.append(*row, values)
            case _Blobs(blobs):
                store.put_blobs(blobs)
            case TokenRow():
                store.put_token(piece)
            case _Key(fingerprint):
                store.set_key_fingerprint(fingerprint)
        yield piece


def _take_stock(pieces: Iterator[_Piece]) -> Copied:
    digest, namespaces, count, blobs, tokens, has_key = sha256(), 0, 0, 0, 0, False
    files = []
    for piece in pieces:
        namespaces += isinstance(piece, _Namespace)
        tokens += isinstance(piece, TokenRow)
        has_key |= isinstance(piece, _Key)
        # Item by item, since two stores need not cut their pages at the same places.
        items: list[_Piece] | list[tuple[Row, bytes]] | list[tuple[int, bytes]] = [piece]
        if isinstance(piece, _Rows):
            items, count = piece.rows, count + sum(row.size for row, _ in piece.rows)
        elif isinstance(piece, _Blobs):
            items, blobs = piece.blobs, blobs + len(piece.blobs)
        elif isinstance(piece, _Archive):
            items = []  # their list is a blob
            files.append(piece.path)
        for item in items:
            digest.update(records.pack(item))
    return Copied(namespaces, count, blobs, tokens, has_key, files, digest.hexdigest())


@contextmanager
def _draft(url: str, *, keep: bool) -> Iterator[Store]:
    """An empty store, which becomes a gate only when the block has ended well."""
    if not is_postgres(url):
        yield from _draft_file(Path(url), keep)
        return
    store = postgres_store(url)
    try:
        with explaining(store):
            yield store.open_draft()
            if keep:
                store.commit()
    finally:
        store.disconnect()


def _draft_file(path: Path, keep: bool) -> Iterator[Store]:
    # SQLite would apply a log that an earlier file of this name has left.
    for taken in path, Path(f"{path}-wal"):
        if os.path.lexists(taken):
            raise Conflict(f"{taken} exists, and a copy never replaces anything. Name a new file.")
    try:
        with TemporaryDirectory(dir=path.parent, prefix=f"{path.name}-partial-") as folder:
            draft = Path(folder, "draft")
            store = SqliteStore(draft, None, create=True)
            try:
                with explaining(store):
                    store.name = os.fspath(path)
                    store.read("pragma application_id = 0", ())  # what a kill leaves is no journal
                    store.begin()
                    yield store
                    if not keep:
                        return
                    store.read(f"pragma application_id = {APPLICATION_ID}", ())
                    store.commit()
                    store.merge_log()
            finally:
                store.disconnect()
            os.link(draft, path)  # unlike a rename, it fails if the name was taken meanwhile
        sync_folder(path.parent)
    except OSError as error:
        raise JournalError(f"{path} cannot be written: {error.strerror}.") from None
