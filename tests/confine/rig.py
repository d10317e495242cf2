"""Servers on loopback that record what reaches them, and an agent that does as it is told."""

import json
import os
import ssl
import subprocess
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CONFINE = [sys.executable, "-m", "effectgate", "confine"]
PATIENCE = 30
OBEY = """
import json, sys
names = {}
for line in sys.stdin:
    *statements, last = json.loads(line)
    try:
        exec("\\n".join(statements), names)
        print(json.dumps(eval(last, names), default=repr), flush=True)
    except Exception as error:
        print(json.dumps({"raised": type(error).__name__, "message": str(error)}), flush=True)
"""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.connections += 1

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.paths.append(self.path)
        self.server.last_headers = self.headers
        self.send_response(200)
        if self.path == "/endless":
            self.end_headers()
            self.wfile.write(b"start")
            with suppress(OSError):
                self.rfile.read()
            self.server.was_cut.set()
        else:
            self.send_header("Content-Length", str(len(body or b"ok")))
            self.end_headers()
            self.wfile.write(body or b"ok")

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    def __init__(self, pem=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.paths, self.connections, self.was_cut = [], 0, threading.Event()
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if pem else 'http'}://{self.host}"
        if pem:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(pem)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        pass

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Agent(subprocess.Popen):
    def __init__(self, *options, cwd, env=None):
        super().__init__(
            [*CONFINE, *map(str, options), "--", sys.executable, "-c", OBEY],
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.do("import os, socket, subprocess, sys", "from pathlib import Path", "0")

    def do(self, *lines):
        """The value of the last line, or what was raised."""
        print(json.dumps(lines), file=self.stdin, flush=True)
        return json.loads(self.stdout.readline() or self.stderr.read())

    def fails(self, *lines):
        answer = self.do(*lines)
        assert isinstance(answer, dict) and "raised" in answer, answer
        return answer["raised"]

    def curl(self, *words):
        command = ["curl", "--silent", "--fail", "--max-time", str(PATIENCE), *words]
        return self.do(f"subprocess.run({command}, stdout=subprocess.DEVNULL).returncode")


def confine(*words, cwd, env=None, prefix=()):
    return subprocess.run(
        [*prefix, *CONFINE, *map(str, words)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
