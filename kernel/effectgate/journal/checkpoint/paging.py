"""Stand-ins for the state's collections, which load what the rules ask for from a checkpoint."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")
CHUNK_ITEMS = 256


class Paged(dict[K, V]):
    """`load` adds a key's entry if it has one. Iterating gives only what is in memory."""

    def __init__(self, load: Callable[[K], object]) -> None:
        self._load = load

    def get(self, key: K, default: Any = None) -> Any:
        if (value := dict.get(self, key)) is not None:
            return value
        self._load(key)
        return dict.get(self, key, default)

    def __missing__(self, key: K) -> V:
        if (value := self.get(key)) is None:
            raise KeyError(key)
        return value  # type: ignore[no-any-return]

    def __contains__(self, key: Any) -> bool:
        return self.get(key) is not None

    def setdefault(self, key: K, default: Any = None) -> V:
        return self[key] if key in self else dict.setdefault(self, key, default)

    def __bool__(self) -> bool:
        return True


class Numbered(Generic[V]):
    """A list that only grows, and whose first `count` items `load` gives."""

    def __init__(self, count: int, load: Callable[[int], V]) -> None:
        self._count, self._load = count, load
        self.added: list[V] = []
        self.append = self.added.append

    def __len__(self) -> int:
        return self._count + len(self.added)

    def __iter__(self) -> Iterator[V]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, at: Any) -> Any:
        if type(at) is slice:
            return [*map(self.__getitem__, range(len(self))[at])]
        return self._load(at) if at < self._count else self.added[at - self._count]
