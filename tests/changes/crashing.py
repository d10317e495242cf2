"""A process that is killed just after its n-th commit or call that changes the file system."""

import os
import signal
import sys
from itertools import count

from effectgate import Gate, RolledBack

_CHANGING = {
    os.mkdir, os.rmdir, os.unlink, os.replace, os.rename, os.symlink, os.link, os.fchmod, os.chmod,
    os.fsync, os.write,
}  # fmt: skip

_COMMITS = "SqliteStore.commit", "PostgresStore.commit"


def work(folder, action, change, dies_at):
    points = count(1)

    def watch(frame, event, function):
        if event == "c_return":
            is_point = function in _CHANGING or function.__name__ in ("write", "flush")
            is_point |= function is os.open and frame.f_code.co_name == "_create"
        else:
            is_point = event == "return" and frame.f_code.co_qualname in _COMMITS
        if is_point and next(points) == dies_at:
            os.kill(os.getpid(), signal.SIGKILL)

    with Gate(folder / "gate.db") as gate, gate.run(f"{action} {dies_at}"):
        sys.setprofile(watch)
        harness = gate.harness("agent", folder / "agent")
        if action == "undo":
            harness.undo(change)
        elif action != "open":
            try:
                harness.apply(change, probe=lambda: action == "apply")
            except RolledBack:
                assert action == "fail"
        sys.setprofile(None)
