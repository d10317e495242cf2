"""One run of bubblewrap."""

import marshal
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from effectgate.confine import environment, syscalls
from effectgate.confine.view import Access, View, real
from effectgate.errors import Misuse

# A terminal sends these to a whole job, and the sandbox is in a session of its own.
_JOB_SIGNALS = (signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH)
SIGNALS = (*_JOB_SIGNALS, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_ISOLATION = (
    "--unshare-user", "--unshare-net", "--unshare-pid", "--unshare-ipc", "--unshare-uts",
    "--unshare-cgroup-try", "--disable-userns", "--cap-drop", "ALL", "--new-session",
    "--die-with-parent",
)  # fmt: skip
_CREDENTIALS, _FD = struct.Struct("iII"), struct.Struct("i")


def find_bubblewrap(view: View) -> str:
    """Never one that an agent could have left on PATH."""
    for folder in map(real, os.get_exec_path()):
        found = shutil.which("bwrap", path=folder)
        if found and Access.WRITE not in (view.access(folder), view.access(real(found))):
            return found
    raise Misuse("`confine` needs bubblewrap 0.8 or later, and `bwrap` is not on PATH. Install it.")


def _memory_file(content: bytes) -> int:
    with open(file := os.memfd_create("effectgate"), "wb", closefd=False) as writer:
        writer.write(content)
    os.lseek(file, 0, os.SEEK_SET)
    return file


class Sandbox:
    """Its command waits for `start`. All of it is killed if the thread that made it ends."""

    def __init__(
        self,
        bubblewrap: str,
        view: View,
        command: Sequence[str],
        variables: Mapping[str, str],
        sidecars: int,
    ) -> None:
        # The variables are not bubblewrap's own, which obeys LD_PRELOAD outside the sandbox, nor
        # among its arguments, which other users can read.
        orders = [*command], {**variables}, environment.PROXY, environment.gate_paths(sidecars)
        launcher = Path(__file__).with_name("launcher.py").read_text()
        with ExitStack() as passed:
            seccomp = _memory_file(syscalls.program())
            self._channel, inner_end = socket.socketpair()
            self._channel.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
            fds = _memory_file(marshal.dumps(orders)), inner_end.detach(), os.dup(2)
            for fd in (seccomp, *fds):
                passed.callback(os.close, fd)
            options = *_ISOLATION, "--seccomp", str(seccomp), *view.mounts()
            python = str(real(sys.executable)), "-I", "-S", "-c", launcher, *map(str, fds)
            self.process = subprocess.Popen(
                [bubblewrap, *options, "--", *python],
                env={"LC_ALL": "C.UTF-8"},
                stderr=subprocess.PIPE,
                pass_fds=(seccomp, *fds),
                start_new_session=True,
            )
        self._take_listeners(1 + sidecars)

    def _take_listeners(self, count: int) -> None:
        room = socket.CMSG_SPACE(_CREDENTIALS.size) + socket.CMSG_SPACE(count * _FD.size)
        is_ready, extras, _, _ = self._channel.recvmsg(1, room)
        if not is_ready:
            cause = self.process.communicate()[1].decode(errors="replace").strip()
            raise Misuse(
                f"Nothing was run, because the sandbox could not be made: {cause!r}. `confine`"
                " needs bubblewrap 0.8 or later, and a kernel that lets this user make user"
                " namespaces."
            )
        received = {kind: data for _, kind, data in extras}
        self._pid: int = _CREDENTIALS.unpack(received[socket.SCM_CREDENTIALS])[0]
        self.proxy_listener, *self.gate_listeners = (
            socket.socket(fileno=fd) for (fd,) in _FD.iter_unpack(received[socket.SCM_RIGHTS])
        )

    def start(self) -> None:
        self._channel.send(b".")

    def send_signal(self, number: int) -> None:
        if self.process.poll() is None:
            with suppress(ProcessLookupError):
                (os.killpg if number in _JOB_SIGNALS else os.kill)(self._pid, number)

    def close(self) -> None:
        with self._channel, self.process:
            self.process.kill()
