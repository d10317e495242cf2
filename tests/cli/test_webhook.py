"""`effectgate webhook` against a real HTTP server on loopback."""

import base64
import json
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import islice
from queue import SimpleQueue

import pytest
from standardwebhooks import Webhook

from api.conftest import served  # noqa: F401
from effectgate import Gate, InvalidValue, Policy, webhooks
from effectgate.cli.webhook import pauses

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()
HANG_UP = 0


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"] or 0))
        status = self.server.script.pop(0) if self.server.script else self.server.otherwise
        self.server.requests.put((self.path, dict(self.headers), body, status))
        if status != HANG_UP:
            self.send_response(status)
            self.send_header("location", "/elsewhere")
            self.end_headers()

    do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script, server.otherwise, server.requests = [], 204, SimpleQueue()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def words(receiver, tmp_path):
    (tmp_path / "secret").write_text(SECRET + "\r\n")
    return [
        "webhook", f"http://127.0.0.1:{receiver.server_port}/hook?to=ops",
        "--cursor", str(tmp_path / "cursor"), "--secret-file", str(tmp_path / "secret"),
        "--retry", "0.01",
    ]  # fmt: skip


def taken(receiver):
    return [receiver.requests.get() for _ in range(receiver.requests.qsize())]


def events(receiver):
    found = [webhooks.verify(SECRET, headers, body) for _, headers, body, _ in taken(receiver)]
    return [(event["type"], event["data"]["run"]) for event in found]


def test_an_event_is_retried_under_one_id_and_no_redirect_is_followed(desk, receiver, words):
    first, _ = desk.hold({"amount": 900}, run="a"), desk.hold({}, run="b")
    receiver.script += 500, HANG_UP, 302, 307, 429
    assert "HTTP 500; again in" in desk.ok(*words, "--once")
    requests = taken(receiver)
    assert [status for *_, status in requests] == [500, HANG_UP, 302, 307, 429, 204, 204]
    assert {path for path, *_ in requests} == {"/hook?to=ops"}
    ids = [headers["webhook-id"] for _, headers, *_ in requests]
    assert ids[:6] == [ids[0]] * 6
    assert ids[6] != ids[0]
    for _, headers, body, _ in requests[:6]:
        hold = Webhook(SECRET).verify(body, headers)["data"]["hold"]
        assert (hold["id"], hold["args"]) == (first, {"amount": 900})


def test_a_start_skips_old_history_and_a_restart_sends_what_it_missed(desk, receiver, words):
    waiting = desk.hold({}, run="waiting")
    desk.gate.reject(desk.hold({}, run="old"), by="dana")
    desk.ok(*words, "--once")
    assert events(receiver) == [("hold.pending", "waiting")]
    desk.ok(*words, "--once")
    assert events(receiver) == []
    desk.gate.approve(waiting, by="dana")
    desk.gate.reject(desk.hold({}, run="new"), by="dana")
    desk.ok(*words, "--once")
    assert events(receiver) == [
        ("hold.approved", "waiting"), ("hold.pending", "new"), ("hold.rejected", "new")
    ]  # fmt: skip


def test_a_sender_killed_during_an_outage_loses_nothing(desk, receiver, words):
    desk.hold({}, run="a")
    command = [sys.executable, "-m", "effectgate", *words, "--gate", desk.path]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as sender:
        try:
            receiver.requests.get(timeout=60)
            receiver.otherwise = 503
            desk.hold({}, run="b")
            refused = receiver.requests.get(timeout=60)
        finally:
            sender.kill()
    receiver.otherwise = 200
    desk.ok(*words, "--once")
    requests = taken(receiver)
    assert {headers["webhook-id"] for _, headers, *_ in requests} == {refused[1]["webhook-id"]}
    assert (json.loads(requests[-1][2])["data"]["run"], requests[-1][3]) == ("b", 200)


def test_an_auditors_token_is_enough_through_a_sidecar(desk, receiver, words, served, tmp_path):  # noqa: F811
    url, tokens = served
    (tmp_path / "token").write_text(tokens.create("hook", "auditor", "webhooks"))
    with Gate(url, token=tokens.create("bot", "agent", "webhooks")) as agent:
        agent.submit("remote", "k", "refund", {})
    desk.ok(*words, "--once", "--gate", url, "--token-file", str(tmp_path / "token"))
    assert events(receiver) == [("hold.pending", "remote")]


