"""One real sandbox, behind a sidecar, against servers on loopback."""

import itertools
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from confine.rig import PATIENCE, Agent, Site
from effectgate import Gate, Policy
from effectgate.sidecar.server import Server

serial = itertools.count()


@pytest.fixture(scope="module")
def world(bubblewrap, tmp_path_factory, pem):
    folder = tmp_path_factory.mktemp("network")
    (workspace := folder / "work").mkdir()
    with ExitStack() as stack:
        model, bank, other = (stack.enter_context(Site()) for _ in range(3))
        vault = stack.enter_context(Site(pem))
        policy = Policy.parse(f"""
            default = "allow"
            network.free = "{model.host}"
            tools.pay.hosts = ["{bank.host}", "{vault.host}"]
            tools.held.hosts = "{bank.host}"
            rule = [{{ tool = "held", then = "ask" }}]
        """)
        server = stack.enter_context(Server(folder / "gate.db", "127.0.0.1:0", {"default": policy}))
        token = server.tokens.create("confined", "agent")
        dana, stranger = (
            stack.enter_context(Gate(server.url, token=server.tokens.create(role, role)))
            for role in ("approver", "agent")
        )
        options = "--gate", server.url, "--read", pem
        agent = stack.enter_context(Agent(*options, cwd=workspace, env={"EFFECTGATE_TOKEN": token}))
        agent.do(
            "import httpx, requests, ssl",
            "from urllib.request import urlopen",
            "from effectgate import Gate",
            "gate = Gate(os.environ['EFFECTGATE_URL'])",
            f"bank, vault, pem = {bank.url!r}, {vault.url!r}, {str(pem)!r}",
            "0",
        )
        yield SimpleNamespace(**locals())


@pytest.fixture
def it(world):
    for site in (world.model, world.bank, world.other, world.vault):
        site.paths, site.connections = [], 0
        site.was_cut.clear()
    world.run = f"run-{next(serial)}"
    world.agent.do(f"run = {world.run!r}", "0")
    yield world
    world.dana.cancel(world.run)


def take_permit(it, tool="pay"):
    submit = f"verdict = gate.submit(run, 'k{next(serial)}', {tool!r}, {{'n': {next(serial)}}})"
    return it.agent.do(submit, "verdict.kind")


def finish(it):
    it.agent.do("gate.finish(verdict.permit, None)")


def test_the_gated_call_succeeds_and_the_same_code_outside_it_does_not(it):
    assert (
        it.agent.do(
            "def pay(amount): return urlopen(f'{bank}/pay/{amount}').read().decode()",
            "with gate.run(run): paid = gate.effect(pay)(5)",
            "paid",
        )
        == "ok"
    )
    assert it.agent.fails("pay(6)") == "HTTPError"
    assert (it.bank.paths, it.bank.connections) == (["/pay/5"], 1)


def test_a_direct_socket_reaches_nothing_even_under_a_permit(it):
    take_permit(it)
    for site in (it.bank, it.model):
        assert it.agent.fails(f"socket.create_connection({site.server_address})")
        assert it.agent.curl("--noproxy", "*", site.url) == 7
        assert site.connections == 0
    assert it.agent.do("[name for _, name in socket.if_nameindex()]") == ["lo"]


def test_curl_in_a_subprocess_needs_a_permit(it):
    https = "--cacert", str(it.pem), it.vault.url
    assert it.agent.curl(it.bank.url) != 0 and it.agent.curl(*https) != 0
    assert it.bank.connections == it.vault.connections == 0
    take_permit(it)
    assert it.agent.curl(it.bank.url) == it.agent.curl(*https) == 0
    assert it.bank.paths == it.vault.paths == ["/"]


def test_the_free_host_needs_no_permit(it):
    assert it.agent.curl(f"{it.model.url}/v1?q=1") == 0
    assert it.model.paths == ["/v1?q=1"]


@pytest.mark.parametrize(
    "post",
    [
        "urlopen(url, body, context=ssl.create_default_context(cafile=pem)).read()",
        "requests.post(url, body, verify=pem).content",
        "httpx.post(url, content=body, verify=ssl.create_default_context(cafile=pem)).content",
    ],
)
def test_standard_clients_carry_a_large_body_both_ways(it, post):
    take_permit(it)
    for name in ("bank", "vault"):
        assert it.agent.do(f"url, body = {name}, os.urandom(3 << 20)", f"{post} == body") is True
    assert it.bank.paths == it.vault.paths == ["/"]


