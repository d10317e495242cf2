"""What was used last, up to a number of bytes."""

from collections import OrderedDict
from typing import Generic, TypeVar

T = TypeVar("T")
_BYTES_PER_ENTRY = 200


class Cache(Generic[T]):
    def __init__(self, max_bytes: int) -> None:
        self._entries: OrderedDict[int, tuple[T, int]] = OrderedDict()
        self._room = max_bytes

    def peek(self, number: int) -> T | None:
        """Changes nothing, so another thread may call it."""
        return entry[0] if (entry := self._entries.get(number)) else None

    def get(self, number: int) -> T | None:
        if (entry := self._entries.get(number)) is None:
            return None
        self._entries.move_to_end(number)
        return entry[0]

    def put(self, number: int, value: T, size: int) -> None:
        """A number always has the same value."""
        if number not in self._entries:
            self._entries[number] = value, size + _BYTES_PER_ENTRY
            self._room -= size + _BYTES_PER_ENTRY
        while self._room < 0:
            self._room += self._entries.popitem(last=False)[1][1]