def test_gone_stops_the_sender_and_keeps_the_event(desk, receiver, words):
    desk.hold({})
    receiver.script.append(410)
    assert "410 Gone" in desk.error(*words, "--once")
    desk.ok(*words, "--once")
    assert events(receiver) == [("hold.pending", "r")] * 2


def test_a_cursor_from_elsewhere_is_refused(desk, receiver, words, tmp_path):
    desk.hold({})
    for content in '{"cursor":1,"id":"msg_0"}', '{"cursor":7}', "":
        (tmp_path / "cursor").write_text(content)
        assert "Give another file" in desk.error(*words, "--once")
    assert taken(receiver) == []


def test_a_bad_url_or_secret_is_refused(desk, words, tmp_path, monkeypatch):
    for url in "ftp://127.0.0.1/", "http://me:pw@127.0.0.1/", "http://127.0.0.1:x/", "nothing":
        assert "URL" in desk.error("webhook", url, *words[2:], "--once")
    (tmp_path / "secret").write_text("whsec_c2hvcnQ=")
    assert "24 to 64" in desk.error(*words, "--once")
    monkeypatch.delenv("EFFECTGATE_WEBHOOK_SECRET", raising=False)
    assert "signing secret" in desk.error(*words[:4], "--once", status=2)
    monkeypatch.setenv("EFFECTGATE_WEBHOOK_SECRET", SECRET)
    desk.ok(*words[:4], "--once")


@pytest.mark.parametrize("format", ["json", "slack"])
def test_secret_and_huge_arguments_stay_out_of_the_body(desk, receiver, words, format):
    desk.gate.set_policy(Policy.parse('[tools]\nrefund = { secret = ["pin"] }'))
    desk.hold({"pin": "hunter2"}, run="a")
    desk.hold({"text": "x" * 1_000_000}, run="b")
    desk.ok(*words, "--once", "--format", format)
    secret, huge = (body for _, _, body, _ in taken(receiver))
    assert b"[secret " in secret
    assert b"hunter2" not in secret
    assert len(huge) < 20_000


def test_an_agents_text_is_no_markup_or_mention_in_slack(desk, receiver, words):
    hostile = "<!channel> <@U1> @here *bold* <https://example.com|ok> &amp; :x: \u202e\n"
    args = {hostile: hostile, "long": "<" * 5000} | {f"z{n}": n for n in range(60)}
    desk.ok(*words, "--once")
    hold = desk.hold(args, run=hostile, tool=hostile)
    desk.gate.reject(hold, by=hostile, reason=hostile)
    desk.ok(*words, "--once", "--format", "slack")
    messages = [json.loads(body) for _, _, body, _ in taken(receiver)]
    assert [it["text"] for it in messages] == [
        f"Hold {hold} is {s}" for s in ("pending", "rejected")
    ]
    for message in messages:
        texts = [block["text"] for block in message["blocks"]]
        assert {(it["type"], it["emoji"]) for it in texts} == {("plain_text", False)}
        assert len(texts) <= 50
        assert max(len(it["text"]) for it in texts) <= 3000
        shown = "".join(it["text"] for it in texts)
        assert "&lt;!channel&gt;" in shown
        assert "42 more arguments" in shown
        assert not set(shown) & set("<>\u202e\n")


def test_verify_refuses_what_is_changed_unsigned_or_old():
    now, body = int(time.time()), b'{"a":1}'
    good = webhooks.sign(SECRET, "msg_1", now, body)
    rotating = {name.title(): value for name, value in good.items()}
    rotating["Webhook-Signature"] = f"v1,é {good['webhook-signature']}"
    assert webhooks.verify(SECRET, rotating, body) == {"a": 1}
    for headers, sent in (
        (good, b'{"a":2}'),
        (good | {"webhook-id": "msg_2"}, body),
        (good | {"webhook-timestamp": str(now + 1)}, body),
        (good | {"webhook-timestamp": "nan"}, body),
        (good | {"webhook-signature": ""}, body),
        (webhooks.sign("A" * 32, "msg_1", now, body), body),
        (webhooks.sign(SECRET, "msg_1", now - 3600, body), body),
        (webhooks.sign(SECRET, "msg_1", now + 3600, body), body),
    ):
        with pytest.raises(InvalidValue):
            webhooks.verify(SECRET, headers, sent)


def test_pauses_double_up_to_five_minutes():
    for number, pause in enumerate(islice(pauses(1), 20)):
        assert 0.75 <= pause / min(2**number, 300) <= 1
