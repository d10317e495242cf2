"""A relay between two Unix sockets, whose connections can be cut."""

import socket
import threading
from contextlib import suppress
from pathlib import Path


class Relay:
    def __init__(self, path: Path, target: Path) -> None:
        self._target = str(target)
        self._listener = socket.create_server(str(path), family=socket.AF_UNIX)
        self._sockets: set[socket.socket] = set()
        self._sign: bytes | None = None
        self.has_lost = threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def lose_reply(self, sign: bytes | None) -> None:
        """Cut the connection in place of the next reply that has these bytes. None disarms it."""
        self.has_lost.clear()
        self._sign = sign

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, socket.socket(socket.AF_UNIX) as server, suppress(OSError):
            server.connect(self._target)
            self._sockets.add(client)
            replies = threading.Thread(target=self._pass, args=(server, client, True), daemon=True)
            replies.start()
            self._pass(client, server, False)
            replies.join()
            self._sockets.discard(client)

    def _pass(self, source: socket.socket, sink: socket.socket, is_reply: bool) -> None:
        with suppress(OSError):
            while data := source.recv(65536):
                if is_reply and (sign := self._sign) is not None and sign in data:
                    self._sign = None
                    self.has_lost.set()
                    break
                sink.sendall(data)
        _cut(source, sink)

    def cut(self) -> None:
        _cut(*self._sockets.copy())

    def close(self) -> None:
        _cut(self._listener)
        self._listener.close()
        self.cut()


def _cut(*sockets: socket.socket) -> None:
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
