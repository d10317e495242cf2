"""What `confine` adds to a start and to a request."""

import statistics
import subprocess
import sys
import threading
from contextlib import ExitStack
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benchmarks.harness import Figure, Figures, timed

FILES, MEGABYTES = 10_000, 200
# Prints the median seconds of a request on a new connection, of one on a kept connection, and of
# a download. Inside the sandbox it holds a permit and goes through the proxy.
AGENT = f"""
import os, statistics, sys, timeit
from http.client import HTTPConnection
from urllib.request import urlopen
from effectgate import Gate

host = sys.argv[1]
kept = HTTPConnection(host)
if "http_proxy" in os.environ:
    gate = Gate(os.environ["EFFECTGATE_URL"])
    gate.submit("run", str(os.urandom(8)), "fetch", {{}})
    kept = HTTPConnection(os.environ["http_proxy"].removeprefix("http://"))
    kept.set_tunnel(host)

def again(path):
    kept.request("GET", path)
    response = kept.getresponse()
    while response.read(1 << 20):
        pass

for work, count in (
    (lambda: urlopen(f"http://{{host}}/").read(), 300),
    (lambda: again("/"), 300),
    (lambda: again("/{MEGABYTES}"), 3),
):
    print(statistics.median(timeit.repeat(work, number=1, repeat=count)))
"""


class _Handler(BaseHTTPRequestHandler):
    protocol_version, wbufsize, disable_nagle_algorithm = "HTTP/1.1", -1, True

    def do_GET(self) -> None:
        megabytes = int(self.path[1:] or 0)
        self.send_response(200)
        self.send_header("Content-Length", str(megabytes * 10**6))
        self.end_headers()
        for _ in range(megabytes):
            self.wfile.write(bytes(10**6))

    def log_message(self, *_: object) -> None:
        pass


def added_time(folder: Path) -> Figures:
    """`effectgate confine` on a SQLite journal, against a server on loopback"""
    (workspace := folder / "work").mkdir()
    run = partial(subprocess.check_output, cwd=workspace)
    confine = [sys.executable, "-m", "effectgate", "confine", "--gate", str(folder / "gate.db")]
    confine += "--policy", str(folder / "policy.toml"), "--"
    with ExitStack() as stack:
        free, gated = (_serve(stack) for _ in range(2))
        policy = f'network.free = "{free}"\ntools.fetch = {{ kind = "read", hosts = "{gated}" }}'
        (folder / "policy.toml").write_text(policy)
        for way, prefix, host in (
            ("direct", [], free),
            ("free host", confine, free),
            ("under a permit", confine, gated),
        ):
            new, kept, bulk = map(float, run([*prefix, sys.executable, "-c", AGENT, host]).split())
            yield Figure(f"{way}: request on a new connection", new * 1000, "ms")
            yield Figure(f"{way}: request on a kept connection", kept * 1000, "ms")
            yield Figure(f"{way}: download", MEGABYTES / bulk, "MB/s")
    for count in (0, FILES):
        for number in range(count):
            (workspace / f"{number}.py").write_text("pass\n" * 1000)
        seconds = statistics.median(timed(partial(run, [*confine, "true"])) for _ in range(5))
        yield Figure(f"start and end, {count:,} files in the workspace", seconds * 1000, "ms")


def _serve(stack: ExitStack) -> str:
    server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), _Handler))
    threading.Thread(target=server.serve_forever).start()
    stack.callback(server.shutdown)
    return f"127.0.0.1:{server.server_port}"
