"""What outlasts an invocation: the turns so far, and what a person is being asked.

The framework resumes only the calls whose approval requests are answered, and tells no middleware
of a rejection. So every paused call makes a request, the caller is shown one for each hold, and
on the way back its answers go to the gate while the framework is told to try every call again.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, TypeVar

from agent_framework import AgentResponseUpdate, AgentSession, Content, Message

from effectgate import Held, Hold, Misuse
from effectgate_adapters.agent_framework.callers import Caller
from effectgate_adapters.kit import Member, Paused, ToolCall, Turn, Visit

NAME = "effectgate"  # of its state in a session, and of its details on a request
M = TypeVar("M", Message, AgentResponseUpdate)


class Conversation:
    """Calls go by the framework's occurrence id, which unlike the model's is never reused."""

    def __init__(self, visit: Visit, session: AgentSession | None, caller: Caller) -> None:
        self.visit, self._caller = visit, caller
        caller.requests.clear()  # of an earlier invocation, if middleware has run the agent again
        # An agent in a tool's body starts afresh each time, and may share its parent's state.
        self._session = session if visit.parent is None else None
        saved = self._session.state.setdefault(NAME, {}) if self._session else {}
        self._turns = [[ToolCall(*call) for call in turn] for turn in saved.get("turns", ())]
        self._turn_of: dict[str, int] = dict(saved.get("open", {}))
        self._asked: Mapping[str, Any] = saved.get("asked", {})
        # Each hold's run and key. Changed in place, to keep those of a cancelled invocation.
        self.holds: dict[str, list[str]] = saved.setdefault("holds", {})
        self.members: dict[str, Member] = {}
        self.retried: set[str] = set()
        self.is_moving_on = False
        self._pauses: dict[str, tuple[Content, Paused]] = {}
        for at in set(self._turn_of.values()):
            turn = visit.turn(self._turns[at], self._turns[:at])
            turn.is_admitted = len(turn.members) > 1
            self.members |= {
                each.call.id: each for each in turn.members if each.call.id in self._turn_of
            }

    def add_turn(self, calls: Sequence[tuple[ToolCall, Mapping[str, Any]]]) -> Turn:
        """Each call comes with the values that its function would be given."""
        turn = self.visit.turn([call for call, _ in calls], self._turns)
        for member, (call, args) in zip(turn.members, calls, strict=True):
            member.proposal = member.proposal._replace(args=args)
            self.members[str(call.id)], self._turn_of[str(call.id)] = member, len(self._turns)
        self._turns.append([call for call, _ in calls])
        return turn

    async def withdraw(self) -> None:
        """Whatever still waits will never be asked for again, and must not block the run."""
        for member in self.members.values():
            await member.askip()
        for run, key in self.holds.values():
            await self.visit.gate.aio.withdraw(run, key)
        self.holds.clear()

    async def end_turn(self) -> None:
        """The model is about to be asked again."""
        # After a resume that failed, the framework drops the turn, and with it any results.
        answered = {self._turn_of[id] for id, one in self.members.items() if one.is_started}
        for at in set(self._turn_of.values()) - answered:
            self._turns[at] = []
        await self.withdraw()
        self.members.clear()
        self._turn_of.clear()
        self.is_moving_on = False

    async def resume(self, messages: Sequence[Message]) -> list[Message]:
        """Record the answers among the messages. Returns what the framework is to be given."""
        rest, is_answered = [], False
        about_holds = {id for id, asked in self._asked.items() if "shown" in asked}
        for answer in self._caller.answers:
            if answer.id in about_holds:
                is_answered = True
                if answer.id in self.members:
                    await self._record(answer)
        for message in messages:
            kept = []
            for content in message.contents:
                is_answer = content.type == "function_approval_response"
                if is_answer and content.id in self.members and content.id not in about_holds:
                    await self._record(content)
                if is_answer and content.id in self._asked:
                    is_answered = True
                else:
                    kept.append(content)
            if kept:
                rest.append(with_contents(message, kept))
        if not self._asked:
            return list(messages)
        contents = (content for message in rest for content in message.contents)
        if not is_answered and any(not each.type.startswith("function_") for each in contents):
            self.is_moving_on = True
            await self.withdraw()
        self.retried = set(self._asked)
        retries = [
            Content.from_function_approval_response(True, id, Content.from_dict(asked["call"]))
            for id in self.members  # in the turn's order, which a stored session may not keep
            if (asked := self._asked.get(id))
        ]
        return [Message("user", retries), *rest]

    async def _record(self, answer: Content) -> None:
        member, call = self.members[str(answer.id)], answer.function_call
        approved, shown = answer.approved is True, self._asked.get(str(answer.id), {}).get("shown")
        if shown is None or call is None:  # not a question about a hold
            if not approved:
                await member.adecide(False)
            return
        # One call can pause again and again. An answer that is sent twice is for the first hold.
        hold_id = call.additional_properties.get(NAME, {}).get("hold_id")
        if hold_id in (None, shown["hold_id"]):
            args = call.parse_arguments()
            await member.adecide(
                approved,
                hold_id=hold_id,
                args=args if args and args != shown["args"] else None,
                reason=answer.additional_properties.get("reason"),
            )

    def pause(self, call: Content, pause: Paused) -> Content:
        if call.id in self._pauses:
            raise Misuse(
                f"Middleware answered for {pause.hold.tool}, which needs a person's approval."
                " Put middleware that answers approval requests on the agent, before guard()."
            )
        self._pauses[str(call.id)] = call, pause
        return Content.from_function_approval_request(str(call.id), call)

    def _questions(self) -> dict[str, Hold]:
        """By call: each hold once, on its own call or else on the call that it is inside."""
        pauses = sorted(self._pauses.items(), key=lambda each: not each[1][1].is_own)
        asker: dict[str, tuple[str, Hold]] = {}
        for id, (_, pause) in pauses:
            if pause.hold.id in self.holds:
                asker.setdefault(pause.hold.id, (id, pause.hold))
        return dict(asker.values())

    def present(self, contents: Sequence[Content]) -> list[Content]:
        """Moves the requests about holds to the caller, and returns the other contents.

        A person is shown the call that their answer decides, at whatever depth it was made.
        """
        if not self._pauses:
            return list(contents)
        questions, others = self._questions(), []
        for content in contents:
            if content.type != "function_approval_request" or content.id not in self._pauses:
                others.append(content)
                continue
            call, pause = self._pauses[content.id]
            call = copy(call)
            if (hold := questions.get(content.id)) is not None:
                call.name, call.arguments = hold.tool, hold.args
                call.additional_properties = {NAME: {"hold_id": hold.id, "reason": hold.reason}}
            elif not questions:
                call.additional_properties = {NAME: {"waits_for": pause.hold.id}}
            else:
                continue
            request = Content.from_function_approval_request(content.id, call)
            self._caller.requests[content.id] = request
        return others

    async def finish(self) -> None:
        """Only now has the framework put the results in the history, so only now are they seen."""
        questions = self._questions()
        if self._session is not None:
            asked: dict[str, Any] = {
                id: {"call": call.to_dict()} for id, (call, _) in self._pauses.items()
            }
            for id, hold in questions.items():
                asked[id]["shown"] = {"hold_id": hold.id, "args": hold.args}
            self._session.state[NAME] = {
                "turns": [[list(call) for call in turn] for turn in self._turns],
                "open": {id: self._turn_of[id] for id, one in self.members.items() if one.is_open},
                "asked": asked,
                "holds": self.holds,
            }
        elif self._pauses:
            _, pause = self._pauses[next(iter(questions or self._pauses))]
            if self.visit.parent is not None:
                raise Held(pause.message, pause.hold)
            await self.withdraw()
            raise Misuse(
                f"{pause.hold.tool} needs a person's approval, and an agent can only pause in a"
                " session. Pass session=agent.create_session() to run(), or wait= to guard()."
            )


def with_contents(message: M, contents: list[Content]) -> M:
    """A copy, since the session's history has the original."""
    message = copy(message)
    message.contents = contents
    return message
