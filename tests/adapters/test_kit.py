import asyncio
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from adapters.plain_loop import POLICY, Loop, call
from api.conftest import served  # noqa: F401
from api.support import LONG, eventually
from effectgate import Forbidden, Gate, Held, Misuse, NoRun, Policy, Refused, Repeated
from effectgate_adapters.kit import Done, Paused, Told, Visit

MAIL, REFUND = call("mail", to="kim"), call("refund", amount=900)
YES, NO = {"approved": True}, {"approved": False}
BY_ORDER = {"charge": lambda order, **_: order, "refund": lambda order, **_: order}


@pytest.fixture(params=["embedded", "sidecar"])
def loop(request, tmp_path):
    url, agent, person = tmp_path / "gate.db", None, None
    if request.param == "sidecar":
        (url, tokens), namespace = request.getfixturevalue("served"), uuid.uuid4().hex
        agent, person = (tokens.create(role, role, namespace) for role in ("agent", "admin"))
    with (
        Gate(url, Policy.parse(POLICY), token=person) as approver,
        Gate(url, token=agent, patience=5) as gate,
    ):
        yield Loop(gate, approver)


def kinds(outcomes):
    return [type(each) for each in outcomes]


def test_a_turn_waits_whole_and_runs_once_however_often_it_is_resumed(loop):
    mail, refund = loop.play(MAIL, REFUND)
    assert (mail.is_own, refund.is_own, mail.hold.id, loop.done) == (
        False,
        True,
        refund.hold.id,
        [],
    )
    for is_replay in False, True, True:
        outcomes = loop.play(MAIL, REFUND, answers={1: YES})
        assert outcomes == [Done("mail kim", is_replay), Done("refund 900", is_replay)]
    assert loop.done == ["mail kim", "refund 900"]


def test_one_state_resumed_twice_at_once_runs_once(loop):
    loop.play(MAIL, REFUND)
    with ThreadPoolExecutor() as pool:
        resumed = list(pool.map(lambda _: loop.play(MAIL, REFUND, answers={1: YES}), range(4)))
    assert [kinds(each) for each in resumed] == [[Done, Done]] * 4
    assert loop.done == ["mail kim", "refund 900"]


