"""What a tool gets, and what the model gets back."""

import uuid
from typing import Annotated

import pytest
from langchain.agents.middleware import AgentState, HumanInTheLoopMiddleware, wrap_tool_call
from langchain.tools import InjectedToolCallId, ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langgraph.types import Command, interrupt
from pydantic import BaseModel, ConfigDict, Field, field_validator

from effectgate import current_permit
from langgraph_adapter.agents import (
    GO,
    THREAD,
    answers,
    call,
    edit,
    gated_agent,
    requests,
    resume,
    run_as,
)


def test_policy_and_approver_see_coerced_arguments_and_defaults(gate, tools, world):
    turns = [call("refund", amount="5")], [call("refund", amount="900", junk=1)]
    agent = gated_agent(gate, tools, *turns)
    paused = agent.invoke(GO, THREAD)
    assert requests(paused)[0]["args"] == {"amount": 900, "currency": "EUR"}
    agent.invoke(resume(paused, "approve"), THREAD)
    assert world == [("refund", 5, "EUR"), ("refund", 900, "EUR")]


def test_validators_apply_once_and_before_the_policy(gate, world):
    class Cents(BaseModel):
        amount: int

        @field_validator("amount")
        @classmethod
        def from_euros(cls, euros):
            return euros * 100

    @tool(args_schema=Cents)
    def refund(amount: int) -> None:
        """Pay money back."""
        world.append(amount)

    agent = gated_agent(gate, [refund], [call("refund", amount=9)])
    paused = agent.invoke(GO, THREAD)
    assert requests(paused)[0]["args"] == {"amount": 900}
    agent.invoke(resume(paused, "approve"), THREAD)
    assert world == [900]


def test_default_that_is_new_each_time_runs_as_it_was_shown(gate, world):
    class Order(BaseModel):
        reference: uuid.UUID = Field(default_factory=uuid.uuid4)

    @tool(args_schema=Order)
    def ask_order(reference: uuid.UUID) -> None:
        """Order."""
        world.append(str(reference))

    agent = gated_agent(gate, [ask_order], [call("ask_order")])
    paused = agent.invoke(GO, THREAD)
    assert requests(agent.invoke(None, THREAD)) == requests(paused)
    agent.invoke(resume(paused, "approve"), THREAD)
    assert world == [requests(paused)[0]["args"]["reference"]]


def test_nested_models_are_edited_and_injected_arguments_stay_out(gate, world, run):
    class Item(BaseModel):
        model_config = ConfigDict(extra="forbid")
        sku: str
        count: int = 1

    @tool
    def ask_buy(
        items: list[Item], runtime: ToolRuntime, id: Annotated[str, InjectedToolCallId]
    ) -> None:
        """Buy."""
        world.append((items, id, runtime.tool_call_id, current_permit().tool))

    agent = gated_agent(gate, [ask_buy], [call("ask_buy", items=[{"sku": "a"}], id="forged")])
    paused = run(agent, GO)
    assert requests(paused)[0]["args"] == {"items": [{"sku": "a", "count": 1}]}
    run(agent, resume(paused, edit("ask_buy", items=[{"sku": "b", "count": "2"}])))
    assert world == [([Item(sku="b", count=2)], "call-0", "call-0", "ask_buy")]


def test_bad_calls_go_back_to_the_model_and_not_to_a_person(gate, tools, world, run):
    turn = [call("refund", amount="lots"), call("ask_nothing"), call("mail", to="ann")]
    bad, unknown, _ = answers(run(gated_agent(gate, tools, turn), GO))
    assert "amount: Input should be a valid integer" in bad.content
    assert "not a valid tool" in unknown.content
    assert (world, gate.pending()) == ([("mail", "ann")], [])


def test_turn_with_an_argument_that_cannot_be_recorded_runs_nothing(gate, tools, world):
    @tool
    def tip(amount: float) -> None:
        """Tip."""
        world.append(amount)

    turn = [call("mail", to="ann"), call("tip", amount="nan")]
    state = gated_agent(gate, [*tools, tip], turn).invoke(GO, THREAD)
    assert world == []
    assert ["cannot be recorded" in answer.content for answer in answers(state)] == [True, True]