def test_a_permit_opens_only_its_own_tools_hosts(it):
    assert take_permit(it, "write_note") == "released"
    assert it.agent.curl(it.bank.url) != 0
    take_permit(it)
    assert it.agent.curl(it.other.url) != 0
    assert it.bank.connections == it.other.connections == 0


def test_a_hold_opens_nothing_until_it_is_approved_and_released(it):
    submit = "gate.submit(run, 'k', 'held', {}).kind"
    assert it.agent.do(submit) == "held"
    [hold] = it.dana.pending(run=it.run)
    assert it.agent.fails(f"gate.approve({hold.id!r}, by='me')") == "Forbidden"
    it.dana.approve(hold.id, by="dana")
    assert it.agent.curl(f"{it.bank.url}/early") != 0
    assert it.agent.do(submit) == "released"
    assert it.agent.curl(f"{it.bank.url}/released") == 0
    assert it.bank.paths == ["/released"]


def test_another_agents_permit_opens_nothing(it):
    assert it.stranger.submit(it.run, "k", "pay", {}).kind == "released"
    assert it.agent.curl(it.bank.url) != 0
    assert it.bank.connections == 0


def test_a_request_after_cancel_opens_no_connection(it):
    take_permit(it)
    [still_running] = it.dana.cancel(it.run)
    assert still_running.tool == "pay"
    assert it.agent.fails("urlopen(bank)") == "HTTPError"
    assert it.bank.connections == 0


@pytest.mark.parametrize("ending", ["cancel", "finish"])
def test_a_kept_connection_carries_no_request_after_the_end(it, ending):
    take_permit(it)
    get = "session.get(vault + '/{}', verify=pem).text".format
    assert it.agent.do("session = requests.Session()", get("before")) == "ok"
    it.dana.cancel(it.run) if ending == "cancel" else finish(it)
    assert it.agent.fails(get("after"))
    assert it.vault.paths == ["/before"]


def test_a_pool_serves_one_gated_call_after_another(it):
    last = it.agent.do(
        "session = requests.Session()",
        "for n in range(30):",
        "    permit = gate.submit(run, str(n), 'pay', {'n': n}).permit",
        "    gate.finish(permit, session.get(f'{vault}/{n}', verify=pem).text)",
        "n",
    )
    assert last == 29
    assert it.vault.paths == [f"/{n}" for n in range(30)]


@pytest.mark.parametrize("ending", ["cancel", "finish"])
@pytest.mark.parametrize("name", ["bank", "vault"])
def test_a_transfer_under_way_is_cut_and_does_not_look_complete(it, name, ending):
    take_permit(it)
    start = f"raw = requests.get({name} + '/endless', stream=True, verify=pem).raw"
    assert it.agent.do(start, "raw.read(5).decode()") == "start"
    it.dana.cancel(it.run) if ending == "cancel" else finish(it)
    assert getattr(it, name).was_cut.wait(PATIENCE)
    if name == "bank":  # Python's TLS lets a reset pass for the end
        assert it.agent.fails("raw.read()")


def test_a_cancel_cuts_its_transfer_though_another_run_may_use_the_host(it):
    take_permit(it)
    assert it.agent.do("response = urlopen(bank + '/endless')", "response.status") == 200
    it.agent.do("run += '-second'", "0")
    take_permit(it)
    it.dana.cancel(it.run)
    assert it.bank.was_cut.wait(PATIENCE)
    assert it.agent.curl(it.bank.url) == 0
    finish(it)


def test_a_lapsed_permit_is_cut(it):
    status = it.agent.do(
        "brief = Gate(os.environ['EFFECTGATE_URL'], lease=1)",
        "brief.submit(run, 'k', 'pay', {})",
        "response = urlopen(bank + '/endless')",
        "brief._session.abandon()",
        "response.status",
    )
    assert status == 200
    assert it.bank.was_cut.wait(PATIENCE)
    assert it.agent.curl(it.bank.url) != 0
    assert it.bank.paths == ["/endless"]


def test_the_host_header_redirects_nothing(it):
    assert it.agent.curl("--header", f"Host: {it.bank.host}", it.model.url) == 0
    assert it.model.last_headers.get_all("Host") == [it.model.host]
    assert "Proxy-Connection" not in it.model.last_headers
    assert it.agent.curl("--header", f"Host: {it.model.host}", it.bank.url) != 0
    assert it.bank.connections == 0
