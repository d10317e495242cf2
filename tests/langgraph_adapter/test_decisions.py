from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.types import Command
from pydantic import AfterValidator

from effectgate import Conflict, InvalidValue, Misuse, current_permit
from langgraph_adapter.agents import GO, THREAD, answers, call, edit, gated_agent, requests, resume

REFUND, MAIL = call("refund", amount=900), call("mail", to="ann")
REFUNDED, MAILED = ("refund", 900, "EUR"), ("mail", "ann")
APPROVE_UNNAMED = Command(resume={"decisions": [{"type": "approve"}]})


def test_nothing_of_a_turn_runs_until_its_hold_is_approved(gate, tools, world, run):
    agent = gated_agent(gate, tools, [MAIL, REFUND, call("mail", to="bo")])
    paused = run(agent, GO)
    [hold], [request] = gate.pending(), requests(paused)
    assert world == []
    assert (request["name"], request["hold_id"]) == ("refund", hold.id)
    assert paused["__interrupt__"][0].value["review_configs"] == [
        {"action_name": "refund", "allowed_decisions": ["approve", "edit", "reject", "respond"]}
    ]
    done = run(agent, resume(paused, "approve"))
    assert world == [MAILED, REFUNDED, ("mail", "bo")]
    assert [each.content for each in answers(done)] == ["mailed ann", "refunded 900", "mailed bo"]


def test_sibling_does_not_run_after_reject(gate, tools, world, run):
    agent = gated_agent(gate, tools, [MAIL, REFUND])
    rejection = {"type": "reject", "message": "too much", "by": "dana"}
    mail, refund = answers(run(agent, resume(run(agent, GO), rejection)))
    assert world == []
    assert (mail.status, refund.status) == ("error", "error")
    assert "rejected by dana: 'too much'" in refund.content


def test_approval_from_outside_then_none_carries_on(gate, tools, world, run):
    agent = gated_agent(gate, tools, [REFUND])
    first = run(agent, GO)
    assert requests(run(agent, None)) == requests(first)
    gate.approve(gate.pending()[0].id, by="dana")
    assert world == []
    assert run(agent, None)["messages"][-1].content == "done"
    assert world == [REFUNDED]


def test_denied_call_is_told_to_the_model(gate, tools, world, run):
    [answer] = answers(run(gated_agent(gate, tools, [call("refund", amount=10**6)]), GO))
    assert world == []
    assert "the policy denies it" in answer.content


def test_holds_of_one_turn_share_a_pause_and_are_decided_in_any_order(gate, tools, world):
    agent = gated_agent(gate, tools, [call("ask_mail", to=to) for to in "abc"])
    a, b, c = (request["hold_id"] for request in requests(agent.invoke(GO, THREAD)))
    for hold, decision, left in (c, "approve", [a, b]), (a, "reject", [b]):
        command = Command(resume={"decisions": [{"type": decision, "hold_id": hold}]})
        assert [each["hold_id"] for each in requests(agent.invoke(command, THREAD))] == left
    assert world == []
    agent.invoke(Command(resume={"decisions": [{"type": "approve", "hold_id": b}]}), THREAD)
    assert world == [("mail", "b"), ("mail", "c")]


def test_positions_are_those_that_the_person_saw(gate, tools, world):
    agent = gated_agent(gate, tools, [call("ask_mail", to=to) for to in "ab"])
    paused = agent.invoke(GO, THREAD)
    gate.approve(requests(paused)[0]["hold_id"], by="dana")
    agent.invoke(resume(paused, "approve", "reject"), THREAD)
    assert world == [("mail", "a")]


def test_resume_cannot_overturn_a_rejection(gate, tools, world):
    agent = gated_agent(gate, tools, [REFUND])
    paused = agent.invoke(GO, THREAD)
    gate.reject(gate.pending()[0].id, by="dana")
    with pytest.raises(Conflict, match="already rejected"):
        agent.invoke(resume(paused, "approve"), THREAD)
    assert world == []


@pytest.mark.parametrize("named_by", ["interrupt", "hold"])
def test_resume_sent_twice_does_not_approve_the_next_hold(gate, tools, world, named_by):
    agent = gated_agent(gate, tools, [REFUND], [call("refund", amount=5000)])
    paused = agent.invoke(GO, THREAD)
    command = resume(paused, "approve")
    if named_by == "hold":
        decision = {"type": "approve", "hold_id": requests(paused)[0]["hold_id"]}
        command = Command(resume={"decisions": [decision]})
    for _ in range(2):
        assert requests(agent.invoke(command, THREAD))[0]["args"]["amount"] == 5000
    assert world == [REFUNDED]


def test_unnamed_approval_is_refused_with_the_right_call(gate, tools, world):
    agent = gated_agent(gate, tools, [REFUND])
    [interrupt] = agent.invoke(GO, THREAD)["__interrupt__"]
    with pytest.raises(Misuse, match=interrupt.id):
        agent.invoke(APPROVE_UNNAMED, THREAD)
    assert (world, len(gate.pending())) == ([], 1)


def test_unnamed_approval_is_accepted_when_opted_in(gate, tools, world):
    agent = gated_agent(gate, tools, [REFUND], allow_unnamed=True)
    agent.invoke(GO, THREAD)
    agent.invoke(APPROVE_UNNAMED, THREAD)
    assert world == [REFUNDED]


