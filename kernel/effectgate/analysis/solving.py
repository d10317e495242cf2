"""The only use of z3. Nothing but plain values leaves this module."""

import ctypes
import importlib
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from effectgate.analysis.terms import NotProved, Script, Term
from effectgate.extras import needing

T = TypeVar("T")
_WISHES_DROPPED_SINGLY = 12
_WISH_SECONDS = 1.0
_thread = threading.local()  # a context is slow to make, and serves one thread


class Model:
    def __init__(self, z3: Any, model: Any) -> None:
        self._z3, self._model = z3, model

    def _value(self, make: Any, variable: Term) -> Any:
        return self._model.eval(make(variable, self._model.ctx), model_completion=True)

    def integer(self, variable: Term) -> int:
        return int(self._value(self._z3.Int, variable).as_long())

    def flag(self, variable: Term) -> bool:
        return bool(self._z3.is_true(self._value(self._z3.Bool, variable)))

    def text(self, variable: Term) -> str:
        value = self._z3.simplify(self._value(self._z3.String, variable))
        if not self._z3.is_string_value(value):
            raise NotProved("z3 found a solution, but did not spell out a string in it")
        length = self._z3.Z3_get_string_length(value.ctx_ref(), value.as_ast())
        points = (ctypes.c_uint * length)()
        self._z3.Z3_get_string_contents(value.ctx_ref(), value.as_ast(), length, points)
        return "".join(map(chr, points))


def solve(
    script: Script, claim: Term, deadline: float, read: Callable[[Model], T] | None = None
) -> T | bool:
    """False if nothing satisfies `claim`. Else what `read` makes of a solution, or True."""
    with needing("policy"):
        z3 = importlib.import_module("z3")
    if not hasattr(_thread, "context"):
        _thread.context = z3.Context()
    wishes = script.wishes if read else []
    solver = z3.SimpleSolver(ctx=_thread.context)
    switches = (f"(declare-const w{n} Bool)(assert (=> w{n} {w}))" for n, w in enumerate(wishes))
    solver.from_string("\n".join([*script.lines, f"(assert {claim})", *switches]))

    def check(until: float, wanted: list[int]) -> Any:
        if (milliseconds := int((until - time.monotonic()) * 1000)) <= 0:
            return z3.unknown
        solver.set(timeout=milliseconds, ctrl_c=False)
        return solver.check(*(z3.Bool(f"w{n}", solver.ctx) for n in wanted))

    if (answer := check(deadline, [])) == z3.unknown:
        is_late = deadline - time.monotonic() < 0.01
        raise NotProved("z3 ran out of time" if is_late else f"z3: {solver.reason_unknown()}")
    if answer == z3.unsat or read is None:
        return bool(answer == z3.sat)
    model, wanted = solver.model(), list(range(len(wishes)))
    until = min(deadline, time.monotonic() + _WISH_SECONDS)
    while wanted and (answer := check(until, wanted)) == z3.unsat:
        core = {int(each.decl().name()[1:]) for each in solver.unsat_core()}
        dropped = {max(core)} if len(wishes) - len(wanted) < _WISHES_DROPPED_SINGLY else core
        wanted = [n for n in wanted if n not in dropped]
    return read(Model(z3, solver.model() if wanted and answer == z3.sat else model))
