"""The public API of changes: `gate.harness(...)`, and the same awaited."""

import asyncio
import inspect
import os
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from msgspec import structs

from effectgate.changes import gating, images, trials, verifying
from effectgate.changes import steps as s
from effectgate.changes.addresses import HOLDS_CODE, Surface, exact, is_list, surface_of
from effectgate.changes.altering import Keeper, Probe
from effectgate.changes.disk import Disk
from effectgate.changes.images import Image, Record
from effectgate.changes.reading import as_data, read_steps
from effectgate.changes.shelf import id_of
from effectgate.changes.views import Change, Difference, id_in
from effectgate.client import checks
from effectgate.client.methods import Threaded, threaded
from effectgate.client.session import Session, new_id
from effectgate.errors import (
    InvalidValue,
    NotFound,
    RolledBack,
)
from effectgate.values import check_id

Steps = Iterable[Mapping[str, Any]]


class Harness:
    """An agent's own config, prompts, tools, middleware, listeners, files and resources."""

    def __init__(
        self,
        session: Session,
        name: str,
        root: str | os.PathLike[str] | None,
        initial: Mapping[str, object] | None,
        protected: Iterable[Path],
        opens: bool,
    ) -> None:
        check_id("A harness's name", name)
        if not name.isprintable() or len(name.encode()) > 256:
            raise InvalidValue("A harness's name is printable, and has at most 256 bytes.")
        self.name, self.root = name, None if root is None else Path(root).resolve()
        if self.root is not None and not self.root.is_dir():
            raise InvalidValue(
                f"The root {os.fspath(root or '')!r} is not a folder. Create it first."
            )
        self._session = session
        self._keeper = Keeper(
            session, name, Disk(self.root, protected) if self.root else None, opens
        )
        self._keeper.recover()
        if initial is not None:
            self._seed(initial)

    def _seed(self, initial: Mapping[str, object]) -> None:
        if not isinstance(initial, Mapping):
            raise InvalidValue("initial= is a dict of addresses and their values.")
        values = [(exact(address), value) for address, value in initial.items()]
        if any(surface_of(address) is Surface.FILES for address, _ in values):
            raise InvalidValue("Files start as they are on the disk. Leave them out of initial=.")
        self._keeper.seed(dict(values), lambda steps: read_steps(steps, self.root))

    def close(self) -> None:
        """Close the resources that this process has open. The harness's state stays as it is."""
        self._keeper.handles.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def get(self, address: str, default: Any = None) -> Any:
        """The value there. For a surface, or `listeners/EVENT`, a dict by name and in order."""
        self._keeper.recover()
        shelf = self._keeper.shelf()
        if address in (Surface.CONFIG, Surface.PROMPTS, Surface.TOOLS, Surface.RESOURCES):
            entries = shelf.scan(f"{address}/", Image)
        elif is_list(address := exact(address, may_be_list=True)):
            entries = shelf.entries(address)
        else:
            image = self._keeper.image(shelf, address)
            return default if image is None else image.item.value
        order = images.in_order(entries)
        if surface_of(address) is Surface.LISTENERS:
            order.sort(key=lambda each: -entries[each].value.get("priority", 0))
        return {each.rpartition("/")[2]: entries[each].value for each in order}

    def load(self, address: str) -> Any:
        """The tool, middleware or listener there, imported. For a whole list, a list of them."""
        if (value := self.get(address)) is None:
            raise NotFound(f"There is nothing at {address} in harness {self.name!r}.")
        if surface_of(address) not in HOLDS_CODE:
            raise InvalidValue(f"{address} holds no code. Use get().")
        if address == Surface.TOOLS or is_list(address):
            return [self._keeper.finder.load(code) for code in value.values()]
        return self._keeper.finder.load(value)

    def resource(self, name: str) -> Any:
        """The handle that the resource's `open` gave, in this process."""
        check_id("A resource's name", name)
        address = exact(f"resources/{name.removeprefix('resources/')}")
        self._keeper.recover()
        image = self._keeper.shelf().get(address, Image)
        handle = self._keeper.handles.match(address, image)
        if image is None or not image.is_open:
            raise NotFound(f"{address} is {'closed' if image else 'absent'}.")
        return handle

    def propose(self, steps: Steps, recovery: Steps | None = None) -> Change:
        """Check a change and its recovery, or synthesise one. Changes nothing, runs no code."""
        change = read_steps(steps, self.root)
        given = None if recovery is None else read_steps(recovery, self.root, is_recovery=True)
        for address in s.named(change):
            if surface_of(address) is Surface.FILES:
                self._keeper.image(self._keeper.shelf(), address)  # refuses what is off limits
        found, assurance = verifying.verify(change, given, self._keeper.finder.load)
        return Change(id_of(new_id()), self.name, as_data(change), as_data(found), assurance)

    def test(self, change: Change) -> Change:
        """Run the trials of a change with `call` steps, and so its code, with nobody asked.

        `apply` does this itself once a person has approved. Raises Unrecoverable.
        """
        self._check_own(change, "test")
        if change.assurance != "untested":
            return change
        steps = read_steps(change.steps, self.root)
        recovery = read_steps(change.recovery, self.root, is_recovery=True)
        present, _ = self._keeper.present(self._keeper.shelf(), [*steps, *recovery])
        trials.try_out(steps, recovery, self._keeper.finder.load, present)
        return structs.replace(change, assurance="tested")

    def _check_own(self, change: object, method: str) -> None:
        if not isinstance(change, Change) or change.harness != self.name:
            raise InvalidValue(f"{method} takes what propose gave, on harness {self.name!r}.")

    def apply(self, change: Change, *, probe: Probe | None = None) -> Change:
        """A gated effect. If `probe` then raises or answers false, it is rolled back."""
        self._check_own(change, "apply")
        _check_probe(probe)
        if inspect.iscoroutinefunction(probe):
            raise InvalidValue("For a probe that is an `async def`, use gate.aio.harness.")
        self._keeper.recover()
        record = gating.apply(self._keeper, change, probe, self.propose, self.test)
        if record.state == "rolled_back":
            raise RolledBack(f"Change {record.id} was rolled back: {record.note}", record.id)
        return self._view(record)

    def undo(
        self, change: Change | str, *, cascade: bool = False, by: str | None = None
    ) -> list[Change]:
        """Take a change back, and with `cascade` the later ones that rest on it. Returns them.

        Inside a run it is a gated effect. Raises UndoConflict, having changed nothing.
        """
        name, by = id_in(change), checks.optional_id("by", by)
        return list(map(self._view, gating.undo(self._keeper, name, _flag(cascade), by)))

    def change(self, change: Change | str) -> Change:
        """A change that has been applied, as it stands now."""
        self._keeper.recover()
        return self._view(self._keeper.known(self._keeper.shelf(), id_in(change)))

    def changes(self) -> list[Change]:
        """Every change that has been applied, oldest first."""
        self._keeper.recover()
        records = self._keeper.shelf().scan("#change/", Record).values()
        return [self._view(record) for record in sorted(records, key=lambda record: record.number)]

    def check_undo(self, change: Change | str, *, cascade: bool = False) -> list[Change]:
        """What `undo` would undo or raise now. Changes nothing."""
        self._keeper.recover()
        records, _, _ = self._keeper.plan_undo(self._keeper.shelf(), id_in(change), _flag(cascade))
        return list(map(self._view, records))

    def _view(self, record: Record) -> Change:
        witness = [
            Difference(
                address,
                t.touch.name.lower(),
                t.before.item if t.before else None,
                t.after.item if t.after else None,
            )
            for address, t in record.witness.items()
        ]
        return Change(
            record.id, self.name, record.steps, record.recovery, record.assurance, record.state,
            datetime.fromtimestamp(record.time, UTC), record.run, witness, record.by, record.note,
        )  # fmt: skip


