"""One tool call, from asking for its permit to the message that the model gets."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, cast

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest

from effectgate import Blocked, Effect, Held, InvalidValue, Misuse, Permit, Verdict
from effectgate_adapters._steps import Step, Steps, ask
from effectgate_adapters.langgraph import lineage, pausing, results
from effectgate_adapters.langgraph.admitting import admit
from effectgate_adapters.langgraph.arguments import checked
from effectgate_adapters.langgraph.body import Body
from effectgate_adapters.langgraph.invocation import invocation_of
from effectgate_adapters.langgraph.results import Result
from effectgate_adapters.langgraph.turns import latest_turn

Handler = Callable[[ToolCallRequest], Any]
Arguments = Mapping[str, Any]


def execute(request: ToolCallRequest, handler: Handler) -> Steps[Result]:
    if request.tool is None:  # ToolNode runs nothing, and tells the model which tools there are
        return cast(Result, (yield Step(partial(handler, request), partial(handler, request))))
    return (yield from Execution(request, request.tool, handler).steps())


class Execution:
    def __init__(self, request: ToolCallRequest, tool: BaseTool, handler: Handler) -> None:
        self._request, self._tool, self._handler = request, tool, handler
        self._config = request.runtime.config
        self._invocation = invocation_of(self._config)
        self._gate, self._run = self._invocation.gate, self._invocation.run
        self._turn = latest_turn(request.state["messages"])
        self._position = self._invocation.tasks.position(self._config)
        self._fingerprints: list[str] = []
        if request.tool_call["name"] not in self._invocation.tools:
            raise Misuse(
                f"{tool.name} was added while the agent ran, so its turn was admitted without it."
                " Pass every tool to create_agent, and let middleware narrow the list."
            )
        if self._position >= len(self._turn.unanswered):
            raise Misuse(f"{tool.name} was sent to the tools node, but no model turn asks for it.")
        self._key, self._call = self._turn.unanswered[self._position]

    def steps(self) -> Steps[Result]:
        asked, call = self._request.tool_call, self._call
        if (asked["name"], asked["id"], asked["args"]) != (call["name"], call["id"], call["args"]):
            return (yield from self._give_up("middleware changed it after it was admitted."))
        try:
            # The graph may have been steered past after_model, or the turn changed since.
            if self._turn.group not in self._invocation.admitted:
                yield from admit(self._invocation, self._request.state, self._turn)
            proposed = checked(self._tool, call["args"])
        except InvalidValue as error:
            return (yield from self._give_up(f"{error}. Correct the arguments and call it again."))
        self._fingerprints.append(lineage.fingerprint(call["name"], proposed))
        effect = yield from self._lookup()
        for given, args in self._spellings(proposed, effect):
            # The gate compares what validation makes of them with what it admitted.
            verdict = yield from self._submit(args)
            if verdict.permit is not None and verdict.permit.edited:
                yield from ask(self._gate.pause, verdict.permit)
            elif verdict.reason != "mismatch":
                self._fingerprints.append(lineage.fingerprint(call["name"], args))
                if verdict.permit is None:
                    return (yield from self._answer(verdict))
                return (yield from self._perform(verdict.permit, given, effect))
        why = "the tool would not get exactly the arguments that were approved."
        return (yield from self._give_up(why))

    def _spellings(
        self, proposed: Arguments, effect: Effect | None
    ) -> Iterator[tuple[Arguments, Arguments]]:
        """Inputs that may give the tool the admitted arguments, each with what it does give."""
        if effect is None or not effect.edited:
            yield self._call["args"], proposed
        if effect is not None:  # edited, or with a default that is new each time
            with suppress(InvalidValue):
                yield effect.args, checked(self._tool, effect.args)

    def _lookup(self) -> Steps[Effect | None]:
        return ask(self._gate.lookup, self._run, self._key)

    def _give_up(self, why: str) -> Steps[Result]:
        yield from self._invocation.withdraw(self._key)
        effect = yield from self._lookup()
        if effect is not None and effect.state == "in_doubt":
            yield from pausing.pause_for_doubt(self._invocation, effect)
        return results.given_up(self._call, effect, why)

    def _submit(self, args: Arguments) -> Steps[Verdict]:
        state, name = self._request.state, self._call["name"]
        seen = lineage.seen_keys(state, lineage.newly_seen(state), name, args)

        def submit(patience: float = 0) -> Steps[Verdict]:
            return ask(
                self._gate.submit, self._run, self._key, name, args, seen=seen, patience=patience,
                attempt=self._invocation.attempt, group=self._turn.group,
            )  # fmt: skip

        verdict = yield from submit()
        while verdict.reason == "order" and verdict.blocker is not None:
            if not (yield from self._let_pass(verdict.blocker)):
                break
            before, verdict = verdict.blocker, (yield from submit())
            if verdict.blocker is not None and verdict.blocker.key == before.key:
                break
        if verdict.kind in ("waiting", "running") and verdict.hold is None:
            verdict = yield from submit(patience=self._gate.patience)  # for another worker
        return verdict

    def _let_pass(self, blocker: Effect) -> Steps[bool]:
        """Wait for the task of a call that comes first. False if it never started."""
        tasks, keys = self._invocation.tasks, [member.key for member in self._turn.unanswered]
        if blocker.key in keys:
            first = keys.index(blocker.key)
            if first > self._position:  # reordered since it was admitted: waiting could deadlock
                yield from self._invocation.withdraw(blocker.key)
                return True
            # Those between as well, or a turn of n calls would take n * n submits.
            for position in range(first, self._position):
                ending = tasks.ending(self._config, position)
                if position == first or ending.running():
                    yield from tasks.wait_for(self._config, position, self._gate.patience)
            if not (ending := tasks.ending(self._config, first)).done():
                return False
            if not ending.result():
                pausing.park()
        # If other middleware answered or removed it, nobody is going to submit it.
        yield from self._invocation.withdraw(blocker.key)
        return True

    def _answer(self, verdict: Verdict) -> Steps[Result]:
        pausing.raise_if_fenced(verdict)
        effect = verdict.effect
        if verdict.kind == "refused" or effect is None:
            return results.error_message(self._call, verdict.message)
        if verdict.kind == "replayed":
            if effect.result_json is not None:
                return self._told(results.unpack(verdict.result, self._call), effect)
            message = results.error_message(self._call, verdict.message)
            message.status = "success" if effect.error is None else "error"
            return self._told(message, effect)
        if verdict.hold is not None:
            yield from pausing.pause_for_holds(self._invocation, [verdict.hold])
        if effect.state == "in_doubt":
            yield from pausing.pause_for_doubt(self._invocation, effect)
        raise Blocked(verdict.message, effect)

    def _perform(self, permit: Permit, given: Arguments, effect: Effect | None) -> Steps[Result]:
        body = Body(self._invocation, permit, self._tool)
        call = self._request.tool_call.copy()
        call["args"] = dict(given)
        run = partial(
            self._handler, self._request.override(tool=cast(BaseTool, body), tool_call=call)
        )
        try:
            result = yield Step(run, run)
        except Held as held:  # by a gated function in the tool's body
            yield from pausing.pause_for_holds(self._invocation, [held.hold])
        except Exception:
            yield from self._stop_if_in_doubt(body)
            raise
        finally:
            yield from body.close()
        yield from self._stop_if_in_doubt(body)
        return self._told(result, effect or (yield from self._lookup()))

    def _stop_if_in_doubt(self, body: Body) -> Steps[None]:
        effect = (yield from self._lookup()) if body.error is not None else None
        if effect is not None and effect.state == "in_doubt":
            yield from pausing.pause_for_doubt(self._invocation, effect)

    def _told(self, result: Result, effect: Effect | None) -> Result:
        """The result as the model gets it: with word of an edit, and a receipt."""

        def annotate(message: ToolMessage) -> ToolMessage:
            if effect is not None and effect.edited:
                message = results.with_edit_notice(message, effect)
            if effect is None or effect.kind != "once":
                return message
            keys, hold = [self._key], effect.hold
            if hold and hold.state == "reused" and hold.twin_of and hold.twin_of[0] == self._run:
                keys.append(hold.twin_of[1])
            return lineage.with_receipt(message, keys, self._fingerprints)

        return cast(Result, results.change_answer(result, self._call["id"], annotate))