@pytest.mark.parametrize(
    ("second", "error"),
    [
        ([], "one decision for each"),
        (["yes"], "approve, edit, reject"),
        ([{"type": "edit"}], "edited_action"),
        ([{"type": "approve", "args": {"amount": 5}}], "does not take"),
        ([{**edit("refund", amount=5), "type": "approve"}], "does not take"),
        ([edit("mail", to="x")], "cannot change the tool"),
        ([edit("refund", amount=5)], r"lacks \['currency'\]"),
        ([edit("refund", amount="lots", currency="EUR")], "valid integer"),
        ([{"type": "approve", "hold_id": "h9-00000000"}], "one decision for each"),
    ],
)
def test_malformed_resume_decides_nothing(gate, tools, world, second, error):
    agent = gated_agent(gate, tools, [call("ask_mail", to="a"), REFUND])
    paused = agent.invoke(GO, THREAD)
    with pytest.raises((Misuse, InvalidValue), match=error):
        agent.invoke(resume(paused, "approve", *second), THREAD)
    assert (world, len(gate.pending())) == ([], 2)


def test_hold_of_another_thread_cannot_be_decided(gate, tools):
    agent = gated_agent(gate, tools, [REFUND])
    decision = {"type": "approve", "hold_id": requests(agent.invoke(GO, THREAD))[0]["hold_id"]}
    with pytest.raises(Misuse, match="another thread"):
        agent.invoke(Command(resume={"decisions": [decision]}), {"configurable": {"thread_id": 2}})
    assert len(gate.pending()) == 1


def test_model_is_told_of_an_edit_and_both_versions_are_logged(gate, tools, world, run):
    original = call("ask_mail", to="all@example.com")
    agent = gated_agent(gate, tools, [original], [original])
    again = run(agent, resume(run(agent, GO), edit("ask_mail", to="ann")))
    assert world == [MAILED]
    [answer] = answers(again)
    assert "A person changed this call" in answer.content
    assert '{"to":"ann"}' in answer.content
    assert answer.content.endswith("mailed ann")
    first = gate.timeline("t").effects[0]
    assert (first.proposed_args, first.args) == (original["args"], {"to": "ann"})
    assert first.permits == 1
    # The model's second try at the original needs an approval of its own.
    assert requests(again)[0]["args"] == original["args"]


def test_edit_from_outside_runs_only_if_the_tool_gets_exactly_that(gate, world):
    @tool
    def ask_pay(amount: Annotated[int | str, AfterValidator(int)]) -> None:
        """Pay."""
        world.append(amount)

    agent = gated_agent(gate, [ask_pay], *[[call("ask_pay", amount=900)]] * 4)
    agent.invoke(GO, THREAD)
    for amount in "700", "900", "lots", 600:
        gate.approve(gate.pending()[0].id, by="dana", args={"amount": amount})
        state = agent.invoke(None, THREAD)
    assert world == [600]
    assert all("exactly the arguments" in answer.content for answer in answers(state)[:3])


def test_edit_of_the_wrong_type_is_refused_when_it_is_made(gate, tools, world, run):
    agent = gated_agent(gate, tools, [REFUND])
    run(agent, GO)
    [hold] = gate.pending()
    with pytest.raises(InvalidValue, match="a whole number for 'amount'"):
        gate.approve(hold.id, by="dana", args=hold.args | {"amount": "lots"})
    gate.approve(hold.id, by="dana", args=hold.args | {"amount": 400})
    run(agent, None)
    assert (world, gate.lookup(hold.run, hold.key).permits) == ([("refund", 400, "EUR")], 1)


def test_new_message_withdraws_an_ignored_hold(gate, tools, world, run):
    agent = gated_agent(gate, tools, [REFUND, MAIL], [call("mail", to="bo")])
    hold_id = requests(run(agent, GO))[0]["hold_id"]
    state = run(agent, {"messages": "never mind"})
    assert world == [("mail", "bo")]
    assert gate.lookup_hold(hold_id).state == "withdrawn"
    kinds = [type(message) for message in state["messages"][:5]]
    assert kinds == [HumanMessage, AIMessage, ToolMessage, ToolMessage, HumanMessage]
    assert all("not executed" in answer.content for answer in answers(state)[:2])


def test_approval_does_not_cover_arguments_changed_by_update_state(gate, tools, world):
    agent = gated_agent(gate, tools, [REFUND])
    paused = agent.invoke(GO, THREAD)
    turn = paused["messages"][-1]
    turn.tool_calls[0]["args"] = {"amount": 5000}
    agent.update_state(THREAD, {"messages": [turn]})
    state = agent.invoke(resume(paused, "approve"), THREAD)
    assert world == []
    assert [hold.args["amount"] for hold in gate.pending()] == [5000]
    agent.invoke(resume(state, "approve"), THREAD)
    assert world == [("refund", 5000, "EUR")]


def test_turn_written_by_update_state_is_admitted_as_a_whole(gate, tools, world, run):
    agent = gated_agent(gate, tools)
    turn = AIMessage("", tool_calls=[{**MAIL, "id": "a"}, {**REFUND, "id": "b"}])
    agent.update_state(THREAD, {"messages": [turn]}, as_node="model")
    run(agent, None)
    assert world == []
    gate.approve(gate.pending()[0].id, by="dana")
    run(agent, None)
    assert world == [MAILED, REFUNDED]


def test_holds_of_gated_functions_in_a_tool_pause_the_graph(gate, world, run):
    @gate.effect
    def ask_pay(amount: int) -> None:
        world.append(amount)

    @tool
    def settle() -> str:
        """Pay twice."""
        ask_pay(1)
        ask_pay(2)
        return current_permit().tool

    agent = gated_agent(gate, [settle], [call("settle")])
    first = resume(run(agent, GO), "approve")
    run(agent, first)
    second = run(agent, first)  # the same task asks again, and the stale answer is not for it
    assert world == [1]
    assert answers(run(agent, resume(second, "approve")))[0].content == "settle"
    assert world == [1, 2]