def _flag(cascade: object) -> bool:
    if not isinstance(cascade, bool):
        raise InvalidValue(f"cascade is True or False, not {cascade!r:.100}.")
    return cascade


def _check_probe(probe: object) -> None:
    if probe is not None and not callable(probe):
        raise InvalidValue("probe is a function that takes no arguments.")


class AsyncHarness(Threaded[Harness]):
    """Each call runs on a thread, since the solver and the file system block."""

    get = threaded(Harness.get)
    load = threaded(Harness.load)
    resource = threaded(Harness.resource)
    propose = threaded(Harness.propose)
    test = threaded(Harness.test)
    undo = threaded(Harness.undo)
    check_undo = threaded(Harness.check_undo)
    change = threaded(Harness.change)
    changes = threaded(Harness.changes)
    close = threaded(Harness.close)
    _apply = threaded(Harness.apply)

    async def apply(self, change: Change, *, probe: Probe | None = None) -> Change:
        """As `Harness.apply`. The probe may be an `async def`, and runs on this loop."""
        _check_probe(probe)
        loop = asyncio.get_running_loop()

        async def ask() -> object:
            answer = probe() if probe else None
            return await answer if inspect.isawaitable(answer) else answer

        def on_loop() -> object:
            return asyncio.run_coroutine_threadsafe(ask(), loop).result()

        return await self._apply(change, probe=on_loop if probe else None)
