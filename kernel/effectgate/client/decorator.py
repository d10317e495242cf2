"""`@gate.effect`: a function whose every call passes the gate."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Any, Self, cast

from effectgate.client import checks, reporting
from effectgate.client.context import current, rest, scope_of, work_around
from effectgate.client.deciding import ask
from effectgate.client.hosting import Host
from effectgate.client.ordering import Turn, wait_for_earlier
from effectgate.client.outcomes import outcome_of
from effectgate.client.scope import Scope, leave
from effectgate.client.session import Session, Steps
from effectgate.client.submitting import is_waiting, wait_out
from effectgate.core import commands as c
from effectgate.core.table import Kind, Outcome
from effectgate.engine import service
from effectgate.engine.requests import Notice, Submission
from effectgate.errors import (
    Blocked,
    Failed,
    Forbidden,
    Held,
    InDoubt,
    InvalidValue,
    Misuse,
    NoRun,
    Refused,
    Repeated,
    ResultNotStored,
    Stale,
    Unavailable,
)
from effectgate.journal.records import call_digest
from effectgate.values import Signature, check_id, decode, encode_args
from effectgate.views import Call, Effect, KindName, Permit, Verdict

KeyFunction = Callable[..., object]


def raise_unless_done(verdict: Verdict) -> Effect:
    """For a verdict with no permit: the effect whose success it replays."""
    effect, message = verdict.effect, verdict.message
    if verdict.reason == "stale" and effect is not None:
        raise Stale(message, change=effect.change)
    if verdict.kind == "refused" or effect is None:
        raise Refused(message, str(verdict.reason))
    if verdict.kind == "in_doubt":
        raise InDoubt(message, effect)
    if is_waiting(verdict):
        raise Blocked(message, effect) if verdict.hold is None else Held(message, verdict.hold)
    if effect.error is not None:
        raise Failed(message, effect)
    return effect


def business_key(tool: str, value: object) -> str:
    """The key that `key=` makes of a value, for `submit(..., business=True)`."""
    if value is None or value == "":
        raise InvalidValue(f"key= of {tool} gave {value!r}, which names nothing.")
    # As JSON, so that a UUID and its text, or 7 and "7", are one key.
    text = encode_args({"key": value}).decode().removeprefix('{"key":').removesuffix("}")
    name = f"{tool}:{text[1:-1] if text.startswith(chr(34)) else text}"
    check_id("key", name)
    return name


class Tool:
    """What is known of a gated function before any call."""

    def __init__(
        self,
        session: Session,
        function: Callable[..., Any],
        name: str | None,
        key: KeyFunction | None,
        kind: KindName | None,
        ignore: Iterable[str],
    ) -> None:
        if not callable(function):
            raise Misuse("@gate.effect takes its options by name, as in @gate.effect(name=...).")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise Misuse("A generator cannot be an effect: its body runs after it has returned.")
        if key is not None and not callable(key):
            raise Misuse("key= is a function of the arguments: key=lambda order_id, **_: order_id")
        self.name: str = getattr(function, "__name__", "") if name is None else name
        check_id("the tool's name (name=)", self.name)
        definition = f"{function.__module__}.{getattr(function, '__qualname__', self.name)}"
        earlier = session.tools.setdefault(self.name, definition)
        if name is None and (earlier != definition or self.name == "<lambda>"):
            raise Misuse(
                f"{definition} needs a name= of its own. As {self.name!r} it would share approvals"
                f" and results with {'any other lambda' if earlier == definition else earlier}."
            )
        self.session, self.key, self.kind = session, key, checks.kind(kind)
        self.kind_name = kind
        self.signature = Signature(function, ignore)
        parameters = inspect.signature(function).parameters.values()
        self._keywords = next((p.name for p in parameters if p.kind is p.VAR_KEYWORD), None)

    def business_key(self, key: KeyFunction, bound: dict[str, Any]) -> str:
        named = {name: value for name, value in bound.items() if name != self._keywords}
        value = key(**named, **(bound[self._keywords] if self._keywords else {}))
        return business_key(self.name, value)


class GatedCall:
    """One call, from its key to its recorded outcome. The wrappers only add `await`."""

    def __init__(self, tool: Tool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        scope = scope_of(tool.session)
        if scope is None:
            raise NoRun(
                f"{tool.name} was called outside any run. Call it inside `with gate.run(id):`, or,"
                " in a thread of your own, inside `with run.step(name):`."
                " In a LangGraph node, invoke the graph that guard(graph, gate) returns."
            )
        self.args, self.kwargs = args, kwargs
        self.result: Any = None
        self._tool, self._session = tool, tool.session
        self._scope: Scope = scope
        self._bound = tool.signature.bind(args, kwargs)
        self._encoded = tool.signature.encode(self._bound)
        self._made, self.host, self.body = scope.made, scope.host, scope.permit
        if tool.key is None:
            digest = sha256(scope.path + call_digest(tool.name, self._encoded)).hexdigest()
            self._key = f"{tool.name[:100]}#{digest[:32]}"
            if self.host is not None:
                self._key, self._made = self.host.place(self._key, self.body)
        else:
            self._key = tool.business_key(tool.key, self._bound)
        self._unused: Permit | None = None
        self._succeeded = False
        self._around = work_around(tool.session)

    def __enter__(self) -> Self:
        self._scope.in_progress.add(self)
        if self._around:
            turn = self._turn = Turn(self._scope.attempt.run, self._key)
            self._earlier = [t for w in self._around for t in w.begin_call(self._tool.name, turn)]
        self._token = object()
        made = self._made
        self._is_first = (
            bool(self._tool.key) or made.setdefault(self._key, self._token) is self._token
        )
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self._unused is not None:
            self._session.owe(reporting.notice(self._unused, Outcome.PAUSED))
        if self._is_first and not self._succeeded:
            self._made.pop(self._key, None)
        self._scope.in_progress.discard(self)
        for work in self._around:
            work.end_call(self._turn, error)
        if self._succeeded and isinstance(error, Forbidden):
            raise Forbidden(
                f"{self._tool.name} has run, so do not repeat it. Its result was not recorded, and"
                f" a person will have to resolve it. {error}"
            ) from error
        if self._succeeded and isinstance(error, Unavailable):
            raise type(error)(
                f"{self._tool.name} has run, so do not repeat it. Its result will be recorded when"
                f" the journal can be written, if this Gate is still open. {error}"
            ) from error

    def proposal(self) -> Steps[Call]:
        """The call, for a host to submit."""
        tool = self._tool
        if not self._is_first:
            yield from self._refuse_repeat()
        key = yield from self._concealed_key()
        return Call(key, tool.name, decode(self._encoded), tool.kind_name, bool(tool.key))

    def _concealed_key(self) -> Steps[str]:
        """A default key is a hash of the arguments, which the gate keys if they hold a secret."""
        if self._tool.key is not None:
            return self._key
        run, tools = self._scope.attempt.run, [self._tool.name]
        return (yield from ask(service.conceal, run, tools, [self._key]))[0]

    @contextmanager
    def under(self, host: Host) -> Iterator[None]:
        """Run on the permit that the host holds. Nothing can replay it, so a retry is a repeat."""
        if self.body is None or self.body.tool != self._tool.name:
            raise Misuse(f"{self._tool.name} was not run: its host gave no verdict for it.")
        self._is_first, has_ended = False, True
        try:
            yield
        except BaseException as error:
            has_ended = not host.is_pause(error)
            raise
        finally:
            if has_ended and self.body is not None:
                host.after_body(self.body)

    def admit(self, verdict: Verdict | None) -> Steps[bool]:
        """True if the body is to run. False if `result` is a replay. Raises otherwise.

        `verdict` is the one that the host got, if there is a host.
        """
        if verdict is None:
            tool, scope, session = self._tool, self._scope, self._session
            if not self._is_first:
                yield from self._refuse_repeat()
            request = Submission(
                scope.attempt.run, self._key, tool.name, self._encoded, scope.attempt.id,
                next(session.tickets), tool.kind, True, tool.key is not None, None,
                scope.permit.key if scope.permit else None, (),
            )  # fmt: skip
            if self._around:
                request.key = self._turn.key = yield from self._concealed_key()
                rest(request, self._around)
                if self._earlier:
                    yield from wait_for_earlier(session, request, self._earlier, scope.wait)
                for work in self._around:
                    yield from work.before_submit(request)
            verdict = cast(Verdict, (yield [request])[0])
            if self._around:
                self._turn.is_asking = False
            elif (
                verdict.reason == "secret"
                and (key := (yield from self._concealed_key())) != self._key
            ):
                request.key = key
                verdict = cast(Verdict, (yield [request])[0])
            if is_waiting(verdict):
                patience = session.patience_seconds
                verdict = yield from wait_out(session, request, verdict, scope.wait, patience)
        if verdict.permit is None:
            self._replay(verdict)
            return False
        self._permit = self._unused = verdict.permit
        try:
            self._use_approved_arguments()
        except Exception as error:
            notices = [reporting.notice(self._permit, Outcome.PAUSED)]
            if self._permit.edited and not isinstance(error, Refused):
                notices.append(Notice(c.Withdraw(self._permit.run, self._permit.key)))
            self._unused = None
            yield [*notices]
            raise
        return True

    def _refuse_repeat(self) -> Steps[None]:
        tool = self._tool
        if (yield from ask(service.kind_of, tool.name, self._encoded, tool.kind)) is Kind.ONCE:
            raise Repeated(
                f"{tool.name} was already called with these arguments in this step, and was not"
                " run again. For a deliberate repeat, put each call in `with run.step(name):`."
                " For a retry, give @gate.effect a key=, and the repeat gets the first result."
            )

    def _use_approved_arguments(self) -> None:
        signature = self._tool.signature
        # Another thread or task may have changed a list or a model while this one waited.
        if signature.encode(self._bound) != self._encoded:
            message = f"{self._tool.name} was not run: its arguments changed after it was proposed."
            raise Refused(message, "mismatch")
        if not self._permit.edited:
            return
        self.args, self.kwargs = signature.edited(self._bound, self._permit.args_json)
        tool, edited = self._tool, signature.bind(self.args, self.kwargs)
        # It would run under the old key, and leave the new one free to run again.
        if tool.key is not None and tool.business_key(tool.key, edited) != self._key:
            raise InvalidValue(
                f"{tool.name} was not run: the approver's edit changes its business key."
                " Make the call with the edited arguments instead."
            )

    def _replay(self, verdict: Verdict) -> None:
        effect, message = raise_unless_done(verdict), verdict.message
        self._succeeded = True
        if effect.result_json is None:
            raise ResultNotStored(message)
        self.result = self._tool.signature.decode_result(effect.result_json)

    def start_body(self) -> None:
        self._earlier_error = sys.exception()
        self._body_scope = self._scope.in_body_of(self._permit)
        current.set(self._body_scope)
        self._unused = None

    def _end_body(self) -> bool:
        """False in a child that the body forked: the outcome is its parent's to report."""
        leave(self._body_scope)
        return self._scope.attempt.client == self._session.client

    def returned(self, result: Any) -> Steps[None]:
        if inspect.iscoroutine(result):
            result.close()
            error = Misuse(f"{self._tool.name} returns a coroutine. Gate the `async def` itself.")
            yield from self.raised(error)
            raise error
        self.result, self._succeeded = result, True
        if self._end_body():
            if self.host is not None:
                self.host.after_body(self._permit)
            encode = self._tool.signature.encode_result
            yield from reporting.record_result(self._session, self._permit, result, encode)

    def raised(self, error: BaseException) -> Steps[None]:
        if not self._end_body():
            return
        if isinstance(error, GeneratorExit):  # a coroutine that is being closed cannot await
            self._session.owe(reporting.notice(self._permit, *outcome_of(error)))
        elif self.host is not None and self.host.is_pause(error):
            yield from reporting.pause(self._session, self._permit)
        else:
            if self.host is not None:
                self.host.after_body(self._permit)
            yield from reporting.record_error(
                self._session, self._permit, error, self._earlier_error
            )


