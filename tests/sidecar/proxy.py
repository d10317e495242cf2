"""A relay between two Unix sockets that can lose what the server says."""

import socket
import threading
from contextlib import suppress


class Proxy:
    def __init__(self, path, target):
        self.url, self._target = f"unix:{path}", str(target)
        self._listener = socket.create_server(str(path), family=socket.AF_UNIX)
        self._sockets, self._muted = [], set()
        self.is_down = False
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if self.is_down:
                    client.close()
                    continue
                server = socket.socket(socket.AF_UNIX)
                self._sockets += client, server
                server.connect(self._target)
                for pair in (client, server), (server, client):
                    threading.Thread(target=self._relay, args=pair, daemon=True).start()

    def _relay(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                if source not in self._muted:
                    sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def lose_replies(self):
        """On the connections that are open now."""
        self._muted.update(self._sockets[1::2])

    def cut(self):
        for each in list(self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self.cut()
        for each in self._listener, *self._sockets:
            each.close()
