"""The official client, the proxy and a server, over HTTP, in both protocol versions."""

import asyncio
import json

import anyio
import httpx
import pytest
from mcp import Client, MCPError, types

from mcp_proxy.shop import Person, done, hold_of, status, until, world

pytestmark = pytest.mark.anyio


@pytest.fixture
def connect(shop, mode):
    return lambda **options: Client(shop.url, mode=mode, validate_tool_results=False, **options)


async def give_up_once_started(shop, call):
    task = asyncio.create_task(call)
    await until(lambda: world(shop.folder, "started"))
    task.cancel()
    await asyncio.wait([task])


async def test_an_answered_call_can_be_repeated_and_each_has_its_own_key(shop, connect, args):
    for _ in range(2):
        async with connect() as client:
            for _ in range(3):
                assert status(await client.call_tool("mail", args)) == "ok"
    assert len({entry["key"] for entry in world(shop.folder)} - {None}) == 6


async def test_a_pending_call_stops_no_other_and_its_repeat_picks_up_the_edit(shop, connect, args):
    async with connect() as client:
        hold = hold_of(await client.call_tool("refund", args | {"amount": 900}))
        assert hold_of(await client.call_tool("refund", args | {"amount": 900.0})) == hold
        await client.call_tool("mail", args)
        shop.gate.approve(hold, by="dana", args={"to": "kim", "amount": 500})
        assert done(shop.folder) == [args]

        result = await client.call_tool("refund", args | {"amount": 900})
        assert "A person changed this call" in result.content[0].text
        assert hold_of(await client.call_tool("refund", args | {"amount": 900})) != hold
    assert done(shop.folder) == [args, {"to": "kim", "amount": 500}]


async def test_a_rejection_is_told_once_and_then_the_call_is_judged_afresh(shop, connect, args):
    async with connect() as client:
        hold = hold_of(await client.call_tool("refund", args))
        shop.gate.reject(hold, by="dana", reason="too much")
        assert "too much" in (await client.call_tool("refund", args)).content[0].text
        assert hold_of(await client.call_tool("refund", args)) != hold
    assert done(shop.folder) == []


async def test_a_named_run_has_a_barrier_and_can_be_cancelled(shop, connect, args):
    meta = {"effectgate/run": args["to"]}
    async with connect() as client:
        hold = hold_of(await client.call_tool("refund", args, meta=meta))
        assert hold_of(await client.call_tool("mail", args, meta=meta)) == hold
        shop.gate.cancel(args["to"])
        assert status(await client.call_tool("mail", {}, meta=meta)) == "refused"
    assert done(shop.folder) == []


@pytest.mark.parametrize(
    ("tool", "given", "meta", "words"),
    [
        ("drop", {}, {}, "deni"),
        ("nothing", {}, {}, "no such tool"),
        ("refund", {"amount": "all"}, {}, "amount"),
        ("mail", {}, {"effectgate/key": 7}, "must be a string"),
    ],
)
async def test_a_bad_call_goes_back_to_the_model(shop, connect, tool, given, meta, words):
    before, person = shop.gate.pending(), Person("approve")
    async with connect(elicitation_callback=person) as client:
        result = await client.call_tool(tool, given, meta=meta)
    assert status(result) == "refused" and words in result.content[0].text
    assert (done(shop.folder), shop.gate.pending(), person.asked) == ([], before, [])


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        (("approve",), "ok"),
        (("reject",), "refused"),
        ((None, "decline"), "refused"),
        ((None, "cancel"), "pending"),
        ((None, "accept"), "pending"),
    ],
)
async def test_a_hold_is_asked_by_elicitation(shop, connect, args, answer, outcome):
    person, args = Person(*answer), args | {"note": "a\u202eb"}
    async with connect(elicitation_callback=person) as client:
        assert status(await client.call_tool("refund", args)) == outcome
    assert done(shop.folder) == ([args] if outcome == "ok" else [])
    [question] = person.asked
    assert args["to"] in question and "a\\u202eb" in question


async def test_an_answer_counts_once_and_only_for_its_own_call(shop, args):
    async with Client(shop.url, elicitation_callback=Person()) as client:

        def call(given, **retry):
            return client.session.call_tool("refund", given, allow_input_required=True, **retry)

        await client.list_tools(cursor="rest")
        asked = await call(args)
        answers = dict.fromkeys(asked.input_requests, Person("approve").answer)
        retry = {"input_responses": answers, "request_state": asked.request_state}
        assert isinstance(await call(args | {"amount": 9}, **retry), types.InputRequiredResult)
        assert (await call(args, **retry)).content == (await call(args, **retry)).content
    assert done(shop.folder) == [args]


async def test_a_decision_made_elsewhere_ends_an_open_form(shop, args):
    async def away(context, params):
        shop.gate.approve(shop.gate.pending()[-1].id, by="dana")
        await anyio.sleep_forever()

    async with Client(shop.url, mode="legacy", elicitation_callback=away) as client:
        assert status(await client.call_tool("refund", args)) == "ok"
    assert done(shop.folder) == [args]


async def test_the_servers_own_question_needs_no_second_approval(shop, connect, args):
    person, args = Person("approve"), args | {"confirm": True}
    async with connect(elicitation_callback=person) as client:
        assert status(await client.call_tool("refund", args)) == "ok"
    assert (person.asked[1:], done(shop.folder)) == (["Really?"], [args])


