"""One `tools/call`, from its arrival to its recorded outcome."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import anyio
from jsonschema import Draft202012Validator, validators  # type: ignore[import-untyped]
from mcp import MCPError, types
from referencing import Registry

from effectgate import (
    Attempt,
    Conflict,
    Effect,
    Gate,
    GateError,
    Hold,
    InvalidValue,
    NotFound,
    Permit,
    ResultNotStored,
    Verdict,
    check_arguments,
)
from effectgate_adapters.kit.outcomes import bad_edit, edit_notice, not_run
from effectgate_adapters.mcp import asking
from effectgate_adapters.mcp.attempts import Attempts
from effectgate_adapters.mcp.places import WAITING, Keyed, Numbered
from effectgate_adapters.mcp.upstream import Upstream
from effectgate_adapters.mcp.wire import KEY, RUN, Json, Request, inside, text_block, texts_of, told

logger = logging.getLogger("effectgate.mcp")

FORM_SECONDS = 600
_POLL_SECONDS = 0.05
# What a transport or a gateway says when a reply is lost, and a server when it breaks half way.
_UNKNOWN_OUTCOME = (
    types.CONNECTION_CLOSED,
    types.REQUEST_TIMEOUT,
    types.INTERNAL_ERROR,
    types.INVALID_REQUEST,
    types.PARSE_ERROR,
)


@dataclass(frozen=True, kw_only=True)
class Settings:
    run: str | None = None  # for every call. Without it, each call is a run of its own.
    name: str | None = None  # of the server, in runs' ids. Default: a digest of how it is reached.
    wait: float = 30  # seconds to wait for a person before answering "pending"
    grace: float = 30  # seconds for which a call with a key goes on after its client gave up
    approver: Gate | None = None  # records the answers to forms. Without it, none is shown.


class ToolCall:
    def __init__(
        self,
        gate: Gate,
        settings: Settings,
        server: str,
        attempts: Attempts,
        upstream: Upstream,
        request: Request,
    ) -> None:
        self._gate, self._settings, self._upstream = gate, settings, upstream
        self._attempts, self._request, params = attempts, request, request.params
        tool, args = params.get("name"), params.get("arguments")
        if not isinstance(tool, str) or not isinstance(args, dict | None):
            raise InvalidValue("A call needs a name, and its arguments as an object.")
        self._tool, self._args = tool, args or {}
        check_arguments(self._args)
        key, run = (_meta_text(request, name) for name in (KEY, RUN))
        run = settings.run or run  # a client cannot leave the run that it was put in
        self._place = (
            Keyed(gate, server, run, tool, key)
            if key
            else Numbered(gate, server, run, tool, self._args)
        )
        self.run = self._place.run
        self._attempt: Attempt | None = None
        self._ended: Effect | None = None
        self._is_in_doubt = self._is_abandoned = self._has_asked = self._was_held = False
        self._scope, self._grace = anyio.CancelScope(), 0.0

    async def place(self) -> None:
        """Settles `run`."""
        if isinstance(self._place, Numbered):
            await self._place.conceal()
            self.run = self._place.run

    def abandon(self) -> None:
        """The client has stopped waiting. Only waits are cut short, never a write to the gate."""
        self._is_abandoned = True
        self._scope.deadline = min(self._scope.deadline, anyio.current_time() + self._grace)

    @contextmanager
    def _waiting(self, deadline: float = math.inf, *, grace: float = 0) -> Iterator[None]:
        self._scope, self._grace = anyio.CancelScope(deadline=deadline), grace
        if self._is_abandoned:
            self.abandon()
        with self._scope:
            yield

    async def answer(self) -> Json:
        answered = None
        if hold_id := asking.answered_hold(self._request):
            with suppress(NotFound, Conflict):
                answered = await self._gate.aio.lookup_hold(hold_id)
        self._attempt = await self._attempts.take()
        while True:
            known = await self._place.find(answered)
            verdict = await self._submit(has_waited=known is not None and known.state in WAITING)
            was_first = verdict.kind not in ("running", "replayed", "in_doubt")
            if was_first or known is not None or isinstance(self._place, Keyed):
                break  # otherwise an identical call took the number, and this one is its twin
        if verdict.kind == "held" and known is None and (problem := self._misfit(self._args)):
            await self._gate.aio.withdraw(self.run, self._place.key)
            self._ended = await self._gate.aio.lookup(self.run, self._place.key)
            return told("refused", not_run(self._tool, f"{problem}. Correct the arguments."))

        deadline = anyio.current_time() + self._settings.wait
        while verdict.kind in ("held", "waiting", "running"):
            if verdict.kind == "held" and verdict.hold and self._may_ask():
                if self._request.is_modern and not (answered and answered.id == verdict.hold.id):
                    return asking.input_required(verdict.hold)
                await self._ask(verdict.hold)
            elif anyio.current_time() < deadline:
                with self._waiting(deadline):
                    await self._until_moved(verdict)
            else:
                return _pending(verdict)
            if self._is_abandoned:
                return _pending(verdict)
            verdict = await self._submit(has_waited=True)
        if verdict.permit is not None:
            return await self._perform(verdict.permit)
        if verdict.effect is not None and verdict.effect.key == self._place.key:
            self._ended = verdict.effect
        return _without_permit(verdict)

    async def close(self, *, is_answered: bool) -> None:
        if self._attempt is not None:
            if is_answered and self._ended is not None:
                await self._place.note_told(self._ended)
            is_clean = is_answered and not self._is_in_doubt
            await self._attempts.end(self._attempt, is_clean=is_clean)

    async def _submit(self, *, has_waited: bool) -> Verdict:
        """A server need not announce a new schema, so it is asked before an approval is used."""
        upstream, place, tool = self._upstream, self._place, self._tool
        self._was_held |= has_waited
        if has_waited or not upstream.knows(tool):
            with self._waiting():
                await upstream.list_tools(self._request)
            if self._is_abandoned:
                raise MCPError(types.REQUEST_TIMEOUT, not_run(tool, "the client gave up."))
        if (schema := upstream.schemas.get(tool)) is None:
            raise InvalidValue(not_run(tool, "the server lists no such tool."))
        if has_waited or upstream.registered.get(tool) != schema:
            await self._gate.aio.tools.register({tool: schema})
            upstream.registered[tool] = schema
        submit = partial(
            self._gate.aio.submit, place.run, place.key, tool, self._args,
            business=isinstance(place, Keyed), seen=place.seen,
        )  # fmt: skip
        verdict = await submit(attempt=self._attempt)
        if verdict.reason == "fenced":  # the lease lapsed, as it does when a laptop sleeps
            self._attempt = await self._attempts.open()
            verdict = await submit(attempt=self._attempt)
        return verdict

    def _misfit(self, args: Json) -> str | None:
        """Bad arguments are not worth a person's time. Otherwise they are the server's to judge."""
        schema = self._upstream.schemas.get(self._tool, {})
        with suppress(Exception):  # a broken schema says nothing of the arguments
            validator = validators.validator_for(schema, Draft202012Validator)
            # With an empty registry, no `$ref` is fetched.
            for error in validator(schema, registry=Registry()).iter_errors(args):
                return f"{error.json_path}: {error.message}"
        return None

    def _may_ask(self) -> bool:
        return bool(self._settings.approver) and self._request.can_show_form and not self._has_asked

    async def _ask(self, hold: Hold) -> None:
        request, self._has_asked = self._request, True
        answer = inside(request.params, "inputResponses", hold.id)
        if not request.is_modern and request.ask is not None:
            with self._waiting():
                async with anyio.create_task_group() as race:

                    async def decided_elsewhere() -> None:
                        with suppress(GateError):  # the next submit reports it
                            await self._gate.aio.wait(hold.id, FORM_SECONDS)
                        race.cancel_scope.cancel()

                    race.start_soon(decided_elsewhere)
                    with suppress(MCPError):  # the hold stays, for the command line
                        answer = await request.ask("elicitation/create", asking.form(hold))
                    race.cancel_scope.cancel()
        assert self._settings.approver is not None
        await asking.record(self._settings.approver, hold, answer)

    async def _until_moved(self, verdict: Verdict) -> None:
        if verdict.hold is not None:
            await self._gate.aio.wait(verdict.hold.id, self._settings.wait)
            return
        await anyio.sleep(_POLL_SECONDS)
        while (was := verdict.effect) is not None:
            now = await self._gate.aio.lookup(was.run, was.key)
            if now is None or now.state != was.state:
                return
            await anyio.sleep(_POLL_SECONDS)

    def _released(self, permit: Permit) -> Request:
        """Only known fields go on: a lax server might read `Name` in place of `name`."""
        given, meta = self._request.params, self._request.meta
        is_retry = asking.answered_hold(self._request) is not None
        kept = ("task",) if is_retry else ("task", "inputResponses", "requestState")
        params = {name: given[name] for name in kept if name in given}
        if permit.kind != "read":
            meta[KEY] = meta.get(KEY) or permit.idempotency_key
        args = permit.args if permit.edited else self._args
        return self._request._replace(
            params=params | {"name": permit.tool, "arguments": args, "_meta": meta}
        )

    async def _perform(self, permit: Permit) -> Json:
        gate, result = self._gate.aio, None
        if self._is_abandoned:
            await gate.pause(permit)
            return told("refused", not_run(self._tool, "the client gave up."))
        if permit.edited and (problem := self._misfit(permit.args)):
            why = bad_edit(permit.args_json, problem)
            await gate.pause(permit)
            await gate.withdraw(permit.run, permit.key)  # or every repeat would meet this edit
            self._ended = await gate.lookup(permit.run, permit.key)
            return told("refused", not_run(self._tool, why))
        # A server sends no reply once cancelled, and a client with a key will come back for it.
        grace = self._settings.grace if isinstance(self._place, Keyed) else 0
        try:
            with self._waiting(grace=grace):
                result = await self._upstream.send(self._released(permit))
            if result is None:
                raise MCPError(types.REQUEST_TIMEOUT, "The client cancelled the call.")
        except Exception as error:
            await self._settle(permit, error)
            raise
        await self._settle(permit, result)
        is_final = result.get("resultType") != "input_required"
        return _with_notice(result, permit) if is_final else result

    async def _settle(self, permit: Permit, outcome: Json | Exception) -> None:
        gate = self._gate.aio
        try:
            match outcome:
                case {"resultType": "input_required"}:
                    await gate.pause(permit)
                case MCPError(code=types.URL_ELICITATION_REQUIRED | types.HEADER_MISMATCH):
                    await gate.pause(permit)
                case MCPError() if outcome.code not in _UNKNOWN_OUTCOME:
                    await gate.fail(permit, outcome.message or "The server gave an error.")
                case Exception():
                    self._is_in_doubt = True
                    await gate.fail(permit, ConnectionError(str(outcome)))
                case {"isError": True}:
                    await gate.fail(permit, texts_of(outcome) or "The tool gave an error.")
                case _:
                    with suppress(ResultNotStored):  # this client has it, and a replay says so
                        await gate.finish(permit, outcome)
            if self._was_held and not self._is_in_doubt:
                self._ended = await gate.lookup(permit.run, permit.key)
        except GateError as error:
            # It has run. An error in place of its result would invite a repeat.
            self._is_in_doubt = True
            logger.error("%r ran, but its outcome was not recorded: %s", self._tool, error)


def _meta_text(request: Request, name: str) -> str | None:
    value = request.meta.get(name)
    if value is None or (isinstance(value, str) and value):
        return value
    raise InvalidValue(f"{name} in _meta must be a string that is not empty.")


def _pending(verdict: Verdict) -> Json:
    advice = "Repeat this call later, with the same arguments, to pick up the outcome."
    hold_id = verdict.hold.id if verdict.hold else None
    return told("pending", f"Pending. {verdict.message} {advice}", hold_id)


def _with_notice(result: Json, ran: Permit | Effect) -> Json:
    if not ran.edited:
        return result
    notice = text_block(edit_notice(ran.tool, ran.args_json))
    return result | {"content": [notice, *result.get("content", ())]}


def _without_permit(verdict: Verdict) -> Json:
    effect = verdict.effect
    if verdict.kind != "replayed" or effect is None:
        return told(verdict.kind, verdict.message)
    if effect.error is not None:
        return _with_notice(told("failed", effect.error), effect)
    result: Any = None if effect.result_json is None else effect.result
    if not inside(result).keys() & {"content", "task", "resultType"}:
        # It was too large to keep, or a person resolved a doubt.
        known = "" if result is None else f" Its result: {result!r}"
        result = told("done", f"{effect.tool} was already performed. Do not repeat it.{known}")
    return _with_notice(result, effect)
