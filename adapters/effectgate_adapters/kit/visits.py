"""One invocation of an agent: an attempt at a run, fenced however it ends."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Self

from effectgate import (
    Attempt,
    Call,
    Effect,
    Gate,
    InvalidValue,
    NoRun,
    Refused,
    Verdict,
    business_key,
    current_permit,
)
from effectgate_adapters._steps import Once, Steps, ask, both
from effectgate_adapters.kit.bodies import hand_back_unless, running_body
from effectgate_adapters.kit.concealing import Concealer
from effectgate_adapters.kit.keying import Keys, check_function, check_unkeyed
from effectgate_adapters.kit.keys import History, ToolCall
from effectgate_adapters.kit.outcomes import Paused
from effectgate_adapters.kit.schemas import Schema, plain, register
from effectgate_adapters.kit.turns import Turn

_current: ContextVar[Visit | None] = ContextVar("effectgate visit", default=None)


@dataclass(frozen=True, kw_only=True)
class Options:
    """What every adapter takes as keywords."""

    ungated: Collection[str] = ()  # tools that may run without a permit, such as hosted ones
    keys: Keys = field(default_factory=dict)  # business keys
    wait: float = 0  # seconds to wait for a person before pausing
    approver: Gate | None = None  # records answers given in the framework, if `gate` may not
    by: str = "framework"  # the name that such answers are recorded under


def current_visit() -> Visit | None:
    return _current.get()


def enclosing_effect() -> str | None:
    """The key of the effect in whose body this runs."""
    with suppress(NoRun):
        return current_permit().key
    return None


class Visit:
    """For `with` or `async with`, or `close` it yourself. It opens its attempt when first needed.

    Its run is that of an enclosing `gate.run`, else `run`. In a tool's body it shares the attempt
    of the agent outside. `pauses` are the exceptions by which the framework pauses a tool.
    """

    def __init__(
        self,
        gate: Gate,
        run: str | None = None,
        options: Options | None = None,
        *,
        pauses: tuple[type[BaseException], ...] = (),
    ) -> None:
        self.gate, self.options, self.pauses = gate, options or Options(), pauses
        self._outer = gate.current_attempt()
        if (run := self._outer.run if self._outer else run) is None:
            raise NoRun(
                "The agent has no id to name its run by. Invoke it in `with gate.run(id):`."
            )
        self.run: str = run
        self.conceal = Concealer(gate, run)
        self.parent = enclosing_effect() if self._outer else None
        body = running_body.get()
        self.body = body if self.parent and body and body.visit.gate is gate else None
        self.place = self.body.place_agent(self.parent) if self.body else None
        self._is_shared = self.body is not None and self.body.visit.attempt == self._outer
        self._attempts = [self._outer] if self._outer and self._is_shared else []
        self._opening = Once()
        self._turns: dict[str, Turn] = {}
        self._registered: dict[str, Schema] = {}
        self._waiting: list[Effect] | None = None
        self.is_closed = False
        self.pause: Paused | None = None  # the last one that any of its calls met

    @property
    def attempt(self) -> Attempt:
        return self._attempts[0]

    def begin(self) -> Steps[None]:
        if not self._attempts and not self.is_closed:
            yield from self._opening.do(self._open)
        self.check_open("The call")

    def _open(self) -> Steps[None]:
        opened = yield from ask(self.gate.open_attempt, self.run, outer=self._outer)
        self._attempts.append(opened)
        if self.is_closed:
            yield from ask(self.gate.end_attempt, opened, clean=False)

    def check_open(self, tool: str) -> None:
        if self.is_closed:
            raise Refused(f"{tool} was not run: the agent's invocation has ended.", "fenced")
        if self.body is not None:
            self.body.check_wanted(tool)

    def turn(self, calls: Sequence[ToolCall], earlier: History = ()) -> Turn:
        """The same Turn for the same calls. `earlier` are the conversation's turns before it.

        Only calls whose results the model has been given belong there. Leave out ungated tools.
        """
        turn = Turn(self, list(calls), [list(each) for each in earlier])
        return self._turns.setdefault(turn.group, turn)

    def business_key(self, call: ToolCall) -> str | None:
        if (function := self.options.keys.get(call.name)) is None:
            return None
        try:
            return business_key(call.name, function(**call.args))
        except Exception as error:  # a model's arguments can be anything
            raise InvalidValue(f"its key cannot be made: {error}") from None

    def check_key(self, call: ToolCall, has_failed: bool) -> None:
        """Raise what is the developer's mistake. `has_failed`: the call's key could not be made."""
        keys = self.options.keys
        if keys and call.name not in keys:
            check_unkeyed(keys, call.name, self._registered)
        elif has_failed and (function := keys.get(call.name)):
            check_function(function, call.name, call.args, self._registered.get(call.name))

    def left_waiting(self) -> Steps[list[Effect]]:
        """What other invocations have left in the run. The gate is asked once."""
        if self._waiting is None:
            self._waiting = yield from ask(self.gate.waiting, self.run)
        return self._waiting

    def withdraw(self, effects: Sequence[Effect]) -> Steps[None]:
        keys = {each.key for each in effects}
        self._waiting = [each for each in (yield from self.left_waiting()) if each.key not in keys]
        for effect in reversed(effects):  # so that none is let through by the end of an earlier one
            yield from ask(self.gate.withdraw, self.run, effect.key, by=self.options.by)

    def _move_on(self, is_left: Callable[[Effect], bool]) -> Steps[None]:
        """New input has come in place of a resume. Withdraw the paused calls, approved or not."""
        left = [each for each in (yield from self.left_waiting()) if is_left(each)]
        if any(each.state != "ready" for each in left):  # else another agent may be at work on them
            yield from self.withdraw(left)

    move_on, amove_on = both(_move_on)

    def submit(self, call: Call, *, group: str | None = None, parent: str | None) -> Steps[Verdict]:
        self.check_open(call.tool)
        verdict = yield from ask(
            self.gate.submit, self.run, call.key, call.tool, call.args, kind=call.kind,
            business=call.business, seen=call.seen, attempt=self.attempt, group=group,
            parent=parent, wait=self.options.wait, patience=self.gate.patience,
        )  # fmt: skip
        if verdict.permit is not None:
            yield from hand_back_unless(self.check_open, self.gate, verdict.permit)
        return verdict

    def paused(self, pause: Paused) -> Paused:
        self.pause = pause
        if self.body is not None:
            self.body.hold = pause.hold
        return pause

    def _register(self, schemas: Mapping[str, Schema]) -> Steps[None]:
        """Put tools' schemas in the registry. Doing so again costs nothing if they are the same."""
        known = self._registered
        yield from self.conceal.learn()
        if new := {name: schema for name, schema in schemas.items() if known.get(name) != schema}:
            yield from register(self.gate, {name: plain(schema) for name, schema in new.items()})
            known.update(deepcopy(new))

    register, aregister = both(_register)

    def _close(self) -> Steps[None]:
        """Fence it. It never counts as clean: only a model's history shows what it has seen."""
        was_closed, self.is_closed = self.is_closed, True
        for attempt in () if was_closed or self._is_shared else self._attempts:
            yield from ask(self.gate.end_attempt, attempt, clean=False)

    close, aclose = both(_close)

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def _leave(self) -> None:
        with suppress(ValueError):  # a generator may be closed in another context
            _current.reset(self._token)

    def __exit__(self, *_: object) -> None:
        self._leave()
        self.close()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self._leave()
        await self.aclose()