def test_calls_that_start_together_keep_their_order_and_share_one_admission(loop):
    asyncio.run(loop.aplay(*(call("mail", "same id", to=n // 2) for n in range(6))))
    assert loop.done == [f"mail {n // 2}" for n in range(6)]
    actions = [each.action for each in loop.person.timeline("run").events]
    assert (actions.count("enter"), actions.count("propose")) == (1, 6)


def test_a_repeat_runs_if_the_model_saw_the_result_and_is_held_if_not(loop):
    for count in range(3):
        loop.play(MAIL, earlier=[[MAIL]] * count)
    [blind] = loop.play(MAIL._replace(id="new"))
    assert (loop.done, bool(blind.hold.twin_of)) == (["mail kim"] * 3, True)


def test_a_rejection_takes_the_turn_and_a_denial_only_its_call(loop):
    loop.play(MAIL, REFUND)
    mail, refund = loop.play(MAIL, REFUND, answers={1: {**NO, "reason": "too much"}})
    assert (type(mail), "too much" in refund.message, loop.done) == (Told, True, [])
    assert kinds(loop.play(call("wipe"), call("log"))) == [Told, Done]
    assert loop.done == ["log"]


def test_a_call_rejected_before_the_gate_heard_of_it_does_not_run(loop):
    assert kinds(loop.play(MAIL, call("log"), answers={0: NO})) == [Told, Done]
    assert loop.done == ["log"]


def test_an_answer_reaches_no_siblings_hold(loop):
    hold = loop.play(MAIL, REFUND)[1].hold
    for answer in YES, {**YES, "hold_id": hold.id}:
        assert kinds(loop.play(MAIL, REFUND, answers={0: answer})) == [Paused, Paused]
    assert loop.done == []


def test_an_answer_reaches_no_hold_in_a_siblings_body(loop):
    refund = loop.gate.effect(name="refund")(lambda amount: loop.act("refund", amount=amount))
    loop.tools["close"] = lambda: refund(5)
    hold = loop.play(MAIL, call("close"))[1].hold
    loop.play(MAIL, call("close"), answers={0: {**YES, "hold_id": hold.id}})
    assert loop.done == ["mail kim"]
    loop.play(MAIL, call("close"), answers={1: {**YES, "hold_id": hold.id}})
    assert loop.done == ["mail kim", "refund 5"]


def test_a_resent_approval_does_not_answer_a_later_question(loop):
    refund = loop.gate.effect(name="refund")(lambda amount: loop.act("refund", amount=amount))
    loop.tools["close"] = lambda: [refund(1), refund(2)]
    [first] = loop.play(call("close"))
    for answer in [{**YES, "hold_id": first.hold.id}] * 2 + [YES]:
        [second] = loop.play(call("close"), answers={0: answer})
    assert (second.hold.args, loop.done) == ({"amount": 2}, ["refund 1"])


@pytest.mark.parametrize("loop", ["sidecar"], indirect=True)
def test_an_agents_token_cannot_pass_on_an_approval(loop):
    loop.options = {}
    loop.play(REFUND)
    with pytest.raises(Forbidden):
        loop.play(REFUND, answers={0: YES})
    assert loop.done == []


def test_an_edit_is_what_runs_and_the_model_is_told(loop):
    loop.play(REFUND)
    for _ in range(2):
        [done] = loop.play(REFUND, answers={0: {**YES, "args": {"amount": 5}}})
        assert '{"amount":5}' in done.notice
    assert loop.done == ["refund 5"]


def test_an_edit_that_no_hold_can_take_stops_the_original(loop):
    loop.person.approve(loop.play(MAIL, REFUND)[1].hold.id, by="dana")
    answers = {0: {**YES, "args": {"to": "lee"}}, 1: {**YES, "args": {"amount": 5}}}
    mail, refund = loop.play(MAIL, REFUND, answers=answers)
    assert ("lee" in mail.message, type(refund), loop.done) == (True, Told, [])


def test_arguments_that_change_after_admission_do_not_run_or_block(loop):
    with loop.visit() as visit:
        mail, log = visit.turn([MAIL, call("log")]).members
        assert kinds([mail.ask({"to": "lee"}), loop.run(log)]) == [Told, Done]
    assert loop.done == ["log"]


def test_validated_arguments_are_what_is_asked_about_and_run(loop):
    for _ in range(2):
        with loop.visit() as visit:
            refund, log = visit.turn([call("refund", amount="900"), call("log")]).members
            refund.propose({"amount": 900, "currency": "EUR"})
            refund.decide(True)
            loop.run(refund), loop.run(log)
    assert loop.done == ["refund 900 EUR", "log"]


def test_a_business_key_holds_across_runs(loop):
    loop.options["keys"] = BY_ORDER
    outcomes = [loop.play(call("charge", order=7), run=run)[0] for run in "ab"]
    assert outcomes == [Done("charge 7"), Done("charge 7", True)]
    assert kinds(loop.play(call("charge", order=7, fee=1), call("charge"))) == [Told, Told]
    assert loop.done == ["charge 7"]


def test_a_clash_of_business_keys_leaves_the_first_calls_hold(loop):
    loop.options["keys"] = BY_ORDER
    calls = call("refund", order=7, amount=1), call("refund", "other", order=7, amount=2)
    assert kinds(loop.play(*calls)) == [Paused, Told]
    assert kinds(loop.play(*calls, answers={1: YES})) == [Paused, Told]
    loop.play(*calls, answers={0: YES})
    assert loop.done == ["refund 1 7"]


def test_a_call_with_a_business_key_is_recognised_whatever_types_it_has(loop):
    loop.options["keys"] = BY_ORDER
    refund = call("refund", order=uuid.uuid4(), items=(1, 2))
    loop.play(refund)
    assert kinds(loop.play(refund, answers={0: YES})) == [Done]
    assert len(loop.done) == 1


def test_an_edit_cannot_change_a_business_key(loop):
    loop.options["keys"] = BY_ORDER
    loop.person.approve(loop.play(call("refund", order=7))[0].hold.id, by="d", args={"order": 8})
    assert (kinds(loop.play(call("refund", order=7))), loop.done) == ([Told], [])


def test_nothing_overtakes_a_business_key_that_another_run_has(loop):
    loop.options["keys"] = BY_ORDER
    loop.play(call("refund", order=7), run="other")
    assert (kinds(loop.play(call("refund", order=7), MAIL)), loop.done) == ([Told, Told], [])


def test_a_member_skipped_on_resuming_blocks_nothing(loop):
    loop.person.approve(loop.play(MAIL, REFUND)[1].hold.id, by="dana")
    with loop.visit() as visit:
        mail, refund = visit.turn([MAIL, REFUND]).members
        mail.skip()
        loop.run(refund)
    assert loop.done == ["refund 900"]


@pytest.mark.parametrize("ticks", range(6))
def test_a_member_skipped_during_admission_blocks_nothing(loop, ticks):
    async def play():
        async with loop.visit() as visit:
            mail, log = visit.turn([MAIL, call("log")]).members
            later = asyncio.create_task(loop.arun(log))
            for _ in range(ticks):
                await asyncio.sleep(0)
            await mail.askip()
            await later

    asyncio.run(play())
    assert loop.done == ["log"]


def test_a_call_behind_a_doubt_is_withdrawn_for_good(loop):
    def time_out():
        raise TimeoutError

    loop.tools["book"] = time_out
    with pytest.raises(TimeoutError):
        loop.play(call("book"), MAIL)
    book, mail = loop.play(call("book"), MAIL)
    assert ("may or may not" in book.message, "not executed" in mail.message) == (True, True)
    loop.person.resolve("run", loop.person.doubts()[0].key, happened=True, by="dana")
    assert (kinds(loop.play(call("book"), MAIL)), loop.done) == ([Done, Told], [])


def test_an_abandoned_turn_leaves_no_hold(loop):
    refund = loop.gate.effect(name="refund")(lambda: loop.act("refund"))
    loop.tools["close"] = refund
    for calls in [MAIL, REFUND], [call("close"), MAIL]:
        assert kinds(loop.play(*calls)) == [Paused, Paused]
        with loop.visit() as visit:
            visit.turn(calls).abandon()
        assert (loop.person.pending(), kinds(loop.play(*calls))) == ([], [Told, Told])
    assert loop.done == []


def test_a_cancelled_call_records_its_late_result_and_releases_nothing_more(loop):
    charge = loop.gate.effect(name="charge")(lambda: loop.act("charge"))
    started, cancelled = threading.Event(), threading.Event()

    def order():
        started.set()
        cancelled.wait(LONG)
        with pytest.raises(Refused):
            charge()
        return loop.act("order")

    async def play():
        work = asyncio.create_task(loop.aplay(call("order"), MAIL))
        await asyncio.to_thread(started.wait, LONG)
        work.cancel()
        await asyncio.wait([work])
        cancelled.set()
        await asyncio.to_thread(eventually, lambda: loop.person.timeline("run").effects[0].result)

    loop.tools["order"] = order
    asyncio.run(play())
    assert loop.done == ["order"]


def test_nothing_runs_in_a_cancelled_run_or_after_the_visit(loop):
    with loop.visit() as visit:
        [late] = visit.turn([MAIL]).members
    loop.person.cancel("other")
    for attempt in lambda: loop.run(late), lambda: loop.play(MAIL, run="other"):
        with pytest.raises(Refused):
            attempt()
    assert loop.done == []


def test_a_body_runs_once(loop):
    with loop.visit() as visit:
        body = visit.turn([MAIL]).members[0].ask()
        body.run(loop.tool)
        with pytest.raises(Misuse):
            body.run(loop.tool)
    assert loop.done == ["mail kim"]


@pytest.mark.parametrize("has_own_run", [False, True])
def test_an_agent_in_a_tool_is_replayed_although_its_model_gives_new_ids(loop, has_own_run):
    def agent():
        mail, refund = (each._replace(id=uuid.uuid4().hex) for each in (MAIL, REFUND))
        loop.play(mail, run=None)
        [outcome] = loop.play(refund, earlier=[[mail]], run=None)
        if isinstance(outcome, Paused):
            raise Held(outcome.message, outcome.hold)

    def in_own_run():
        with loop.gate.run("child"):
            agent()

    loop.tools["delegate"] = in_own_run if has_own_run else agent
    calls = call("delegate"), call("log")
    hold = loop.play(*calls)[0].hold
    assert kinds(loop.play(*calls, answers={0: {**YES, "hold_id": hold.id}})) == [Done, Done]
    assert loop.done == ["mail kim", "refund 900", "log"]


def test_a_tool_that_is_a_gated_function_is_asked_about_once(loop):
    @loop.gate.effect
    def refund(amount, currency="EUR"):
        return loop.act("refund", amount=amount, currency=currency)

    loop.tools["refund"] = refund
    loop.play(REFUND)
    assert [kinds(loop.play(REFUND, answers={0: YES})) for _ in range(2)] == [[Done], [Done]]
    assert (loop.done, len(loop.person.timeline("run").effects)) == (["refund 900 EUR"], 1)


def test_a_tools_permit_covers_no_other_call_of_its_function(loop):
    refund = loop.gate.effect(name="refund")(lambda amount: loop.act("refund", amount=amount))
    loop.tools["refund"] = lambda amount: refund(amount + 1)
    loop.play(REFUND)
    assert (kinds(loop.play(REFUND, answers={0: YES})), loop.done) == ([Paused], [])


@pytest.mark.parametrize(("then", "error"), [("mail", Repeated), ("refund", Misuse)])
def test_a_function_on_its_tools_permit_never_runs_again(loop, then, error):
    gated = {n: loop.gate.effect(name=n)(lambda n=n: loop.act(n)) for n in ("mail", "refund")}
    loop.tools["mail"] = lambda: [gated["mail"](), gated[then]()]
    with pytest.raises(error):
        loop.play(call("mail"))
    assert (kinds(loop.play(call("mail"))), loop.done) == ([Told], ["mail"])
    assert loop.person.pending() == []


def test_the_run_is_the_enclosing_one_and_has_to_be_known(loop):
    with loop.gate.run("ticket"):
        assert loop.play(REFUND)[0].hold.run == "ticket"
    with pytest.raises(NoRun, match=r"gate\.run"):
        Visit(loop.gate)


def test_an_approval_does_not_outlive_its_tools_schema(loop):
    schemas = {"refund": {"type": "object"}}
    loop.visit().register(schemas)
    loop.person.approve(loop.play(REFUND)[0].hold.id, by="dana")
    schemas["refund"]["required"] = ["iban"]
    loop.visit().register(schemas)
    assert (kinds(loop.play(REFUND)), loop.done) == ([Told], [])
