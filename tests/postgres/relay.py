"""Stands between a gate and a cluster, and mistreats one message."""

import socket
import threading
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory


def cut(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


class Relay:
    def __init__(self, cluster, url):
        self._folder = TemporaryDirectory(prefix="egpg-")
        self.target, self.url = cluster.socket, url.replace(str(cluster.folder), self._folder.name)
        path = Path(self._folder.name, cluster.socket.name)
        self._listener = socket.create_server(str(path), family=socket.AF_UNIX)
        self._sockets, self._trap, self._deaf = [], None, set()
        self.sprung = threading.Event()
        self.messages = 0  # from gates. Each waits for its answer, so these are round trips.
        threading.Thread(target=self._accept, daemon=True).start()

    def on(self, marker, action):
        """`action(data, client, server)` gets the next message with `marker`, and all that follow
        it on that connection are dropped. The server's answers are no longer read."""
        self._trap = marker, action

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.socket(socket.AF_UNIX)
                self._sockets += client, server
                if server.connect_ex(str(self.target)):
                    cut(client)
                    continue
                for work in self._requests, self._answers:
                    threading.Thread(target=work, args=(client, server), daemon=True).start()

    def _requests(self, client, server):
        with suppress(OSError):
            while data := client.recv(1 << 20):
                self.messages += 1
                if self._trap and self._trap[0] in data:
                    (_, action), self._trap = self._trap, None
                    self._deaf.add(server)
                    action(data, client, server)
                    self.sprung.set()
                    return
                server.sendall(data)
            cut(server)

    def _answers(self, client, server):
        with suppress(OSError):
            while data := server.recv(65536):
                if server in self._deaf:
                    return
                client.sendall(data)
            if server not in self._deaf:
                cut(client)

    def cut(self):
        cut(*self._sockets)

    def close(self):
        cut(self._listener, *self._sockets)
        for each in self._listener, *self._sockets:
            each.close()
        self._folder.cleanup()
