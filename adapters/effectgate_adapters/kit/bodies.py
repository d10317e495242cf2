"""A tool's body under a permit."""

from __future__ import annotations

import asyncio
import threading
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any

from effectgate import Call, Gate, Held, Hold, Misuse, Permit, Refused, ResultNotStored, Verdict
from effectgate_adapters._steps import Step, Steps, ask, drive, drive_async
from effectgate_adapters.kit.keys import agent_place, inside
from effectgate_adapters.kit.outcomes import Done, Paused, edit_notice
from effectgate_adapters.kit.variables import setting

if TYPE_CHECKING:
    from effectgate_adapters.kit.visits import Visit

running_body: ContextVar[Body | None] = ContextVar("effectgate body", default=None)
_late: set[asyncio.Task[Any]] = set()  # the loop itself keeps no task alive


def _as_it_is(result: Any) -> Any:
    return result


def hand_back_unless(check: Callable[[str], None], gate: Gate, permit: Permit) -> Steps[None]:
    """Whoever asked for a permit may have been cancelled while it was on its way."""
    try:
        check(permit.tool)
    except Refused:
        yield from ask(gate.pause, permit)
        raise


class Body:
    """Run the tool with `args` and no others. It is also the host of the gated functions inside.

    A framework that turns a tool's exception into a result would have it recorded as a success.
    The wiring then sets `error` before the tool's function returns.
    """

    def __init__(self, visit: Visit, permit: Permit) -> None:
        self.visit, self.permit = visit, permit
        self.args, self.is_edited = permit.args, permit.edited
        self.error: BaseException | None = None
        self.hold: Hold | None = None  # set by whatever inside it had to pause
        self._path, self._agents = inside(visit.place, permit.key), Counter[str | None]()
        self._is_abandoned = self._has_acted = False
        self._start = threading.Lock()
        self._own_function = threading.Lock()
        self._made: dict[str | None, dict[str, object]] = {}

    def abandon(self) -> None:
        """Its caller has stopped waiting, so nothing more is released to what still runs of it."""
        self._is_abandoned = True

    def check_wanted(self, tool: str) -> None:
        if self._is_abandoned:
            raise Refused(
                f"{tool} was not run: the call that it is part of was cancelled.", "fenced"
            )
        if self.visit.body is not None:
            self.visit.body.check_wanted(tool)

    def place_agent(self, parent: str | None) -> str:
        """Name the next agent that starts in it, the same way each time that it is run."""
        self._agents[parent] += 1
        return agent_place(self._path, parent, self._agents[parent])

    def run(
        self, function: Callable[[Body], Any], pack: Callable[[Any], Any] = _as_it_is
    ) -> Done | Paused:
        """`pack` makes the result storable. What the function raises is recorded, and raised."""
        return drive(self._perform(function, pack))

    async def arun(
        self,
        function: Callable[[Body], Awaitable[Any]],
        pack: Callable[[Any], Any] = _as_it_is,
        *,
        in_thread: bool = False,
    ) -> Done | Paused:
        """`in_thread`: it awaits a thread, which nothing stops. Its late result is recorded."""
        if not in_thread:
            return await drive_async(self._perform(function, pack))
        task = asyncio.create_task(drive_async(self._perform(function, pack)))
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            self.abandon()
            _late.add(task)
            task.add_done_callback(_forget)
            raise

    @contextmanager
    def _inside(self) -> Iterator[None]:
        try:
            with (
                setting(running_body, self),
                self.visit.gate.within(self.visit.attempt, self.permit, host=self),
            ):
                yield
        finally:
            self.abandon()

    def _perform(
        self, function: Callable[[Body], Any], pack: Callable[[Any], Any]
    ) -> Steps[Done | Paused]:
        gate, permit, result, raised = self.visit.gate, self.permit, None, None
        if not self._start.acquire(blocking=False):
            raise Misuse(f"{permit.tool} has used its permit. Ask its member again instead.")
        yield from hand_back_unless(self.check_wanted, gate, permit)
        try:
            with self._inside():
                result = yield Step(partial(function, self), partial(function, self))
        except GeneratorExit:
            raise
        except BaseException as error:
            raised = error
        failure = self.error or raised
        if failure is not None and self.is_pause(failure):
            hold = failure.hold if isinstance(failure, Held) else self.hold
            if self._has_acted:
                yield from self._refuse_to_pause(hold)
            yield from ask(gate.pause, permit)
            if hold is None:
                raise failure  # the framework's own pause
            return self.visit.paused(Paused(hold, False, f"{permit.tool} waits for {hold.id}."))
        yield from record(gate, permit, failure, partial(pack, result))
        if raised is not None:
            raise raised
        return Done(
            result, False, edit_notice(permit.tool, permit.args_json) if permit.edited else ""
        )

    def _refuse_to_pause(self, hold: Hold | None) -> Steps[None]:
        gate, tool = self.visit.gate, self.permit.tool
        error = Misuse(
            f"{tool} paused after its @gate.effect function of the same name had run, and resuming"
            " would run that again. Give the function a name= of its own."
        )
        yield from ask(gate.fail, self.permit, str(error))
        if hold is not None and hold.key.startswith(self._path):
            yield from ask(gate.withdraw, hold.run, hold.key)
        raise error

    def place(self, key: str, body: Permit | None) -> tuple[str, dict[str, object]]:
        return self._path + key, self._made.setdefault(body.key if body else None, {})

    def _is_own(self, call: Call, body: Permit | None) -> bool:
        """Whether the tool itself is a gated function, which is now asking for what it has."""
        permit = self.permit
        return (
            (body, call.tool) == (permit, permit.tool)
            and permit.args.items() <= call.args.items()  # the function adds its defaults
            and (not call.business or call.key == permit.key)
            and (permit.kind == "once" or call.kind in (None, permit.kind))
            and self._own_function.acquire(blocking=False)
        )

    def _submit(self, call: Call, body: Permit | None) -> Steps[Verdict | None]:
        self.check_wanted(call.tool)
        if self._is_own(call, body):
            self.visit.check_open(call.tool)
            return None
        verdict = yield from self.visit.submit(call, parent=body.key if body else None)
        if verdict.kind in ("held", "waiting"):
            self.hold = verdict.hold or self.hold
        if verdict.permit is not None:
            yield from hand_back_unless(self.check_wanted, self.visit.gate, verdict.permit)
        return verdict

    def submit(self, call: Call, body: Permit | None) -> Verdict | None:
        return drive(self._submit(call, body))

    async def asubmit(self, call: Call, body: Permit | None) -> Verdict | None:
        return await drive_async(self._submit(call, body))

    def after_body(self, permit: Permit) -> None:
        self._has_acted |= permit == self.permit

    def is_pause(self, error: BaseException) -> bool:
        """Also a hold that a framework has wrapped in an error of its own."""
        if isinstance(error, BaseExceptionGroup):
            return all(map(self.is_pause, error.exceptions))
        return isinstance(error, (Held, *self.visit.pauses)) or isinstance(error.__cause__, Held)


def record(
    gate: Gate, permit: Permit, error: BaseException | None, pack: Callable[[], object]
) -> Steps[None]:
    """Settle the permit of a body that has ended. `pack` gives its result, ready to be stored."""
    if error is not None:
        yield from ask(gate.fail, permit, error)
        return
    try:
        stored = None if permit.kind == "read" else pack()
    except Exception:
        stored = object()  # the gate marks the effect done, and says that it has no result
    with suppress(ResultNotStored):  # this caller has the result, and a replay says so
        yield from ask(gate.finish, permit, stored)


def _forget(task: asyncio.Task[Any]) -> None:
    _late.discard(task)
    if not task.cancelled():
        task.exception()  # it is in the journal, and nobody is left to raise it to
