"""The first program in the sandbox. It is given to `python -c`, and becomes the agent's command.

It listens on the sandbox's addresses and hands the sockets out, so nothing inside has to relay.
"""

import marshal
import os
import signal
import socket
import sys


def launch(orders_fd: int, channel_fd: int, stderr_fd: int) -> None:
    with os.fdopen(orders_fd, "rb") as orders:
        command, environment, proxy_address, gate_paths = marshal.load(orders)
    listeners = [socket.create_server(proxy_address)]
    listeners += [socket.create_server(path, family=socket.AF_UNIX) for path in gate_paths]
    if os.getpgrp() != os.getpid():
        os.setpgid(0, 0)
    for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):  # Python changed these
        signal.signal(number, signal.SIG_DFL)
    with socket.socket(fileno=channel_fd) as channel:
        socket.send_fds(channel, [b"."], [each.fileno() for each in listeners])
        if not channel.recv(1):
            sys.exit(1)
    os.dup2(stderr_fd, 2)
    os.close(stderr_fd)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        hint = "A program outside the workspace and the system's folders needs --read."
        print(
            f"Error: cannot run {command[0]!r} in the sandbox: {error.strerror}.",
            "Is it executable (chmod +x)?" if isinstance(error, PermissionError) else hint,
            file=sys.stderr,
        )
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)


if __name__ == "__main__":
    launch(*map(int, sys.argv[1:]))
