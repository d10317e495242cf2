"""One tool call, from asking for its permit to the message that the model gets."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, cast

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest

from effectgate import Blocked, Call, Effect, Held, InvalidValue, Misuse, Permit, Verdict
from effectgate_adapters._steps import Step, Steps, ask
from effectgate_adapters.kit.secrets import with_own_secrets
from effectgate_adapters.langgraph import lineage, pausing, registry, results
from effectgate_adapters.langgraph.admitting import Batch
from effectgate_adapters.langgraph.arguments import checked, is_kept
from effectgate_adapters.langgraph.body import Body
from effectgate_adapters.langgraph.releasing import Release
from effectgate_adapters.langgraph.results import Result

Handler = Callable[[ToolCallRequest], Any]
Arguments = Mapping[str, Any]


def execute(
    batch: Batch, position: int, request: ToolCallRequest, handler: Handler
) -> Steps[Result]:
    if request.tool is None:
        for key, call in batch.turn.unanswered[position : position + 1]:
            if (verdict := (yield from registry.refuse_removed(batch.invocation, key))) is not None:
                return results.refusal(call, verdict)
        # ToolNode runs nothing, and tells the model which tools there are.
        return cast(Result, (yield Step(partial(handler, request), partial(handler, request))))
    return (yield from Execution(batch, position, request, request.tool, handler).steps())


class Execution:
    def __init__(
        self,
        batch: Batch,
        position: int,
        request: ToolCallRequest,
        tool: BaseTool,
        handler: Handler,
    ) -> None:
        self._request, self._tool, self._handler = request, tool, handler
        self._batch, self._position = batch, position
        self._invocation, self._turn = batch.invocation, batch.turn
        self._gate, self._run = self._invocation.gate, self._invocation.run
        self._fingerprints: list[str] = []
        if request.tool_call["name"] not in batch.tools:
            raise Misuse(
                f"{tool.name} was added while the agent ran, so its turn was admitted without it."
                " Pass every tool to create_agent, and let middleware narrow the list."
            )
        if self._position >= len(self._turn.unanswered):
            raise Misuse(f"{tool.name} was sent to the tools node, but no model turn asks for it.")
        self._key, self._call = self._turn.unanswered[self._position]

    def steps(self) -> Steps[Result]:
        asked, call = self._request.tool_call, self._call
        try:
            yield from self._batch.admit_if_first()
            if any(asked[part] != call[part] for part in ("name", "id", "args")):
                return (yield from self._give_up("middleware changed it after it was admitted."))
            proposed = checked(self._tool, call["args"])
            verdict = yield from self._submit(proposed)
        except InvalidValue as error:
            return (yield from self._give_up(f"{error}. Correct the arguments and call it again."))
        effect = None
        given, permit = call["args"], verdict.permit
        if permit is not None and permit.edited and is_kept(self._tool, permit.args):
            given = permit.args
            self._fingerprints.append(lineage.fingerprint(permit.tool, given))
        elif verdict.reason == "mismatch" or (permit is not None and permit.edited):
            # Validation may change the edit, or the call has a default that is new each time.
            if permit is not None:
                yield from ask(self._gate.pause, permit)
            effect = yield from self._lookup()
            if effect is None or (readmitted := (yield from self._submit_as(effect))) is None:
                why = "the tool would not get exactly the arguments that were approved."
                return (yield from self._give_up(why))
            given, verdict = with_own_secrets(effect.args, call["args"]), readmitted
        if verdict.permit is None:
            return (yield from self._answer(verdict))
        return (yield from self._perform(verdict.permit, given, effect))

    def _submit_as(self, effect: Effect) -> Steps[Verdict | None]:
        """The gate compares what validation makes of the admitted arguments with themselves."""
        try:
            args = checked(self._tool, with_own_secrets(effect.args, self._call["args"]))
        except InvalidValue:
            return None
        verdict = yield from self._submit(args)
        if verdict.permit is not None and verdict.permit.edited:
            yield from ask(self._gate.pause, verdict.permit)
            return None
        return None if verdict.reason == "mismatch" else verdict

    def _lookup(self) -> Steps[Effect | None]:
        return ask(self._gate.lookup, self._run, self._key)

    def _give_up(self, why: str) -> Steps[Result]:
        yield from self._invocation.withdraw(self._key)
        effect = yield from self._lookup()
        if effect is not None and effect.state == "in_doubt":
            yield from pausing.pause_for_doubt(self._invocation, effect)
        return results.given_up(self._call, effect, why)

    def _submit(self, args: Arguments) -> Steps[Verdict]:
        batch, name = self._batch, self._call["name"]
        self._fingerprints.append(fingerprint := lineage.fingerprint(name, args))
        call = Call(self._key, name, args, seen=self._invocation.seen(batch.place, fingerprint))
        release = Release(self._invocation, batch.place, call, batch.parent, self._turn.group)
        return release.of_member(batch.admit_or_pause, self._let_pass)

    def _let_pass(self, blocker: Effect) -> Steps[bool]:
        """Wait for a call of this turn that comes first. False if `blocker` is no such call."""
        keys = [member.key for member in self._turn.unanswered]
        if blocker.key not in keys:
            return any(member.key == blocker.key for member in self._turn.members)
        # One that now comes later was reordered since it was admitted: waiting could deadlock.
        if (first := keys.index(blocker.key)) < self._position and self._batch.is_agent:
            # Those between as well, or a turn of n calls would take n * n submits.
            barrier, place = self._invocation.barrier, self._batch.place
            is_answered = yield from barrier.wait_for_sends(place, range(first, self._position))
            if not is_answered or barrier.is_paused(place.step):
                barrier.park(place)
        return True

    def _answer(self, verdict: Verdict) -> Steps[Result]:
        pausing.raise_if_fenced(self._invocation, verdict)
        effect = verdict.effect
        if verdict.kind == "refused" or effect is None:
            self._invocation.note_verdict(self._batch.place, verdict)
            return results.refusal(self._call, verdict)
        if verdict.kind == "replayed":
            self._batch.place.restore_counters(self._key)
            if effect.result_json is not None:
                return self._told(results.unpack(verdict.result, self._call), effect, effect.kind)
            message = results.error_message(self._call, verdict.message)
            message.status = "success" if effect.error is None else "error"
            return self._told(message, effect, effect.kind)
        if verdict.hold is not None:
            yield from self._batch.pause([verdict.hold])
        if effect.state == "in_doubt":
            yield from pausing.pause_for_doubt(self._invocation, effect)
        raise Blocked(verdict.message, effect)

    def _perform(self, permit: Permit, given: Arguments, effect: Effect | None) -> Steps[Result]:
        body = Body(self._invocation, permit, self._tool, self._batch)
        call = self._request.tool_call.copy()
        call["args"] = dict(given)
        run = partial(
            self._handler, self._request.override(tool=cast(BaseTool, body), tool_call=call)
        )
        try:
            result = yield Step(run, run)
        except Held as held:  # by a gated function in the tool's body
            yield from self._batch.pause([held.hold])
        except Exception:
            yield from self._stop_if_in_doubt(body)
            raise
        finally:
            yield from body.close()
        yield from self._stop_if_in_doubt(body)
        if permit.edited:
            effect = yield from self._lookup()
        return self._told(result, effect, permit.kind)

    def _stop_if_in_doubt(self, body: Body) -> Steps[None]:
        effect = (yield from self._lookup()) if body.error is not None else None
        if effect is not None and effect.state == "in_doubt":
            yield from pausing.pause_for_doubt(self._invocation, effect)

    def _told(self, result: Result, effect: Effect | None, kind: str) -> Result:
        """The result as the model gets it: with word of an edit, and a receipt."""
        keys = lineage.known_through(self._key, effect)
        if kind == "once":
            for fingerprint in self._fingerprints:
                self._invocation.note_seen(self._batch.place, fingerprint, keys)

        def annotate(message: ToolMessage) -> ToolMessage:
            if effect is not None and effect.edited:
                message = results.with_edit_notice(message, effect)
            if kind != "once":
                return message
            return lineage.with_receipt(message, keys, self._fingerprints)

        return cast(Result, results.change_answer(result, self._call["id"], annotate))
