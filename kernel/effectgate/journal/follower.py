"""Keeps a state in step with a journal: from the latest checkpoint, through every row after it."""

import struct

import msgspec

from effectgate.errors import JournalDamaged
from effectgate.journal import archives, machine, records
from effectgate.journal.checkpoint.base import MARKER_START, Base, Manifest, latest
from effectgate.journal.checkpoint.shelf import REBUILD, MissingBlob
from effectgate.journal.recent import Recent
from effectgate.journal.records import VERDICT, Row
from effectgate.journal.store import Store

# What decoding a forged record can raise.
MALFORMED = (ValueError, OverflowError, IndexError, struct.error, msgspec.MsgspecError)
# How much passes between checkpoints, in units of one record on the C path. It bounds the state in
# memory, and what opening a gate has to replay.
CHECKPOINT_WORK = 131_072
_SLOW_WORK = 8  # a row, a record on the Python path, or a look-up in the checkpoint
_BYTES_PER_WORK = 4  # a large resident state puts checkpoints off, so that their share stays small
# Closing spares the next to open the gate a replay. A small journal is left as it is.
_CLOSING_SHARES = 64, 1024


class Follower:
    """Not thread-safe. After any exception, call `reset` before using it again."""

    def __init__(self, store: Store, namespace: str, kit: type[Recent] | None = None) -> None:
        self.store = store
        self.namespace = namespace
        self.kit = kit or machine.default_kit()
        # The last record known to be durable, and its row's hash. A journal never loses it.
        self._anchor: tuple[int, bytes] | None = None
        self.start_over(store)

    def start_over(self, blobs: Store) -> None:
        """From the empty state, with checkpoints in `blobs`."""
        self.base = Base(blobs, self.kit)
        self.head = records.genesis(self.namespace)
        self._is_started = False
        self._rest_on_base()

    def _rest_on_base(self) -> None:
        self.state, self._rows = self.base.state, 0

    @property
    def sound_records(self) -> int:
        """How many have passed replay, also after a later one has failed it."""
        return 0 if self._anchor is None else self._anchor[0] + 1

    def reset(self) -> None:
        """Roll back, and forget the state: it may be ahead of the journal."""
        self.start_over(self.store)
        self.store.disconnect()

    def catch_up(self, *, lock: bool) -> None:
        """Apply what others have appended, after taking the write lock if asked to."""
        if not (was_connected := self.store.is_connected):
            self.store.connect()
        if not (was_connected and self._is_started):
            self._check_anchor()
        if lock:
            self.store.begin()
        target = None if self._is_started else latest(self.store)
        while True:
            aim = (target or self.base.manifest).record
            try:
                if target is not None:
                    self._resume(target)
                if (target := self._follow()) is None:
                    return
            except MissingBlob:
                self._is_started = False
                if (target := latest(self.store)).record <= aim:
                    raise

    def _check_anchor(self) -> None:
        if self._anchor is not None:
            record, head = self._anchor
            found = self.store.row_holding(record)
            if found is None or found[0].hash != head:
                is_archived = not archives.holds(found, record) and self.is_archived(record)
                if not is_archived:
                    raise self.damaged(record, "is gone: the file was replaced or cut short")

    def is_archived(self, record: int) -> bool:
        """For a record that the store lacks."""
        return bool(archives.covering(self.store, record))

    def _resume(self, manifest: Manifest) -> None:
        if manifest.record:
            is_in_step = self._is_started and (self.state.record, self.head) == manifest[:2]
            self.base.resume(manifest, is_in_step=is_in_step)
            self.head = manifest.head
            self._rest_on_base()
        self._is_started = True

    def _follow(self) -> Manifest | None:
        """Replay to the end, or up to where a later checkpoint is the way on."""
        state, manifest = self.state, self.base.manifest
        for row in self.store.rows_from(state.record):
            is_marker = row.commands.startswith(MARKER_START)
            if row.first == manifest.record > 0:
                if row.commands != manifest.marker_row():
                    raise self.damaged(row.first, f"does not match the checkpoint. {REBUILD}")
            elif is_marker or row.first != state.record:
                if (later := latest(self.store)).record >= row.first:
                    return later
                if is_marker:
                    raise self.damaged(row.first, f"marks a checkpoint that is gone. {REBUILD}")
            self.replay(row)
        if state.record == manifest.record > 0:
            raise self.damaged(state.record, "is missing: the journal ends before its checkpoint")
        return None

    def _advance_anchor(self) -> None:
        last = self.state.record - 1
        if last > (-1 if self._anchor is None else self._anchor[0]):
            self._anchor = last, self.head

    def replay(self, row: Row) -> None:
        first, state = row.first, self.state
        if first != state.record:
            raise self.damaged(state.record, "is missing")
        try:
            if row.hash != records.chain(self.head, first, row.time, row.commands, row.verdicts):
                others = f"or one of the next {row.size - 1} " if row.size > 1 else ""
                raise self.damaged(first, f"{others}does not match the hash chain")
            if row.time < state.now:
                raise self.damaged(first, "is dated before the one that it follows")
            verdicts = machine.apply(state, row.time, row.commands, row.size)
        except MALFORMED as error:
            raise self.damaged(first, f"or one in its row is malformed: {error}") from error
        if verdicts != row.verdicts:
            pairs = enumerate(zip(verdicts, row.verdicts, strict=False))
            wrong = next((at for at, (ours, theirs) in pairs if ours != theirs), 0)
            raise self.damaged(
                first + wrong // VERDICT.size, "has a verdict that the rules do not give"
            )
        self.head = row.hash
        self._rows += 1
        self._advance_anchor()

    def append(self, time: int, commands: list[records.Tagged], values: list[bytes]) -> bytes:
        """Decide these commands and add them as one row. Returns the packed verdicts."""
        state, packed = self.state, records.pack(commands)
        first = state.record
        verdicts = machine.apply(state, time, packed, len(commands))
        self.head = records.chain(self.head, first, state.now, packed, verdicts)
        self.store.append(first, state.now, packed, verdicts, self.head, records.pack(values))
        self._rows += 1
        return verdicts

    def commit(self) -> None:
        self.store.commit()
        self._advance_anchor()

    def checkpoint_is_due(self, *, is_closing: bool = False) -> bool:
        base = self.base
        count, plain = self.state.record - base.manifest.record, base.recent.applied
        work = plain + (count - plain + self._rows + base.loads) * _SLOW_WORK
        usual = CHECKPOINT_WORK
        if is_closing:
            usual //= _CLOSING_SHARES[base.manifest.record > 0]
        return work > usual and count > 1 and work > usual + base.rewritten_bytes // _BYTES_PER_WORK

    def shed(self) -> None:
        """Let go of what a long read has loaded, when that is much. Catch up before going on."""
        if self.base.loads > CHECKPOINT_WORK:
            self.start_over(self.store)

    def shelve(self) -> Manifest:
        """Write the state's checkpoint, and let go of what can be loaded from it."""
        manifest = self.base.advance(self.head)
        self._rest_on_base()
        return manifest

    def checkpoint(self) -> None:
        """With the lock held. It is durable with the commit, or not there at all."""
        if self.state.record:
            marker = self.shelve().marker()
            self.append(self.state.now, [records.tagged(marker)], [b""])

    def damaged(self, record: int, what: str) -> JournalDamaged:
        return JournalDamaged(f"{self.store.name} is damaged: record {record} {what}.")
