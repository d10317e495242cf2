"""Opening the inbox, with few holds and with many."""

from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

from benchmarks.harness import Contender, Figure, Figures, refunds, take_turns, timed
from effectgate import Gate
from effectgate.inbox.server import serving
from effectgate.sidecar.tokens import TokenStore

FEW, MANY = 10, 10_000


def opening(folder: Path) -> Figures:
    """The inbox's first page over HTTP, with 10 holds and with 10,000"""
    with ExitStack() as stack:
        openers = [_opener(stack, folder / f"{holds}.db", holds) for holds in (FEW, MANY)]
        _, replay = (open_it(1) for open_it in openers)
        few, many = take_turns(15, *((open_it, 20) for open_it in openers))
    yield Figure(f"{FEW} holds", few / 1000, "ms")
    yield Figure(f"{MANY:,} holds", many / 1000, "ms")
    yield Figure("ratio", many / few, "x", at_most=1.2)
    yield Figure(f"once after a start, to replay {MANY:,} holds", replay * 1000, "ms")


def _opener(stack: ExitStack, path: Path, holds: int) -> Contender:
    with Gate(path) as gate:
        for key, tool, args in refunds(holds):
            gate.submit(f"ticket-{key}", key, tool, args)
    with closing(TokenStore(path)) as tokens:
        token = tokens.create("approver", "approver")
    url = stack.enter_context(serving(path, "127.0.0.1:0")).url
    address = url.removeprefix("http://")
    with closing(HTTPConnection(address)) as browser:
        browser.request("POST", "/login", f"token={token}", {"Origin": url})
        headers = browser.getresponse().headers
    home, cookie = headers["location"], headers["set-cookie"].partition(";")[0]

    def open_it() -> None:
        with closing(HTTPConnection(address)) as browser:
            browser.request("GET", home, headers={"Cookie": cookie})
            assert f"{holds:,} holds waiting" in browser.getresponse().read().decode()

    return lambda count: sum(timed(open_it) for _ in range(count))
