"""What an annotation declares at each position inside a value."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin, get_type_hints

from effectgate.values.objects import is_record, is_root_model


def resolve(annotation: object, namespace: dict[str, Any]) -> Any:
    """One annotation with its forward references evaluated, or Any if they cannot be."""
    holder = SimpleNamespace(__annotations__={"it": annotation})
    try:
        # Separate locals stop typing from reusing what a reference meant in another module.
        return get_type_hints(holder, namespace, {}, include_extras=True)["it"]
    except Exception:  # An annotation is an arbitrary expression.
        return Any


@lru_cache(maxsize=512)
def _field_hints(cls: type) -> dict[str, Any]:
    if hasattr(cls, "__pydantic_fields__"):
        return {name: field.annotation for name, field in cls.__pydantic_fields__.items()}
    return {
        name: resolve(hint, {**_module_names(base), base.__name__: base})
        for base in reversed(cls.__mro__)
        for name, hint in getattr(base, "__annotations__", {}).items()
    }


def _module_names(owner: Any) -> dict[str, Any]:
    return getattr(sys.modules.get(owner.__module__), "__dict__", {})


def _alternatives(hint: Any) -> Iterator[Any]:
    """The members of a union, without the wrappers that do not change a value's layout."""
    origin = get_origin(hint)
    if origin is Union or origin is UnionType:
        for member in get_args(hint):
            yield from _alternatives(member)
    elif origin is Annotated or getattr(origin, "_name", None) in ("Required", "NotRequired"):
        yield from _alternatives(get_args(hint)[0])
    elif isinstance(hint, TypeVar):
        yield from _alternatives(hint.__bound__ or Any)
    elif hasattr(hint, "__supertype__"):
        yield from _alternatives(hint.__supertype__)
    elif type(origin or hint).__name__ == "TypeAliasType":
        yield from _alternatives(resolve(hint.__value__, _module_names(origin or hint)))
    else:
        yield hint


def _member_hints(hint: Any, step: str | int | None) -> list[Any]:
    """What one alternative declares for a key, an index, or (None) any other member."""
    cls, args = get_origin(hint) or hint, get_args(hint)
    if hint is Any or hint is object:
        return [Any]
    if not isinstance(cls, type):
        return []
    if is_root_model(cls):
        roots = _alternatives(_field_hints(cls)["root"])
        return [member for root in roots for member in _member_hints(root, step)]
    if (named := _named_members(hint)) is not None:
        return [named[step]] if step in named else []
    if issubclass(cls, Mapping):
        return [args[1] if len(args) == 2 else Any]
    if issubclass(cls, Iterable) and not issubclass(cls, str | bytes | bytearray):
        return [args[0] if args else Any]
    return []


def _named_members(hint: Any) -> Mapping[Any, Any] | None:
    """The members of a type that declares each one apart: a record, TypedDict or fixed tuple."""
    cls, args = get_origin(hint) or hint, get_args(hint)
    if not isinstance(cls, type):
        return None
    if is_record(cls) or hasattr(cls, "__total__"):
        return _field_hints(cls)
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return {i: _field_hints(cls).get(name, Any) for i, name in enumerate(cls._fields)}
    if cls is tuple and args and args[-1] is not ...:
        return dict(enumerate(args))
    return None


class Shape:
    """The types allowed at one position. Members are worked out on demand, as types may recur."""

    def __init__(self, *hints: Any) -> None:
        self._hints = [option for hint in hints for option in _alternatives(hint)]
        origins = (get_origin(hint) or hint for hint in self._hints)
        self.classes = list(dict.fromkeys(cls for cls in origins if isinstance(cls, type)))
        self.records = [cls for cls in self.classes if is_record(cls)]
        self._members: dict[str | int | None, Shape] = {}

    @cached_property
    def _steps(self) -> set[str | int]:
        hints = [*self._hints, *self.unwrapped._hints]
        return {step for hint in hints for step in _named_members(hint) or ()}

    @cached_property
    def unwrapped(self) -> "Shape":
        """This shape with each RootModel replaced by the type that it wraps."""
        if not any(map(is_root_model, self.records)):
            return self
        return Shape(*(_field_hints(h)["root"] if is_root_model(h) else h for h in self._hints))

    def member(self, step: str | int) -> "Shape":
        key = step if step in self._steps else None
        if key not in self._members:
            hints = [member for hint in self._hints for member in _member_hints(hint, key)]
            self._members[key] = ANY if all(hint is Any for hint in hints) else Shape(*hints)
        return self._members[key]

    def pins(self, cls: type) -> bool:
        return self.records == [cls]

    def name_of(self, cls: type) -> str:
        """The class's name, with its module if another declared class has the same name."""
        if any(other is not cls and other.__name__ == cls.__name__ for other in self.records):
            return f"{cls.__module__}.{cls.__qualname__}"
        return cls.__name__

    def classes_named(self, name: object, others: Iterable[type]) -> set[type]:
        """Those so named among the declared records, their subclasses and `others`."""
        family = list(self.records)
        for cls in family:
            family.extend(type.__subclasses__(cls))
        for candidates in (self.records, others, family):
            if found := {cls for cls in candidates if self.name_of(cls) == name}:
                return found
        return set()


ANY = Shape(Any)


@lru_cache(maxsize=512)
def class_shape(cls: type) -> Shape:
    return Shape(cls)