def gated(tool: Tool, function: Callable[..., Any]) -> Callable[..., Any]:
    session = tool.session

    def call_sync(*args: Any, **kwargs: Any) -> Any:
        with GatedCall(tool, args, kwargs) as call:
            verdict = None
            if call.host is not None:
                verdict = call.host.submit(session.drive(call.proposal()), call.body)
                if verdict is None:
                    with call.under(call.host):
                        return function(*args, **kwargs)
            if session.drive(call.admit(verdict)):
                try:
                    call.start_body()
                    result = function(*call.args, **call.kwargs)
                except BaseException as error:
                    session.drive(call.raised(error))
                    raise
                session.drive(call.returned(result))
            return call.result

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        with GatedCall(tool, args, kwargs) as call:
            verdict = None
            if call.host is not None:
                proposal = await session.drive_async(call.proposal())
                verdict = await call.host.asubmit(proposal, call.body)
                if verdict is None:
                    with call.under(call.host):
                        return await function(*args, **kwargs)
            if await session.drive_async(call.admit(verdict)):
                try:
                    call.start_body()
                    result = await function(*call.args, **call.kwargs)
                except BaseException as error:
                    await session.drive_async(call.raised(error))
                    raise
                await session.drive_async(call.returned(result))
            return call.result

    is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
    return functools.wraps(function)(call_async if is_async else call_sync)
