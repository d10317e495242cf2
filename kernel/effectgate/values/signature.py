"""A gated function's parameters and return type, as the gate sees them."""

import inspect
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from inspect import Parameter
from typing import Any

from effectgate.errors import Misuse
from effectgate.values.declared import Declared
from effectgate.values.decoding import decode_exact, decode_result
from effectgate.values.encoding import Walk, encode_args, encode_result, is_flat, write_sorted
from effectgate.values.limits import Unfit


class Signature:
    """Binds, encodes and rebuilds the calls of one function. `ignore` names what is left out."""

    def __init__(self, function: Callable[..., object], ignore: Iterable[str] = ()) -> None:
        self._signature = signature = inspect.signature(function)
        self._name: str = getattr(function, "__qualname__", type(function).__name__)
        self._parameters = signature.parameters
        self._ignored = frozenset([ignore] if isinstance(ignore, str) else ignore)
        if unknown := self._ignored - self._parameters.keys():
            raise Misuse(
                f"ignore= names {', '.join(sorted(map(repr, unknown)))}, but the parameters of "
                f"{self._name} are: {', '.join(self._parameters) or 'none'}"
            )
        self._bind = _binder(self._name, list(self._parameters.values()))

        namespace = _globals_of(function)
        shown = [p for p in self._parameters.values() if p.name not in self._ignored]
        self._declared = {p.name: Declared(_annotation(p), namespace) for p in shown}
        self._keywords = next((p.name for p in shown if p.kind is p.VAR_KEYWORD), None)
        self._named = [p.name for p in shown if p.name != self._keywords]
        self._shown_as_bound = len(self._named) == len(self._parameters)
        returns = signature.return_annotation
        self._returns = Declared(Any if returns is signature.empty else returns, namespace)

    def bind(self, args: tuple[object, ...], kwargs: Mapping[str, object]) -> dict[str, object]:
        """Every parameter by name, with defaults applied. A bad call raises Python's TypeError."""
        return self._bind(*args, **kwargs)

    def encode(self, bound: Mapping[str, object]) -> bytes:
        """The canonical arguments, with `**kwargs` entries at the top and no ignored parameter."""
        shown = bound if self._shown_as_bound else self._shown(bound)
        if is_flat(shown):
            return encode_args(shown)
        walk = Walk(canonical=True)
        plain = {}
        try:
            for name, value in shown.items():
                plain[walk.key(name)] = self._plain(walk, name, value)
            return walk.write(plain)
        except Unfit as unfit:
            raise unfit.explain("args") from None

    def edited(
        self, bound: Mapping[str, object], approved: bytes
    ) -> tuple[tuple[object, ...], dict[str, object]]:
        """The `(args, kwargs)` that perform the `approved` version of the call."""
        before = self._shown(bound)
        given = decode_exact(approved)
        try:
            self._check_names(given)
            after = {name: self._edited(name, value, before) for name, value in given.items()}
        except Unfit as unfit:
            raise unfit.explain("edited args") from None
        values = {**bound, **{name: after.pop(name) for name in self._named}}
        if self._keywords:
            values[self._keywords] = after
        call = inspect.BoundArguments(self._signature, OrderedDict(values))
        return call.args, call.kwargs

    def encode_result(self, value: object) -> bytes:
        """The result as plain JSON, with "$type" where the return type allows several classes."""
        if value is None or type(value) is str or is_flat(value):
            return encode_result(value)
        try:
            return Walk(canonical=False).encode(value, self._returns.shape)
        except Unfit as unfit:
            raise unfit.explain("result") from None

    def decode_result(self, data: bytes) -> object:
        """The result in the declared return type, or as plain JSON if it does not fit that."""
        if self._returns.hint not in (Any, dict, list, str, type(None)):
            # The effect is done, so not even a validator that raises may cost it its result.
            with suppress(Exception):
                return self._returns.build(decode_exact(data))
        return decode_result(data)

    def _shown(self, bound: Mapping[str, Any]) -> dict[str, object]:
        shown = {name: bound[name] for name in self._named}
        if self._keywords:
            for name, value in bound[self._keywords].items():
                if self._is_reserved(name):
                    reason = f"both a parameter and an entry of **{self._keywords}; rename one"
                    raise Unfit(reason, name).explain("args")
                shown[name] = value
        return shown

    def _is_reserved(self, name: str) -> bool:
        return name in self._parameters and name != self._keywords

    def _declared_for(self, name: str) -> Declared:
        return self._declared.get(name) or self._declared[str(self._keywords)]

    def _plain(self, walk: Walk, name: str, value: object) -> object:
        try:
            return walk.plain(value, 1, self._declared_for(name).shape)
        except Unfit as unfit:
            if name in self._declared:
                unfit.reason += f'. If it is no part of the effect, pass ignore=["{name}"]'
            raise unfit.under(name) from None

    def _check_names(self, given: object) -> None:
        if not isinstance(given, dict):
            raise Unfit("must be a JSON object")
        for name in given:
            if name not in self._named and (not self._keywords or self._is_reserved(name)):
                names = ", ".join(self._named) or "none"
                raise Unfit(f"{self._name} has no such argument; it takes: {names}", name)
        for name in self._named:
            if name not in given:
                raise Unfit("missing; an edit gives every argument", name)

    def _edited(self, name: str, given: object, before: Mapping[str, object]) -> object:
        walk = Walk(canonical=True)
        original = write_sorted(self._plain(walk, name, before[name])) if name in before else None
        try:
            if original == Walk(canonical=True).encode(given):
                return before[name]
            value = self._declared_for(name).build(given, walk.tagged)
            variadic = (
                name in self._named and self._parameters[name].kind is Parameter.VAR_POSITIONAL
            )
            if variadic and not isinstance(given, list):
                raise Unfit("must be a list")
        except Unfit as unfit:
            raise unfit.under(name) from None
        return value


def _annotation(parameter: Parameter) -> object:
    hint: Any = Any if parameter.annotation is parameter.empty else parameter.annotation
    return tuple[hint, ...] if parameter.kind is parameter.VAR_POSITIONAL else hint


def _globals_of(function: Any) -> dict[str, Any]:
    function = inspect.unwrap(function)
    if isinstance(function, partial):
        return _globals_of(function.func)
    holder = function if inspect.isroutine(function) else type(function).__call__
    return getattr(holder, "__globals__", {})


def _binder(name: str, parameters: list[Parameter]) -> Callable[..., dict[str, object]]:
    """A function with the same parameters that returns them, so that Python does the binding."""
    # Only names reach the source, and inspect.Parameter admits nothing but identifiers.
    bare = inspect.Signature([Parameter(p.name, p.kind) for p in parameters])
    entries = ", ".join(f"{p.name!r}: {p.name}" for p in parameters)
    scope: dict[str, Any] = {}
    exec(f"def bind{bare}: return {{{entries}}}", scope)
    bind = scope["bind"]
    optional = [p for p in parameters if p.default is not p.empty]
    bind.__defaults__ = tuple(p.default for p in optional if p.kind is not p.KEYWORD_ONLY)
    bind.__kwdefaults__ = {p.name: p.default for p in optional if p.kind is p.KEYWORD_ONLY}
    bind.__qualname__ = name
    return bind  # type: ignore[no-any-return]
