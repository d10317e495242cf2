"""What each step does. The prover's encoding has to agree with this."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from decimal import MAX_PREC, Context
from typing import Any

from effectgate.changes import steps as s
from effectgate.changes.addresses import Surface, is_list, list_of, surface_of
from effectgate.changes.code import Code
from effectgate.changes.states import NEW_FILE_MODE, Item, State, exactly, is_number, same
from effectgate.core.table import Touch
from effectgate.errors import InvalidValue
from effectgate.values import decode_result, encode_result

Load = Callable[[Code], Any]
Answer = tuple[dict[str, Any], list[str]]  # what a call changed, and what it removed
_EXACT = Context(prec=MAX_PREC)


class DoesNotApply(InvalidValue):
    def __init__(self, address: str, why: str) -> None:
        super().__init__(f"{address} {why}")
        self.address = address


@dataclass
class Witness:
    """One execution of some steps."""

    before: State
    after: State
    touches: dict[str, Touch] = field(default_factory=dict)
    appended: dict[str, int] = field(default_factory=dict)  # how many items or characters
    calls: list[Answer] = field(default_factory=list)

    def written(self) -> list[str]:
        return [address for address, touch in self.touches.items() if touch is not Touch.READ]


def run(steps: list[s.Step], state: State, load: Load, change: Witness | None = None) -> Witness:
    """Leaves `state` as it is. A recovery is given the witness of its `change`."""
    machine = _Machine(Witness(state, state.copy()), change, load)
    machine.run(steps)
    return machine.witness


class _Machine:
    def __init__(self, witness: Witness, change: Witness | None, load: Load) -> None:
        self.witness, self._change, self._load = witness, change or witness, load
        self._items, self._orders = witness.after.items, witness.after.orders

    def run(self, steps: list[s.Step]) -> None:
        for step in steps:
            getattr(self, f"_{type(step).__name__.lower()}")(step)

    def _touch(self, address: str, touch: Touch) -> None:
        is_same = self.witness.touches.setdefault(address, touch) is touch
        self.witness.touches[address] = touch if is_same else Touch.WRITE

    def _put(self, address: str, item: Item | None, touch: Touch = Touch.WRITE) -> None:
        """A new entry of an ordered list goes last."""
        self._touch(address, touch)
        if (name := list_of(address)) and (item is None) == (address in self._items):
            order = self._orders[name]
            order.remove(address) if item is None else order.append(address)
        if item is None:
            self._items.pop(address, None)
        else:
            self._items[address] = item

    def _place(self, address: str, position: int) -> None:
        """-1 is last. A position past either end is that end."""
        order = self._orders[str(list_of(address))]
        order.remove(address)
        order.insert(_index(position, len(order)), address)

    def _there(self, address: str) -> Item:
        if address not in self._items:
            raise DoesNotApply(address, "is absent")
        return self._items[address]

    def _sequence(self, address: str, *kinds: type) -> Any:
        item = self._there(address)
        if item.is_link or type(item.value) not in kinds:
            raise DoesNotApply(address, f"is not {'a list or text' if str in kinds else 'a list'}")
        return item.value

    def _revalue(self, address: str, value: Any, touch: Touch = Touch.WRITE) -> None:
        self._put(address, replace(self._items[address], value=value), touch)

    def _set(self, step: s.Set) -> None:
        old, mode = self._items.get(step.address), None
        if surface_of(step.address) is Surface.FILES:
            mode = step.mode or (NEW_FILE_MODE if old is None or old.is_link else old.mode)
        self._put(step.address, Item(step.value, mode, is_open=old is not None and old.is_open))

    def _link(self, step: s.Link) -> None:
        self._put(step.address, Item(step.value, is_link=True))

    def _delete(self, step: s.Delete) -> None:
        self._put(step.address, None)

    def _move(self, step: s.Move) -> None:
        item, name = self._there(step.address), list_of(step.address)
        self._touch(step.address, Touch.WRITE)
        if step.position is not None:
            self._place(step.address, step.position)
        elif step.to is not None and step.to != step.address:
            self._put(step.to, None)
            position = self._orders[name].index(step.address) if name else None
            self._put(step.address, None)
            self._put(step.to, item)
            if position is not None:
                self._place(step.to, position)

    def _insert(self, step: s.Insert) -> None:
        if list_of(step.address) is None:
            items = list(self._sequence(step.address, list))
            items.insert(_index(step.position, len(items)), step.value)
            self._revalue(step.address, items)
        elif step.address in self._items:
            raise DoesNotApply(step.address, "is there already")
        else:
            self._put(step.address, Item(step.value))
            self._place(step.address, step.position)

    def _append(self, step: s.Append) -> None:
        if list_of(step.address) is not None:
            self._insert(s.Insert(step.address, -1, step.value))
            return
        old = self._sequence(step.address, *((list, str) if type(step.value) is str else (list,)))
        added = [step.value] if type(old) is list else step.value
        self._revalue(step.address, old + added, Touch.APPEND)
        self.witness.appended[step.address] = self.witness.appended.get(step.address, 0) + len(
            added
        )

    def _remove(self, step: s.Remove) -> None:
        items = list(self._sequence(step.address, list))
        if not -len(items) <= step.position < len(items):
            raise DoesNotApply(step.address, f"has no position {step.position}")
        del items[step.position]
        self._revalue(step.address, items)

    def _add(self, step: s.Add) -> None:
        if not is_number(old := self._there(step.address).value):
            raise DoesNotApply(step.address, "is not a number")
        if type(old) is type(step.value) is int:
            self._revalue(step.address, old + step.value, Touch.ADD)
        else:  # in decimal, and with a point even if it comes out whole
            total = _EXACT.add(_EXACT.add(exactly(old), exactly(step.value)), exactly(0.0))
            self._revalue(step.address, decode_result(encode_result(total)))

    def _open(self, step: s.Open | s.Close) -> None:
        item = self._there(step.address)
        self._put(step.address, replace(item, is_open=isinstance(step, s.Open)))

    _close = _open

    def _if(self, step: s.If) -> None:
        self._touch(step.address, Touch.READ)
        item = (self._change.before.items if step.before else self._items).get(step.address)
        if step.exists is None:
            holds = item is not None and not item.is_link and same(item.value, step.equals)
        else:
            holds = step.exists == (item is not None)
        self.run(step.then if holds else step.otherwise)

    def _call(self, step: s.Call) -> None:
        values = {a: deepcopy(self._items[a].value) for a in step.addresses if a in self._items}
        self._load(step.function)(values)
        if undeclared := sorted(map(str, values.keys() - step.addresses)):
            raise InvalidValue(
                f"{step.function['code']} wrote {undeclared[0]}, which it does not name."
            )
        changed: dict[str, Any] = {}
        removed = [a for a in dict.fromkeys(step.addresses) if a in self._items and a not in values]
        self.witness.calls.append((changed, removed))
        for address in step.addresses:
            self._touch(address, Touch.WRITE)
            if address not in values:
                self._put(address, None)
            elif address not in self._items or not same(
                self._items[address].value, values[address]
            ):
                if surface_of(address) is not Surface.CONFIG and type(values[address]) is not str:
                    raise InvalidValue(f"{step.function['code']} put no text at {address}.")
                changed[address] = decode_result(encode_result(values[address]))
                self._set(s.Set(address, changed[address]))

    def _restore(self, step: s.Restore) -> None:
        if (item := self._change.before.items.get(step.address)) is None:
            self._put(step.address, None)
        else:
            self._set(s.Set(step.address, item.value))

    def _reinstate(self, step: s.Reinstate) -> None:
        before, addresses = self._change.before, [step.address]
        if is_list(step.address):
            addresses = [each for each in self._change.written() if list_of(each) == step.address]
        for address in addresses:
            self._put(address, None)
        name = step.address if is_list(step.address) else list_of(step.address)
        for position, address in enumerate(before.orders.get(name or "", addresses)):
            if address in addresses and address in before.items:
                self._put(address, before.items[address])
                if name:
                    self._place(address, position)

    def _withdraw(self, step: s.Withdraw) -> None:
        if count := self._change.appended.get(step.address, 0):
            self._revalue(step.address, self._sequence(step.address, list, str)[:-count])


def _index(position: int, length: int) -> int:
    """Where something goes among `length` others."""
    return min(position, length) if position >= 0 else max(length + 1 + position, 0)
