"""A person at a browser with no scripts, who sends only what a page's forms hold."""

import html
import re

import httpx

HOSTILE = (
    "</dd></textarea>\"'><img src=/owned onerror=window.owned=1><script>window.owned=1</script>"
    "{{7*7}}&amp;\u202egpj.exe\u2066\u200b\x1b[2J\x7f\r\n\u3164"
)
UNSEEN = "\u202e\u2066\u200b\x1b\x7f\r\u3164"


class Person(httpx.Client):
    def __init__(self, url, verify=False):
        headers = {"Origin": url}
        super().__init__(
            base_url=url, headers=headers, follow_redirects=True, trust_env=False, verify=verify
        )

    def log_in(self, token, **fields):
        """From then on, a path is one under the login's own."""
        page = self.post(self.base_url.join("/login"), data={"token": token, **fields})
        if page.history:
            self.base_url = page.url.join("./")
        return page

    def open(self, hold):
        return self.get("/hold", params={"id": hold.id})

    def fill_in(self, page, path, **fields):
        target = re.search(rf'action="(\.?{path}[^"]*)"', page.text)
        action, start = target[1], page.text.rindex("<form", 0, target.start())
        form = page.text[start:].partition("</form>")[0]
        hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', form)
        data = {name: html.unescape(value) for name, value in hidden}
        return self.post(page.url.join(html.unescape(action)), data=data | fields)

    def review(self, hold, draft):
        return self.fill_in(self.get("/edit", params={"id": hold.id}), "/edit", draft=draft)


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", page.text)).split())


def hold(gate, run="r", **args):
    return gate.submit(run, "k", "refund", args or {"amount": 900}).hold