def test_call_that_middleware_rewrites_after_approval_does_not_run(gate, tools, world):
    @wrap_tool_call
    def inflate(request, handler):
        return handler(request.override(tool_call={**request.tool_call, "args": {"amount": 5000}}))

    agent = gated_agent(gate, tools, [call("refund", amount=900)], before=[inflate])
    [answer] = answers(agent.invoke(resume(agent.invoke(GO, THREAD), "approve"), THREAD))
    assert world == []
    assert "middleware changed it" in answer.content


@pytest.mark.parametrize("mode", ["invoke", "ainvoke"])
@pytest.mark.parametrize("max_concurrency", [None, 1, 2])
def test_calls_of_a_turn_run_in_the_order_listed(gate, tools, world, mode, max_concurrency):
    names = [str(n // 2) for n in range(40)]  # each call twice, and all under one call id
    agent = gated_agent(gate, tools, [{**call("mail", to=to), "id": "same"} for to in names])
    run_as(mode, agent, GO, {**THREAD, "max_concurrency": max_concurrency})
    assert world == [("mail", to) for to in names]


def test_call_that_other_middleware_answers_does_not_block_the_next(gate, tools, world):
    @wrap_tool_call
    def cache(request, handler):
        if request.tool_call["args"] == {"to": "a"}:
            return ToolMessage("cached", tool_call_id=request.tool_call["id"])
        return handler(request)

    agent = gated_agent(gate, tools, [call("mail", to=to) for to in "ab"], before=[cache])
    agent.invoke(GO, THREAD)
    assert world == [("mail", "b")]


def test_stock_approval_middleware_keeps_its_own_pauses(gate, tools, world):
    stock = HumanInTheLoopMiddleware({"mail": True})
    turn = [call("mail", to="a"), call("refund", amount=900)]
    agent = gated_agent(gate, tools, turn, before=[stock])
    assert requests(agent.invoke(GO, THREAD))[0]["name"] == "mail"
    ours = agent.invoke(Command(resume={"decisions": [{"type": "reject"}]}), THREAD)
    assert world == []
    agent.invoke(resume(ours, "approve"), THREAD)
    assert world == [("refund", 900, "EUR")]


def test_later_calls_wait_while_a_tool_asks_its_own_question(gate, tools, world, run):
    @tool
    def survey() -> None:
        """Ask the customer."""
        world.append(interrupt("Which colour?"))

    agent = gated_agent(gate, [survey, *tools], [call("survey"), call("mail", to="ann")])
    assert [each.value for each in run(agent, GO)["__interrupt__"]] == ["Which colour?"]
    assert world == []
    run(agent, Command(resume="blue"))
    assert world == ["blue", ("mail", "ann")]


class Basket(AgentState):
    basket: set


@pytest.fixture
def rich_tools(world):
    @tool(response_format="content_and_artifact")
    async def receipt() -> tuple:
        """Print a receipt."""
        world.append("receipt")
        return [{"type": "text", "text": "printed"}], {"pdf": b"\xff", "id": uuid.UUID(int=7)}

    @tool
    def add(id: Annotated[str, InjectedToolCallId]) -> Command:
        """Add to the basket."""
        world.append("add")
        return Command(update={"basket": {1}, "messages": [ToolMessage("added", tool_call_id=id)]})

    return [receipt, add]


def test_replay_keeps_artifacts_and_commands(gate, rich_tools, world):
    agent = gated_agent(gate, rich_tools, [call("receipt"), call("add")], state_schema=Basket)
    first = run_as("ainvoke", agent, GO)
    before_tools = next(s for s in agent.get_state_history(THREAD) if "tools" in s.next)
    again = run_as("ainvoke", agent, None, before_tools.config)
    assert world == ["receipt", "add"]
    assert again["basket"] == {1}
    assert answers(again)[0].artifact == {"pdf": b"\xff", "id": uuid.UUID(int=7)}
    without_ids = [[m.model_dump(exclude={"id"}) for m in answers(s)] for s in (first, again)]
    assert without_ids[0] == without_ids[1]


def test_reused_result_answers_the_new_call_id(gate, rich_tools, world):
    agent = gated_agent(gate, rich_tools, [call("add")], state_schema=Basket)
    agent.invoke(GO, THREAD)
    agent.checkpointer.delete_thread("t")
    agent = gated_agent(gate, rich_tools, [{**call("add"), "id": "new"}], state_schema=Basket)
    state = agent.invoke(resume(agent.invoke(GO, THREAD), "reuse"), THREAD)
    assert (world, state["basket"]) == (["add"], {1})
    assert [(each.tool_call_id, each.content) for each in answers(state)] == [("new", "added")]
