"""A sidecar's check of a write to a harness: it has to follow from a permitted call.

The sidecar runs the permitted steps on its own copy of the harness, and compares. It has neither
the client's disk nor its code, so those two parts come from the client's `Testimony`.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from effectgate.changes import images, staging
from effectgate.changes import steps as s
from effectgate.changes.addresses import Surface, exact, surface_of
from effectgate.changes.code import Code, Finder
from effectgate.changes.images import Image, Images, Record
from effectgate.changes.reading import as_data, read_steps
from effectgate.changes.running import run
from effectgate.changes.shelf import PENDING, Pending, Shelf, Testimony, id_of, number_of
from effectgate.changes.states import same
from effectgate.core import commands as c
from effectgate.core import memory
from effectgate.core.cells import HARNESS, TOOLS
from effectgate.engine import alterations, cells, service
from effectgate.engine.book import Book
from effectgate.errors import Forbidden
from effectgate.policy.judging import CUSTOM_CHANGE
from effectgate.values import decode_result, encode_args
from effectgate.views import Cell, Effect, Ruled


def alter(
    book: Book,
    is_operator: bool,
    command: c.Commit,
    values: list[bytes],
    apply: c.Apply | None,
    undo: tuple[c.Undo, ...],
    testimony: bytes,
) -> Ruled:
    """As `alterations.alter`. An operator may undo with no permit, and add initial values."""
    writes = {key: value for (key, _), value in zip(command.writes, values, strict=True)}
    try:
        _sign(writes, undo)
        # A commit that is stale or was made before writes nothing, and is answered as ever.
        if memory.obstacle(book.state, command)[0] is None:
            # Otherwise retracting what it read would take the change with it.
            _need(all(r.key.startswith((HARNESS, TOOLS)) for r in command.reads), "it read a cell")
            vetting = _Vetting(book, is_operator, writes, _read(testimony, Testimony))
            if apply is not None:
                _need(not undo, "it both applies and undoes")
                if (effect := vetting.running(apply.run, apply.key)) is None:
                    return Ruled(False, "fenced", None)
                vetting.apply(apply, effect)
            elif undo:
                if not alterations.can_undo(book, undo):
                    return Ruled(False, "dependency", None)
                vetting.undo(undo)
            else:
                vetting.upkeep()
            vetting.compare()
    except (ValueError, TypeError, LookupError, ArithmeticError, images.Disturbed) as error:
        raise _refusal(f"it is malformed ({error!r:.200})") from None
    return alterations.alter(book, command, [*writes.values()], apply, undo, testimony)


def _sign(writes: dict[str, bytes], undo: tuple[c.Undo, ...]) -> None:
    """The inspector has put the token's name in each Undo. The change's record gets it too."""
    names = {f"#change/{id_of(each.change)}": each.by for each in undo}
    for key, value in writes.items():
        name = key.partition("\0")[2]
        if name in names and (record := _read(value, Record)).state == "undone":
            record.by = names[name]
            writes[key] = Shelf.encode(record)


def _read(value: bytes, shape: Any) -> Any:
    return msgspec.convert(decode_result(value), shape)


def _need(holds: object, otherwise: str) -> None:
    if not holds:
        raise _refusal(otherwise)


def _refusal(why: str) -> Forbidden:
    return Forbidden(f"The harness was not changed: {why}.")


class _OwnShelf(Shelf):
    """Reads the book itself. It is never committed."""

    def __init__(self, book: Book, harness: str) -> None:
        self._book, self.prefix, self.writes = book, f"{HARNESS}{harness}\0", {}

    def _cells(self, key: str, is_prefix: bool) -> list[Cell]:
        return cells.read_cells(self._book, key, is_prefix, None).cells or []


class _Hashes(Finder):
    """Opens no file. Code that an approver named by its path alone has the client's hash."""

    def __init__(self, steps: object) -> None:
        self._known = {code["code"]: code["sha256"] for code in _code_in(steps)}

    def name(self, value: object) -> Code:
        if isinstance(value, str):
            return {"code": value, "sha256": self._known[value]}
        return super().name(value)


def _code_in(value: object) -> Iterator[Code]:
    if isinstance(value, dict):
        if isinstance(value.get("code"), str) and "sha256" in value:
            yield value
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from _code_in(each)


