"""Applies and undoes a change, all of it or none.

The journal's commit decides. It carries the files that are still to be written, so after a crash
the next to open the harness finishes them, and rolls back a change whose probe never passed.
"""

import inspect
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Literal

from effectgate.changes import images, staging
from effectgate.changes import steps as s
from effectgate.changes.addresses import Surface, surface_of
from effectgate.changes.disk import Disk
from effectgate.changes.images import Image, Images, Record
from effectgate.changes.planning import Planner
from effectgate.changes.resources import Handles
from effectgate.changes.shelf import PENDING, Pending, Shelf, Testimony, number_of
from effectgate.client import checks
from effectgate.client.deciding import lookup
from effectgate.client.session import Session
from effectgate.client.submitting import pauses
from effectgate.core import commands as c
from effectgate.errors import Conflict, InvalidValue
from effectgate.views import Permit

Probe = Callable[[], object]
_MAX_NOTE_CHARACTERS = 2000
_SPARE_BYTES = 64 * 1024  # for what a rollback or an undo adds to a record, so that it always fits


class Keeper(Planner):
    def __init__(self, session: Session, name: str, disk: Disk | None, opens: bool) -> None:
        super().__init__(session, name, disk)
        self.handles, self._opens = Handles(self.finder), opens

    def _tries(self) -> Iterator[Shelf]:
        """A fresh shelf for each try at a commit, until patience runs out."""
        yield self.shelf()
        for pause in pauses(time.monotonic() + self.session.patience_seconds):
            time.sleep(pause)
            yield self.shelf()
        raise Conflict(f"Another change to harness {self.name!r} is still under way. Try again.")

    @contextmanager
    def _turn(self) -> Iterator[Iterator[Shelf]]:
        """Tries whose commit holds only while nothing is pending. A root is locked meanwhile."""
        with self.disk.locked(self.session.patience_seconds) if self.disk else nullcontext():
            yield (shelf for shelf in self._tries() if not self._finish_pending(shelf))

    def recover(self) -> None:
        """Finish what a dead process left. Wait for a live one's files, but not for its probe."""
        for shelf in self._tries():
            if (pending := shelf.get(PENDING, Pending)) is None:
                return
            with self.disk.locked(None) if self.disk else nullcontext(True) as is_free:
                if is_free:
                    self._finish_pending(self.shelf())
                    return
            if pending.on_trial and not any(self._unwritten(pending)):
                return

    def outcome(self, change: str) -> Record:
        """Its record, once its trial is over."""
        shelf = self.shelf()
        pending, record = shelf.get(PENDING, Pending), self.known(shelf, change)
        if pending is None or pending.on_trial != record.id:
            return record
        with self._turn() as tries:
            return self.known(next(tries), change)

    def _finish_pending(self, shelf: Shelf) -> bool:
        """Whether anything was pending. Call it with the root locked."""
        if (pending := shelf.get(PENDING, Pending)) is None:
            return False
        self.check_root(pending.root)
        if pending.effect is None:
            is_ours = self.disk is not None
        else:
            effect = self.session.drive(lookup(self.session, *pending.effect))
            is_ours = effect is None or effect.state != "running"
        if is_ours and pending.on_trial:
            self._roll_back(pending.on_trial, "its process ended before its probe had passed")
        elif is_ours:
            self._restore_files(pending)
        return True

    def _holds(self, address: str, image: Image | None) -> bool:
        try:
            return self._disk().read(address) == (image and image.item)
        except InvalidValue:
            return False

    def _unwritten(self, pending: Pending) -> Iterator[str]:
        """A file that a person has edited since the commit is not one of them, and stays."""
        for address, (old, new) in pending.files.items():
            if (old and old.item) != (new and new.item) and self._holds(address, old):
                yield address

    def _write_files(self, pending: Pending) -> None:
        for address in self._unwritten(pending):
            new = pending.files[address][1]
            self._disk().write(address, new.item if new else None)

    def _restore_files(self, pending: Pending) -> None:
        try:
            self._write_files(pending)
        except OSError as error:
            raise Conflict(
                f"A change to harness {self.name!r} is taken back, but its files cannot be written:"
                f" {error}. Put that right, and the next use of the harness writes them."
            ) from error
        self._disk().tidy(pending.files, pending.folders)
        self._clear_pending(None)

    def _clear_pending(self, on_trial: str | None) -> None:
        for shelf in self._tries():
            if (pending := shelf.get(PENDING, Pending)) is None or pending.on_trial != on_trial:
                return
            shelf.put(PENDING, None)
            if not shelf.commit().reason:
                return

    def seed(self, values: dict[str, object], read: Callable[[object], list[s.Step]]) -> None:
        """Only addresses that have never been written, so that a restart undoes no change."""
        for shelf in self._tries():
            new = [address for address in values if not shelf.cell(address).version]
            if not new:
                return
            sets = [{"op": "set", "address": a, "value": values[a]} for a in new]
            # In one commit, since an agent's token can give initial values only once.
            batches = (sets[at : at + s.MAX_STEPS] for at in range(0, len(sets), s.MAX_STEPS))
            steps = [step for batch in batches for step in read(batch)]
            steps += [s.Open(a) for a in new if surface_of(a) is Surface.RESOURCES]
            witness, before = self.try_out(shelf, steps)
            shelf.put_images(images.after_images("", shelf.version, witness, before))
            if not shelf.commit().reason:
                return

    def apply(
        self, record: Record, steps: list[s.Step], permit: Permit, probe: Probe | None
    ) -> None:
        """Completes `record` with its witness, and commits it."""
        with self._turn() as tries:
            commits = (self._commit_apply(shelf, record, steps, permit, probe) for shelf in tries)
            if (pending := next(filter(None, commits))).on_trial is None:
                return
            if (failure := self._carry_out(pending, record, probe)) is None:
                self._clear_pending(record.id)
            else:
                self._restore_handles(record.id, self._roll_back(record.id, failure))

    def _commit_apply(
        self, shelf: Shelf, record: Record, steps: list[s.Step], permit: Permit, probe: Probe | None
    ) -> Pending | None:
        if shelf.record(record.id) is not None:
            return Pending({}, [])  # another caller has applied this very change
        witness, before = self.try_out(shelf, steps)
        record.number, record.time, record.run = shelf.version, time.time(), permit.run
        after = staging.stage(shelf, record, witness, before)
        pending = Pending(staging.file_moves(before, after), [])
        record.root = pending.root = self.root_for(pending.files)
        record.folders = self._hold_folders(shelf, (a for a in pending.files if after[a]))
        # Whatever can still fail after the commit is on trial, so that a crash takes it back.
        if probe or pending.files or _resources(after):
            pending.on_trial = record.id
            pending.effect = None if self.disk else (permit.run, permit.key)
            shelf.put(PENDING, pending, spare_bytes=_SPARE_BYTES)
        shelf.put(f"#change/{record.id}", record, spare_bytes=_SPARE_BYTES)
        shelf.put(staging.cell_of_effect(permit.namespace, permit.run, permit.key), record.id)
        touches = staging.touches(shelf, witness)
        ruled = shelf.commit(
            c.Apply(number_of(record.id), permit.run, permit.key, touches),
            testimony=Testimony(staging.files_in(before), witness.calls),
        )
        if ruled.reason == "fenced":
            raise Conflict("The change was not applied: its permit has lapsed.")
        return None if ruled.reason else pending

    def _hold_folders(self, shelf: Shelf, files: Iterable[str]) -> list[str]:
        """A folder that a change made is counted, and goes with the last change that needs it."""
        held = []
        for folder in {str(p) for a in files for p in Path(a.removeprefix("files/")).parents[:-1]}:
            if (count := shelf.get(f"#folder/{folder}", int) or 0) or not self._disk().has(folder):
                shelf.put(f"#folder/{folder}", count + 1)
                held.append(folder)
        return sorted(held)

    def _release_folders(self, shelf: Shelf, records: list[Record]) -> list[str]:
        unheld = []
        for folder, count in Counter(each for r in records for each in r.folders).items():
            left = (shelf.get(f"#folder/{folder}", int) or 0) - count
            shelf.put(f"#folder/{folder}", left or None)
            unheld += [] if left else [folder]
        return unheld

    def _carry_out(self, pending: Pending, record: Record, probe: Probe | None) -> str | None:
        """Why the change has to be rolled back, if it has."""
        try:
            self._write_files(pending)
            for address, (_, new) in pending.files.items():
                if not self._holds(address, new):
                    return f"{address} was edited meanwhile"
            self._match_handles({address: trace.after for address, trace in record.witness.items()})
            answer = probe() if probe else None
            if inspect.iscoroutine(answer):
                answer.close()
                return "its probe has to be awaited. Use gate.aio.harness"
            return None if answer is None or answer else f"its probe answered {answer!r}"
        except Exception as error:
            return f"{type(error).__name__}: {error}"
        except BaseException:
            self._restore_handles(record.id, self._roll_back(record.id, "it was interrupted"))
            raise

    def _match_handles(self, now: Images) -> None:
        if self._opens:
            self.handles.match_all(_resources(now))

    def _restore_handles(self, change: str, back: Images) -> None:
        try:
            self._match_handles(back)
        except Exception as error:
            raise Conflict(
                f"Change {change} is taken back, but a resource is not restored here:"
                f" {error!r}. harness.resource() tries to open it again."
            ) from error

    def _roll_back(self, change: str, why: str) -> Images:
        """Nothing can lie above a change that is on trial. Returns what was put back."""
        for shelf in self._tries():
            trial, record = shelf.get(PENDING, Pending), shelf.record(change)
            if trial is None or record is None or trial.on_trial != change:
                break
            now = {address: shelf.get(address, Image) for address in record.witness}
            back = {a: images.without(change, a, t, now[a]) for a, t in record.witness.items()}
            record.note = checks.storable(why[:_MAX_NOTE_CHARACTERS])
            if self._take_out(shelf, [record], now, back, "rolled_back", None):
                return back
        return {}

    def undo(
        self, change: str, cascade: bool, by: str | None, permit: Permit | None = None
    ) -> list[Record]:
        """The changes that were undone, newest first."""
        with self._turn() as tries:
            while True:
                records, now, back = self.plan_undo(shelf := next(tries), change, cascade)
                if not records or self._take_out(shelf, records, now, back, "undone", by, permit):
                    self._restore_handles(change, back)
                    shelf = self.shelf()  # a sidecar has put the token's name in each
                    return [self.known(shelf, record.id) for record in records]

    def _take_out(
        self,
        shelf: Shelf,
        records: list[Record],
        now: Images,
        back: Images,
        state: Literal["undone", "rolled_back"],
        by: str | None,
        permit: Permit | None = None,
    ) -> bool:
        pending = Pending(staging.file_moves(now, back), self._release_folders(shelf, records))
        pending.root = self.root_for(pending.files)
        for record in records:
            record.state, record.by = state, by
            shelf.put(f"#change/{record.id}", record)
        shelf.put_images(back)
        shelf.put(PENDING, pending if pending.files else None)
        undo = tuple(c.Undo(number_of(record.id), by) for record in records)
        effect = (permit.run, permit.key) if permit else None
        testimony = Testimony(staging.files_in(now), [], effect)
        if shelf.commit(undo=undo, testimony=testimony).reason:
            return False
        if pending.files:
            self._restore_files(pending)
        return True


def _resources(now: Images) -> Images:
    return {a: image for a, image in now.items() if surface_of(a) is Surface.RESOURCES}