async def test_a_timed_out_call_repeated_with_its_key_sends_one_mail(shop, connect, args):
    key, args = args["to"], args | {"until": args["to"]}
    meta = {"effectgate/key": key}
    async with connect() as client:
        with pytest.raises(MCPError, match="timed out"):
            await client.call_tool("mail", args, read_timeout_seconds=0.3, meta=meta)
        await until(lambda: world(shop.folder, "started"))
        (shop.folder / key).touch()
        while status(first := await client.call_tool("mail", args, meta=meta)) == "pending":
            pass
        second = await client.call_tool("mail", args, meta=meta)
        assert status(await client.call_tool("mail", {"to": "other"}, meta=meta)) == "refused"
    assert status(first) == "ok" and first.content == second.content
    assert [entry["key"] for entry in world(shop.folder)] == [key]


async def test_a_cancellation_is_passed_on_and_the_repeat_is_a_twin(shop, connect, args):
    slow = args | {"until": args["to"]}
    async with connect() as client:
        await give_up_once_started(shop, client.call_tool("mail", slow))
        await until(lambda: world(shop.folder, "cancelled"))
        [doubt] = await until(lambda: [each for each in shop.gate.doubts() if each.args == slow])
        (shop.folder / args["to"]).touch()

        twin = shop.gate.lookup_hold(hold_of(await client.call_tool("mail", slow)))
        assert twin.twin_of == (doubt.run, doubt.key)
        assert status(await client.call_tool("mail", args)) == "ok"

        shop.gate.resolve(doubt.run, doubt.key, happened=True, by="dana", result="sent")
        shop.gate.reuse(twin.id, by="dana")
        assert "sent" in (await client.call_tool("mail", slow)).content[0].text
        assert done(shop.folder) == [args]
        assert status(await client.call_tool("mail", slow)) == "ok"  # now it is deliberate
    assert done(shop.folder) == [args, slow]


async def test_of_two_identical_calls_at_once_one_is_a_twin(shop, connect, args):
    slow = args | {"until": args["to"]}
    async with connect() as client:
        calls = [asyncio.create_task(client.call_tool("mail", slow)) for _ in range(2)]
        [twin], [original] = await asyncio.wait(calls, return_when=asyncio.FIRST_COMPLETED)
        (shop.folder / args["to"]).touch()
        hold_of(twin.result())
        first = await original
    async with connect(elicitation_callback=Person("reuse")) as client:
        assert (await client.call_tool("mail", slow)).content == first.content
    assert done(shop.folder) == [slow]


async def test_a_tools_error_is_a_failure_and_a_broken_server_a_doubt(shop, connect, args):
    failing, meta = args | {"then": "fail"}, {"effectgate/key": args["to"]}
    async with connect() as client:
        first, second = [await client.call_tool("mail", failing, meta=meta) for _ in range(2)]
        assert (status(first), status(second), first.content) == ("error", "failed", second.content)
        with pytest.raises(MCPError, match="lost the database"):
            await client.call_tool("mail", args | {"then": "break"})
        hold_of(await client.call_tool("mail", args | {"then": "break"}))
    assert len(done(shop.folder)) == 2


@pytest.mark.parametrize("is_keyed", [False, True])
async def test_a_tool_whose_schema_changed_after_approval_is_refused(shop, connect, args, is_keyed):
    meta = {"effectgate/key": args["to"]} if is_keyed else None
    async with connect() as client:
        schema = (await client.list_tools(cursor="rest")).tools[0].input_schema
        shop.gate.approve(hold_of(await client.call_tool("refund", args, meta=meta)), by="dana")
        schema["properties"]["currency"] = {"type": "string"}
        (shop.folder / "tools.json").write_text(json.dumps({"refund": schema}))
        result = await client.call_tool("refund", args, meta=meta)
        assert status(result) == "refused" and "changed" in result.content[0].text
        hold = hold_of(await client.call_tool("refund", args, meta=meta))
        assert done(shop.folder) == []
        shop.gate.approve(hold, by="dana")
        assert status(await client.call_tool("refund", args, meta=meta)) == "ok"
        (shop.folder / "tools.json").unlink()
        await client.list_tools()


async def check_all_else_is_passed_on(client, heard):
    async def progress(*report):
        heard.append(report)

    assert client.server_info.name == "shop"
    assert [each.name for each in (await client.list_prompts()).prompts] == ["greet"]
    assert (await client.read_resource("note://a")).contents[0].text == "A"
    with pytest.raises(MCPError, match="no such note"):
        await client.read_resource("note://b")
    if client.protocol_version == "2026-07-28":
        async with client.listen(tools_list_changed=True) as changes:
            await client.call_tool("get_news", progress_callback=progress)
            assert type(await anext(changes)).__name__ == "ToolsListChanged"
    else:
        await client.call_tool("get_news", progress_callback=progress)
        await until(lambda: any(isinstance(m, types.ToolListChangedNotification) for m in heard))
    assert (1, 2, "half") in heard


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_all_else_is_passed_on(connect):
    heard = []

    async def hear(message):
        heard.append(message)

    async with connect(message_handler=hear) as client:
        await check_all_else_is_passed_on(client, heard)


@pytest.mark.parametrize("version", ["2026-07-28", "2025-11-25"])
def test_a_request_from_a_foreign_page_or_host_name_is_turned_away(shop, version):
    def post(**headers):
        headers["MCP-Protocol-Version"] = version
        return httpx.post(shop.url, json={}, headers=headers, trust_env=False).status_code

    assert shop.url.startswith("http://127.0.0.1:")
    assert (post(Host="shop.example"), post(Origin="http://shop.example"), post()) == (
        421,
        403,
        400,
    )


async def test_an_edit_that_the_schema_rejects_is_not_passed_on(shop, connect, args):
    given = args | {"amount": 900}
    async with connect() as client:
        hold = hold_of(await client.call_tool("refund", given))
        shop.gate.approve(hold, by="dana", args=args | {"amount": -1})
        assert "not executed" in (await client.call_tool("refund", given)).content[0].text
        assert hold_of(await client.call_tool("refund", given)) != hold
    assert done(shop.folder) == []
