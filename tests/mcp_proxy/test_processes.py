"""The proxy as a client starts it: over stdio, restarted, and in front of a sidecar."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, asynccontextmanager, nullcontext
from pathlib import Path

import pytest
from click.testing import CliRunner
from mcp import Client, MCPError, StdioServerParameters
from mcp.shared.memory import create_client_server_memory_streams

from effectgate import Gate, Policy
from effectgate.cli import main
from effectgate.sidecar.server import Server
from effectgate_adapters.mcp import Settings, Url
from effectgate_adapters.mcp.relay import Proxy
from mcp_proxy.shop import (
    EFFECTGATE,
    POLICY,
    Person,
    done,
    hold_of,
    over_stdio,
    server_command,
    serving,
    status,
    until,
    world,
)

pytestmark = pytest.mark.anyio
WRITES = ("book_reservation", "cancel_reservation", "send_certificate", "update_reservation_")


@pytest.fixture
def gate(tmp_path):
    with Gate(tmp_path / "gate.db", POLICY) as gate:
        yield gate


@pytest.fixture
def sidecar(tmp_path):
    with (
        tempfile.TemporaryDirectory(prefix="eg") as folder,  # short enough for a socket
        Server(tmp_path / "gate.db", f"unix:{folder}/gate.sock", {"default": POLICY}) as server,
    ):
        yield server


async def test_an_approval_and_a_doubt_survive_a_restart(gate, tmp_path):
    command, fatal = ["--", *server_command(tmp_path)], {"then": "die"}
    async with over_stdio(tmp_path / "gate.db", "--wait", 0, *command) as client:
        assert client.protocol_version == "2026-07-28"
        await client.call_tool("mail", {})
        gate.approve(hold_of(await client.call_tool("refund", {"amount": 9})), by="dana")
        with pytest.raises(MCPError):
            await client.call_tool("mail", fatal)

    async with over_stdio(tmp_path / "gate.db", *command, mode="legacy") as client:
        assert status(await client.call_tool("refund", {"amount": 9})) == "ok"
        assert status(await client.call_tool("mail", {})) == "ok"
        waiting = asyncio.create_task(client.call_tool("mail", fatal))
        [twin] = await until(gate.pending)
        gate.reject(twin.id, by="dana")
        assert twin.twin_of and status(await waiting) == "refused"

        waiting = asyncio.create_task(client.call_tool("refund", {"amount": 1}))
        gate.approve((await until(gate.pending))[0].id, by="dana")
        assert status(await waiting) == "ok"
    assert done(tmp_path) == [{}, fatal, {"amount": 9}, {}, {"amount": 1}]


async def test_by_default_a_client_cannot_approve_its_own_call(gate, shop, tmp_path):
    program = Person("approve")
    words = tmp_path / "gate.db", "--wait", 0, "--url", shop.server
    async with over_stdio(*words, elicitation_callback=program) as client:
        hold = hold_of(await client.call_tool("refund", {}))
        unasked = {"input_responses": {hold: program.answer}, "request_state": f"effectgate:{hold}"}
        assert status(await client.session.call_tool("refund", {}, **unasked)) == "pending"
        assert (program.asked, done(shop.folder)) == ([], [])
        gate.approve(hold, by="dana")
        assert status(await client.call_tool("refund", {})) == "ok"
    assert done(shop.folder) == [{}]


async def test_an_agents_token_approves_nothing_and_is_not_inherited(sidecar, tmp_path):
    token, person = sidecar.tokens.create("bot", "agent", "default"), Person("approve")
    env = os.environ | {"EFFECTGATE_TOKEN": token, "SHOP_KEY": "kept"}
    words = "mcp", "--gate", sidecar.url, "--json", "--listen", "0", "--wait", "0", "--"
    with serving(*EFFECTGATE, *words, *server_command(tmp_path), env=env) as url:
        async with Client(url, elicitation_callback=person) as client:
            inherited = (await client.call_tool("get_env")).content[0].text
            assert token not in inherited and json.loads(inherited)["SHOP_KEY"] == "kept"

            hold = hold_of(await client.call_tool("refund", {}))
            unasked = {
                "input_responses": {hold: person.answer},
                "request_state": f"effectgate:{hold}",
            }
            assert hold_of(await client.call_tool("refund", {}, **unasked)) == hold
            assert person.asked == []
    assert done(tmp_path) == []


@asynccontextmanager
async def in_process(gate, url):
    async with create_client_server_memory_streams() as (near, far):
        served = asyncio.create_task(Proxy(gate, Url(url), Settings(wait=0)).serve(far))
        async with Client(nullcontext(near)) as client:
            yield client
        await served


async def test_a_proxy_whose_attempts_were_fenced_carries_on(gate, shop, monkeypatch):
    opened, open_attempt = [], gate.aio.open_attempt

    async def remembering(run):
        opened.append(await open_attempt(run))
        return opened[-1]

    monkeypatch.setattr(type(gate.aio), "open_attempt", staticmethod(remembering))
    async with in_process(gate, shop.server) as client:
        await client.call_tool("mail", {"to": "kim"})
        await until(lambda: len(opened) == 2)
        gate.end_attempt(opened[1], clean=False)  # as a lapsed lease does
        assert status(await client.call_tool("mail", {"to": "lee"})) == "ok"
    assert done(shop.folder) == [{"to": "kim"}, {"to": "lee"}]


# The command line would keep trying for ten seconds.
IMPATIENT_PROXY = """
import asyncio, sys
from effectgate import Gate
from effectgate_adapters.mcp import Settings, Url, serve_stdio
asyncio.run(serve_stdio(Gate(sys.argv[1], deadline=1), Url(sys.argv[2]), Settings()))
"""


async def test_with_the_gate_unreachable_nothing_runs(shop, tmp_path):
    with tempfile.TemporaryDirectory(prefix="eg") as folder, ExitStack() as running:
        address = f"unix:{folder}/gate.sock"
        sidecar = running.enter_context(Server(tmp_path / "gate.db", address, {"default": POLICY}))
        command = StdioServerParameters(
            command=sys.executable,
            args=["-c", IMPATIENT_PROXY, address, shop.server],
            env={"EFFECTGATE_TOKEN": sidecar.tokens.create("bot", "agent", "default")},
        )
        async with Client(command) as client:
            await client.call_tool("mail", {"to": "kim"})
            running.close()
            calls = client.call_tool("mail", {"to": "lee"}), client.call_tool("get_news", {})
            for error in await asyncio.gather(*calls, return_exceptions=True):
                assert isinstance(error, MCPError) and "not passed on" in error.message
            assert (await client.read_resource("note://a")).contents[0].text == "A"
    assert done(shop.folder) == [{"to": "kim"}]


async def test_an_approvers_token_lets_the_client_answer(sidecar, shop, tmp_path):
    env = {"EFFECTGATE_TOKEN": sidecar.tokens.create("bot", "agent", "default")}
    (tmp_path / "token").write_text(sidecar.tokens.create("dana", "approver", "default"))
    words = "--approver-token-file", tmp_path / "token", "--grace", 0, "--url", shop.server
    person, slow, meta = Person("approve"), {"until": "never"}, {"effectgate/key": "k"}
    async with over_stdio(sidecar.url, *words, env=env, elicitation_callback=person) as client:
        assert status(await client.call_tool("refund", {})) == "ok"

        call = asyncio.create_task(client.call_tool("mail", slow, meta=meta))
        await until(lambda: world(shop.folder, "started"))
        call.cancel()
        await until(lambda: world(shop.folder, "cancelled"))
        assert status(await client.call_tool("mail", slow, meta=meta)) == "in_doubt"
    assert done(shop.folder) == [{}]


async def test_recorded_airline_runs_give_exactly_their_121_writes(gate, tmp_path, data_dir):
    runs = list(map(json.loads, (data_dir / "tau-airline.jsonl").read_text().splitlines()))
    calls = [(call["tool"], call["args"]) for run in runs for call in run["calls"]]
    tools = {tool: {"type": "object"} for tool, _ in calls}
    (tmp_path / "tools.json").write_text(json.dumps(tools))
    reads = (f'tools.{tool}.kind = "read"' for tool in tools if not tool.startswith(WRITES))
    gate.set_policy(Policy.parse("\n".join(reads)))
    person = Person("approve")
    words = tmp_path / "gate.db", "--elicit", "--", *server_command(tmp_path)
    async with over_stdio(
        *words, elicitation_callback=person, validate_tool_results=False
    ) as client:
        for tool, args in calls:
            assert status(await client.call_tool(tool, args)) == "ok"
    assert [(each["tool"], each["args"]) for each in world(tmp_path)] == calls
    writes = [each for each in world(tmp_path) if each["tool"].startswith(WRITES)]
    assert (len(runs), len(writes), len(person.asked)) == (100, 121, 121)
    assert not any("may have run" in question for question in person.asked)


def test_a_call_without_an_id_is_not_passed_on(gate, tmp_path):
    words = *EFFECTGATE, "mcp", "--gate", tmp_path / "gate.db", "--", "cat"  # it echoes
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as proxy:
        for method in ("tools/call", "notifications/other"):
            print(json.dumps({"jsonrpc": "2.0", "method": method}), file=proxy.stdin, flush=True)
        assert json.loads(proxy.stdout.readline())["method"] == "notifications/other"
    assert proxy.returncode == 0


def test_the_example_refunds_once(tmp_path):
    example = Path(__file__).parents[2] / "examples" / "mcp_proxy.py"
    lines = subprocess.check_output([sys.executable, example], cwd=tmp_path, text=True).splitlines()
    assert lines[0].startswith("Pending.")
    assert lines[1:] == ["Refunded 900 for o-1. Refunds so far: 1."] * 2


def test_init_drafts_a_policy_in_which_no_name_is_a_pattern(shop):
    result = CliRunner().invoke(main, ["mcp", "init", "--url", shop.server])
    policy = Policy.parse(result.stdout)
    rulings = [policy.judge(tool, b"{}", None).ruling.name for tool in ("get_env", "mail", "get_x")]
    assert rulings == ["ALLOW", "ASK", "ASK"] and done(shop.folder) == []


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "command after --"),
        (["--url", "127.0.0.1"], "http://"),
        (["--listen", "many", "x"], "--listen takes"),
        (["--wait", "nan", "x"], "number of seconds"),
        (["--", "no-such-server"], "no program 'no-such-server'"),
    ],
)
def test_a_bad_command_line_is_one_clear_line(gate, tmp_path, words, message):
    result = CliRunner().invoke(main, ["mcp", "--gate", str(tmp_path / "gate.db"), *words])
    assert result.exit_code and message in result.stderr and result.stderr.count("\n") == 1


def test_a_server_that_dies_while_its_client_talks_is_reported_in_one_line(gate, tmp_path):
    words = "mcp", "--gate", tmp_path / "gate.db", "--", sys.executable, "-c", "input()"
    pings = (json.dumps({"jsonrpc": "2.0", "id": n, "method": "ping"}) for n in range(50_000))
    ended = subprocess.run(
        [*EFFECTGATE, *words], input="\n".join(pings), capture_output=True, text=True, check=False
    )
    [line] = ended.stderr.splitlines()
    assert ended.returncode and "closed its connection" in line
