"""Headless Chromium against a live LangGraph agent. EFFECTGATE_SCREENSHOTS names a folder."""

import json
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from langchain_core.tools import StructuredTool
from playwright.sync_api import expect, sync_playwright

from effectgate import Policy
from effectgate_adapters.langgraph import Waker
from inbox.people import HOSTILE, UNSEEN, hold
from langgraph_adapter.agents import GO, call, gated_agent

CHROMIUM = os.environ.get("EFFECTGATE_CHROMIUM") or shutil.which("chromium")
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
SIZES = {"desktop": {"width": 1100, "height": 800}, "phone": {"width": 360, "height": 740}}
MARKUP = HOSTILE.partition("\u202e")[0]  # a rule's name has to be printable
ARGS = {"amount": 2**60 + 1, "note": HOSTILE, HOSTILE: [{HOSTILE: "W" * 200}]}
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium: run `make browser`")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        yield browser
        browser.close()


@pytest.fixture
def neighbour():
    """A server on another port of the inbox's host: its address, and all that it was sent."""
    heard = []

    class Recorder(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(f"{self.path}\n{self.headers}")
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(b"<h1>A preview</h1>")

    with ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}", heard
        server.shutdown()


@pytest.fixture
def page(browser, url):
    """At the end, checks that the browser complained of nothing and asked only the inbox."""
    asked, complaints = [], []
    with browser.new_page(viewport=SIZES["desktop"]) as page:
        page.on("request", lambda request: asked.append(request.url))
        page.on("pageerror", complaints.append)
        page.on("console", lambda said: said.type == "verbose" or complaints.append(said.text))
        page.clock.install()
        yield page
    assert [each for each in complaints if "401" not in str(each)] == []
    assert [each for each in asked if not each.startswith(url) or each == f"{url}/owned"] == []


def log_in(page, url, token):
    page.goto(url)
    page.get_by_label("Your token").fill(token)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def test_a_server_on_another_port_is_sent_nothing_of_a_login(browser, url, tokens, neighbour):
    address, heard = neighbour
    with browser.new_page() as page:
        log_in(page, url, tokens.create("dana", "approver"))
        expect(page.locator("h1")).to_have_text("0 holds waiting")
        [cookie], place = page.context.cookies(), page.url.split("/")[-2]
        page.context.add_cookies([{"name": "plain", "value": "arrives", "url": url}])
        with page.expect_navigation():  # from the inbox's page, so that there could be a Referer
            page.evaluate("address => { location.href = address }", address)
        assert page.evaluate("[document.cookie, localStorage.length]") == ["plain=arrives", 0]
        for path in "/at/", "/hold":
            page.goto(address + path)
    assert len(heard) >= 3 and all("plain=arrives" in each for each in heard)
    assert [each for each in heard if cookie["value"] in each or place in each] == []


def test_a_plain_link_opens_under_the_browsers_login_until_that_ends(gate, url, tokens, page):
    link = f"/hold?id={hold(gate).id}"
    log_in(page, url, tokens.create("dana", "approver"))
    home = page.url.removesuffix("/")
    for start in url, f"{url}/at/a-colleagues":
        page.goto(start + link, wait_until="commit")
        page.wait_for_url(home + link)
        expect(page.locator("h1")).to_contain_text("refund")
    with page.expect_navigation():
        page.get_by_role("button", name="Log out").click()
    assert (page.context.cookies(), page.evaluate("localStorage.length")) == ([], 0)
    page.goto(url + link)
    expect(page.locator("h1")).to_have_text("Log in")


def look(page, name):
    """The hostile text is on the page as text, and nothing hides or runs off a phone's edge."""
    page.wait_for_load_state()
    shown = page.locator("main").text_content()
    assert "<img src=/owned" in shown and "\\u202egpj.exe" in shown
    assert not set(UNSEEN) & set(shown)
    assert page.locator("body img, body script").count() == 0
    assert page.evaluate("window.owned") is None
    for size, viewport in SIZES.items():
        page.set_viewport_size(viewport)
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
        if folder := os.environ.get("EFFECTGATE_SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"{name}-{size}.png", full_page=True)


def test_a_person_approves_edits_and_rejects_a_live_agents_calls(gate, tokens, url, page):
    done = []
    refund, mail = f"refund{HOSTILE}", f"mail{HOSTILE}"

    def tool(name):
        def perform(**args):
            done.append((name, args))
            return HOSTILE

        schema = {"type": "object", "properties": {}}
        return StructuredTool(name=name, description="A tool.", args_schema=schema, func=perform)

    rule = f'[[rule]]\nname = {json.dumps(MARKUP)}\ntool = "refund*"\nthen = "ask"'
    gate.set_policy(Policy.parse(f'default = "allow"\n{rule}'))
    turn = [call(refund, **ARGS), call(mail, to=HOSTILE)]
    agent = gated_agent(gate, [tool(refund), tool(mail)], turn)
    waker, press = Waker(agent, gate), page.keyboard.press

    def next_hold(run):
        """It comes to the open list by itself, and is opened by keyboard."""
        expect(page.locator("h1")).to_have_text("0 holds waiting")
        done.clear()
        agent.invoke(GO, {"configurable": {"thread_id": run + HOSTILE}})
        page.clock.fast_forward(1500)  # to the next refresh
        expect(page.locator("h1")).to_have_text("1 hold waiting", timeout=20_000)
        look(page, "list")
        press("j")
        with page.expect_navigation():
            press("Enter")
        assert done == []

    def decide():
        with page.expect_navigation():
            press("Enter")
        return waker.wake(wait=5).output

    log_in(page, url, tokens.create(HOSTILE, "approver"))

    next_hold("approved")
    look(page, "hold")
    expect(page.locator(".whole")).to_contain_text(str(ARGS["amount"]))
    press("a")
    decide()
    assert done == [(refund, ARGS), (mail, {"to": HOSTILE})]

    next_hold("edited")
    with page.expect_navigation():
        press("e")
    draft = page.get_by_label("Arguments, as JSON")
    draft.fill(draft.input_value().replace(str(2**60 + 1), str(2**60 + 3)))
    with page.expect_navigation():
        page.get_by_role("button", name="Show the changes").click()
    expect(page.locator("del, ins")).to_have_text([str(2**60 + 1), str(2**60 + 3)])
    look(page, "edit")
    press("a")
    decide()
    assert done == [(refund, ARGS | {"amount": 2**60 + 3}), (mail, {"to": HOSTILE})]

    next_hold("rejected")
    [held], reason = gate.pending(), HOSTILE.replace("\r\n", "")
    press("r")
    page.keyboard.insert_text(reason)
    messages = decide()["messages"]
    assert done == []
    assert any("gpj.exe" in each.text and "rejected" in each.text for each in messages)
    assert (gate.lookup_hold(held.id).by, gate.lookup_hold(held.id).note) == (HOSTILE, reason)

    page.goto(f"{page.url}hold?id={held.id}")
    look(page, "closed")
    with page.expect_navigation():
        page.locator("h1 a").click()
    expect(page.locator(".timeline")).to_contain_text("rejected by")
    look(page, "timeline")
