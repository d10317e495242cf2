"""The only use of z3. Nothing but plain values leaves this module."""

import importlib
import time
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import Any, TypeVar

from effectgate.changes.formulas import Term, Undecided
from effectgate.extras import needing

T = TypeVar("T")
# A context is slow to make, and serves one thread at a time.
_idle_contexts: list[Any] = []


def optional(module: str) -> Any:
    with needing("changes"):
        return importlib.import_module(module)


class Model:
    """One solution. What the claim leaves free is 0, or false."""

    def __init__(self, z3: Any, model: Any) -> None:
        self._z3, self._model = z3, model
        self._declared = {declared.name(): declared for declared in model.decls()}

    def number(self, term: Term) -> Fraction:
        if not isinstance(term, str):
            return Fraction(term)
        if term not in self._declared:
            return Fraction(0)
        value = self._model[self._declared[term]]
        return Fraction(self._z3.is_true(value) if self._z3.is_bool(value) else value.as_string())

    def whole(self, term: Term) -> int:
        return int(self.number(term))

    def element(self, sequence: int, index: int) -> int:
        if (function := self._declared.get("element")) is None:
            return 0
        return int(self._model.eval(function(sequence, index), model_completion=True).as_long())


def solve(
    script: str, deadline: float, read: Callable[[Model], T], bounds: Iterable[tuple[str, int]] = ()
) -> T | None:
    """None if nothing satisfies `script`. Else reads a solution, in the first bound with one."""
    z3 = optional("z3")
    try:
        context = _idle_contexts.pop()
    except IndexError:
        context = z3.Context()
    found = _solve(z3, context, script, deadline, read, list(bounds))
    # Not after an error, whose traceback holds terms that another thread might come to free.
    _idle_contexts.append(context)
    return found


def _solve(
    z3: Any,
    context: Any,
    script: str,
    deadline: float,
    read: Callable[[Model], T],
    bounds: list[tuple[str, int]],
) -> T | None:
    solver = z3.SimpleSolver(ctx=context)
    solver.from_string(script)

    def holds(*assumptions: Any) -> bool:
        if (milliseconds := int((deadline - time.monotonic()) * 1000)) <= 0:
            raise Undecided("the solver ran out of time")
        solver.set(timeout=milliseconds, ctrl_c=False)  # the signal handler is the application's
        if (answer := solver.check(*assumptions)) == z3.unknown:
            raise Undecided(f"the solver gave up ({solver.reason_unknown()})")
        return bool(answer == z3.sat)

    if not holds():
        return None
    if bounds and not any(holds(z3.Int(name, context) <= most) for name, most in bounds):
        raise Undecided("the solver found a counter-state that is too large to show")
    return read(Model(z3, solver.model()))
