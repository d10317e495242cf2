"""Who gets in, from where, and with which rights."""

import json
import re
import signal
import ssl
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from effectgate import Conflict, Gate, GateError, InvalidValue
from effectgate.inbox import app, logins
from effectgate.inbox.server import serving
from inbox.people import Person, hold, words


def test_nothing_is_shown_or_done_without_a_login(gate, url, tokens):
    held = hold(gate)
    with Person(url) as stranger:
        for token in "", "egt_wrong", tokens.create("bot", "agent"):
            assert stranger.log_in(token).status_code == 401
        answers = [stranger.get(path, params={"id": held.id}) for path in app._PAGES]
        stranger.base_url = f"{url}/at/guess"
        answers += [stranger.get(path, params={"id": held.id}) for path in app._PAGES]
        answers += [stranger.post(path, params={"id": held.id}) for path in app._ACTIONS]
    assert {(each.status_code, "refund" in each.text) for each in answers} == {(401, False)}


def test_a_login_leads_to_the_page_that_was_asked_for_and_to_no_other_site(gate, url, tokens):
    held, token = hold(gate), tokens.create("dana", "approver")
    with Person(url) as dana:
        assert dana.fill_in(dana.open(held), "/login", token=token).url.params["id"] == held.id
        dana.follow_redirects = False
        answer = dana.log_in(token, then="//elsewhere.test/")
    assert re.fullmatch(r"/at/[\w-]{22}/", answer.headers["location"])
    assert "HttpOnly" in answer.headers["set-cookie"] and token not in answer.headers["set-cookie"]


def test_a_login_needs_both_its_cookie_and_its_path(url, dana, log_in):
    kim, cookie = log_in("kim"), {"Cookie": f"{app.COOKIE}={dana.cookies[app.COOKIE]}"}
    with Person(url) as other:
        assert other.get(dana.base_url, headers=cookie).status_code == 200
        assert other.get(dana.base_url).status_code == 401
        for elsewhere in url, kim.base_url, f"{url}/at/é/":
            answer = other.get(elsewhere, headers=cookie)
            assert answer.status_code == 401 and dana.base_url.path[:-1] not in answer.text


def test_a_login_ends_by_revoking_logging_out_or_time(tokens, log_in, monkeypatch):
    dana, kim = log_in("dana"), log_in("kim")
    tokens.revoke("dana")
    assert (dana.get("/").status_code, kim.get("/").status_code) == (401, 200)
    assert kim.fill_in(kim.get("/"), "/logout").status_code == 401
    monkeypatch.setattr(logins, "LOGIN_SECONDS", 0)
    assert log_in("lee").get("/").status_code == 401


def test_an_auditor_looks_and_cannot_act(gate, log_in):
    held, auditor = hold(gate), log_in("ann", "auditor")
    page = auditor.open(held)
    assert "900" in words(page) and "/approve" not in page.text
    assert auditor.get("/run?id=r").status_code == 200
    csrf = re.search(r'name="csrf" value="(.*?)"', page.text)[1]
    for path in app._ACTIONS:
        answer = auditor.post(path, data={"csrf": csrf, "id": held.id, "reason": ""})
        assert answer.status_code == 403 and "as an auditor" in words(answer)
    assert gate.pending() == [held]


def test_a_token_sees_its_own_namespace_only(gate, path, log_in):
    held, eve = hold(gate), log_in("eve", "admin", "eu")
    assert "0 holds" in words(eve.get("/")) and eve.open(held).status_code == 404
    with Gate(path, namespace="eu") as theirs:
        hold(theirs)
    assert "1 hold " in words(eve.get("/"))


def test_another_site_cannot_send_a_form(gate, url, dana):
    held = hold(gate)
    page = dana.open(held)
    for csrf in "", "guess", "é":
        assert dana.fill_in(page, "/approve", csrf=csrf).status_code == 403
    for origin in "http://elsewhere.test", url + "0", "null", "":
        dana.headers["Origin"] = origin
        assert dana.fill_in(page, "/approve").status_code == dana.log_in("x").status_code == 403
    assert dana.get("/approve", params={"id": held.id}).status_code == 405
    assert gate.pending() == [held]


def test_only_allowed_host_names_are_answered_and_always_with_a_strict_policy(dana):
    hosts = {"rebound.test:80": 421, "localhost.rebound.test": 421, "localhost:1@x": 421}
    for host, status in (hosts | {"approvals.test": 200, "[::1]:80": 200, "[::1]": 200}).items():
        answer = dana.get("/", headers={"Host": host})
        assert answer.status_code == status
        policy = answer.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy


def test_a_form_that_is_too_large_or_garbled_is_refused(dana):
    assert dana.log_in("x" * app.MAX_LOGIN_BYTES).status_code == 413
    assert dana.post("/reject", content=b"reason=%ff").status_code == 400


def test_an_unfit_address_is_refused(path, url):
    for listen, hosts, error, cause in [
        ("0.0.0.0:0", [], InvalidValue, "needs TLS"),
        ("7412", [], InvalidValue, "HOST:PORT"),
        ("127.0.0.1:0", ["*"], InvalidValue, "not a host name"),
        (url.removeprefix("http://"), [], Conflict, "in use"),
    ]:
        with pytest.raises(error, match=cause), serving(path, listen, hosts):
            pass


def test_a_mistyped_path_never_becomes_a_gate(path):
    with pytest.raises(GateError, match="There is no gate at"), serving(path, "127.0.0.1:0"):
        pass
    assert not path.exists()


def test_mutual_tls_needs_a_certificate_and_keeps_the_cookie_off_plain_http(path, tokens):
    cert, key = path.with_name("own.crt"), path.with_name("own.key")
    making = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        " -subj /CN=own -keyout own.key -out own.crt -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(making.split(), cwd=path.parent, check=True, capture_output=True)
    trust, token = ssl.create_default_context(cafile=cert), tokens.create("dana", "approver")
    with serving(path, "127.0.0.1:0", cert=cert, key=key, client_ca=cert) as served:
        with Person(served.url, trust) as stranger, pytest.raises(httpx.TransportError):
            stranger.log_in(token)
        trust.load_cert_chain(cert, key)
        with Person(served.url, trust) as dana:
            assert "0 holds" in words(dana.log_in(token))
            assert [cookie.secure for cookie in dana.cookies.jar] == [True]


@contextmanager
def command(*given):
    program = [sys.executable, "-m", "effectgate", *map(str, given)]
    with subprocess.Popen(
        program, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as p:
        try:
            yield p.stdout
        finally:
            p.send_signal(signal.SIGTERM)
    assert p.returncode == 0


def test_the_command_says_how_to_make_the_first_token(path, tokens):
    with command("inbox", "--gate", path, "--listen", "127.0.0.1:0") as output:
        first, _, advice = (output.readline() for _ in range(3))
        assert f"effectgate token create NAME --role approver --gate {path}" in advice
        with Person(first.split()[-1]) as dana:
            assert "0 holds" in words(dana.log_in(tokens.create("dana", "approver")))


def test_a_sidecar_releases_what_its_inbox_approved(path, tokens):
    address = "127.0.0.1:0"
    with command("serve", "--gate", path, "--listen", address, "--web", address) as output:
        web, grpc = (json.loads(output.readline())["url"] for _ in range(2))
        with Gate(grpc, token=tokens.create("bot", "agent")) as agent, Person(web) as dana:
            dana.log_in(tokens.create("dana", "approver"))
            dana.fill_in(dana.open(hold(agent)), "/approve")
            assert agent.submit("r", "k", "refund", {"amount": 900}).kind == "released"