class _Vetting:
    """Each method puts on the shelf what the client may write."""

    def __init__(
        self, book: Book, is_operator: bool, writes: dict[str, bytes], testimony: Testimony
    ) -> None:
        self._book, self._is_operator, self._testimony = book, is_operator, testimony
        self._name = next((key[1:].partition("\0")[0] for key in writes if key[0] == HARNESS), "")
        self._shelf, self._writes = _OwnShelf(book, self._name), writes
        prefix = self._shelf.prefix
        self._names = [key.removeprefix(prefix) for key in writes if key.startswith(prefix)]

    def _sent(self, name: str, shape: Any) -> Any:
        value = self._writes.get(self._shelf.prefix + name)
        return _read(value, shape) if value else None

    def _image(self, address: str) -> Image | None:
        known = self._shelf.get(address, Image)
        if surface_of(address) is not Surface.FILES:
            return known
        seen = self._testimony.files[address]
        return known if seen and known and known.item == seen.item else seen

    def running(self, run: str, key: str) -> Effect | None:
        effect = service.lookup(self._book, run, key)
        return effect if effect is not None and effect.state == "running" else None

    def _permitted(self, effect: Effect | None, *tools: str) -> Mapping[str, Any]:
        args = decode_result(effect.args_json) if effect and effect.tool in tools else {}
        _need(args.get("harness") == self._name, f"it has no permit of {tools[0]} on this harness")
        return dict(args)

    def apply(self, command: c.Apply, effect: Effect) -> None:
        shelf, change = self._shelf, id_of(command.change)
        args = self._permitted(effect, staging.APPLY, CUSTOM_CHANGE)
        used = staging.cell_of_effect(self._book.namespace, effect.run, effect.key)
        _need(not shelf.cell(used).exists, "its permit has applied a change already")
        _need(not (shelf.record(change) or shelf.cell(PENDING).exists), "it is out of turn")
        record: Record = self._sent(f"#change/{change}", Record)
        _need(record, "it has no record")
        finder = _Hashes(record.steps)
        steps, permitted = (
            read_steps(it, None, finder=finder) for it in (record.steps, args["steps"])
        )
        _need(_canonical(steps) == _canonical(permitted), "its steps are not the permitted ones")
        _need(effect.tool == CUSTOM_CHANGE or not s.is_custom(steps), "a call needs a person")
        state, before = staging.present(shelf, steps, self._image)
        newest = max(shelf.cell(address).version for address in s.named(steps))
        _need(newest <= record.number <= self._book.state.cells.latest, "its number is wrong")
        witness = run(steps, state, lambda _: self._answer)
        record.id, record.run, record.state, record.by = change, effect.run, "applied", None
        after = staging.stage(shelf, record, witness, before)
        _need(dict(command.touches) == dict(staging.touches(shelf, witness)), "it hides a touch")
        shelf.put(f"#change/{change}", record)
        shelf.put(used, change)
        moves = staging.file_moves(before, after)
        folders = {str(p) for a in moves for p in Path(a.removeprefix("files/")).parents[:-1]}
        _need(folders.issuperset(record.folders), "it names a folder that holds none of its files")
        if pending := self._sent(PENDING, Pending):
            shelf.put(PENDING, Pending(moves, [], change, pending.effect, record.root))
        self._folders()

    def _answer(self, values: dict[str, Any]) -> None:
        """In place of a call's function."""
        changed, removed = self._testimony.calls.pop(0)
        values.update(changed)
        for address in removed:
            del values[address]

    def undo(self, commands: tuple[c.Undo, ...]) -> None:
        shelf, now, back = self._shelf, Images(), Images()
        held = set[str]()
        changes = [id_of(each.change) for each in commands]
        trial = shelf.get(PENDING, Pending)
        _need(trial is None or [trial.on_trial] == changes, "it is out of turn")
        if trial is None and not self._is_operator:
            self._check_undo_permit(commands)
        for change, command in zip(changes, commands, strict=True):
            record = shelf.get(f"#change/{change}", Record)
            sent = self._sent(f"#change/{change}", Record)
            if record is None or sent is None:
                raise _refusal(f"{change} has no record in it")
            for address, trace in record.witness.items():
                if address not in now:
                    now[address] = back[address] = self._image(address)
                back[address] = images.without(change, address, trace, back[address])
            held.update(record.folders)
            if trial is None:
                record.state, record.by = "undone", command.by
            else:
                record.state, record.note = "rolled_back", sent.note
            shelf.put(f"#change/{change}", record)
        shelf.put_images(back)
        moves, pending = staging.file_moves(now, back), self._sent(PENDING, Pending)
        folders, root = (pending.folders, pending.root) if pending else ([], None)
        _need(held.issuperset(folders), "it removes a folder that no change of its own made")
        shelf.put(PENDING, Pending(moves, folders, root=root) if moves else None)
        self._folders()

    def _check_undo_permit(self, commands: tuple[c.Undo, ...]) -> None:
        if (name := self._testimony.effect) is None:
            raise _refusal(
                "an agent's token can undo only inside a run, where the policy is asked. Outside"
                " one, use an approver's or an admin's"
            )
        args = self._permitted(self.running(*name), staging.UNDO)
        record = self._shelf.record(args["change"])
        allowed = {first := number_of(record.id if record else args["change"])}
        if args["cascade"]:
            allowed.update(each for each, _ in alterations.changes_above(self._book, first, True))
        _need({each.change for each in commands} == allowed, "its permit is for other changes")

    def _folders(self) -> None:
        """These counts decide only whether an empty folder is removed."""
        for name in self._names:
            if name.startswith("#folder/"):
                self._shelf.put(name, self._sent(name, int))

    def upkeep(self) -> None:
        """A commit that is no change: the end of a trial, a note of a replay, or initial values."""
        shelf, seeds = self._shelf, Images()
        for name in self._names:
            kind, _, rest = name.partition("/")
            if name == PENDING:
                shelf.put(name, None)
            elif kind == "#met":
                shelf.put(name, True)
            elif kind == "#alias":
                _need(not shelf.cell(f"#change/{rest}").exists, f"{rest} is a change of its own")
                shelf.put(name, self._sent(name, str))
            elif not name.startswith("#"):
                _need(not shelf.cell(name).version, f"{name} takes a permit of {staging.APPLY}")
                _need(surface_of(exact(name)) is not Surface.FILES, "a file has no initial value")
                seeds[name] = self._sent(name, Image)
        if seeds and not self._is_operator:
            _need(
                next(iter(self._book.state.cells.covered(shelf.prefix, True)), None) is None,
                f"an agent's token gives initial values only to a new harness, and {self._name!r}"
                f" exists. Apply a change that sets {min(seeds)}, or open it once with an"
                " approver's or an admin's token",
            )
        shelf.put_images(seeds)

    def compare(self) -> None:
        for key in sorted(self._writes.keys() | self._shelf.writes.keys()):
            sent, due = self._writes.get(key), self._shelf.writes.get(key)
            _need(
                sent == due or (sent and due and same(decode_result(sent), decode_result(due))),
                f"what it writes at {key.rpartition(chr(0))[2]!r} does not follow from a permit",
            )


def _canonical(steps: list[s.Step]) -> bytes:
    return encode_args({"steps": as_data(steps)})
