"""Claims for workers that write files themselves: a hook for coding agents, and one for git."""

import os
import shlex
import sys
from pathlib import Path

import click

from effectgate import Conflict, Misuse, Refused
from effectgate.claims import files, paths
from effectgate.claims.desk import insist
from effectgate.cli.agent_edits import MAX_EVENT_BYTES, read_event
from effectgate.cli.connection import Connection, connection_options
from effectgate.cli.failing_closed import FailClosed
from effectgate.cli.options import Seconds, answer, json_option
from effectgate.cli.workplace import (
    Workplace,
    connection_for,
    intent_options,
    neighbours_memo,
    read_memo,
    worktree_around,
)
from effectgate.core.commands import Op
from effectgate.core.resources import clash
from effectgate.core.table import Mode


@click.command()
@click.option(
    "--timeout",
    default=20,
    type=Seconds(1, 3600),
    help="Block the edit if there is no answer by then. Keep it below the agent's own timeout.",
)
@intent_options
@connection_options(required=False)
def hook(
    connection: Connection | None, timeout: float, intent: str | None, fencing_token: int | None
) -> None:
    """Check a coding agent's edit, given as a PreToolUse event on standard input.

    Exits 2 unless the edit is within the intent. Otherwise it prints nothing, which leaves the
    agent's own permission rules in force.

    \b
    Examples:
      effectgate claim hook --timeout 10
    """
    with FailClosed("effectgate blocked this edit.", "Its claim could not be checked", timeout):
        _check_edit(connection, intent, fencing_token)


def _check_edit(given: Connection | None, named: str | None, token: int | None) -> None:
    edit, target = read_event(sys.stdin.buffer.read(MAX_EVENT_BYTES + 1))
    if (worktree := worktree_around(target.parent)) is None:
        return
    path, memo = files.inside(worktree, str(target)), read_memo(worktree)
    whole = Op(paths.file_resource(path), Mode.WRITE, shown=path)
    connection = connection_for(given, memo or neighbours_memo(worktree))
    with connection.open() as gate:
        if memo is None and named is None:
            holders = "".join(
                f" {path} is claimed by intent {each.id!r} of {each.owner!r} ({each.state})."
                for each in gate.claims.intents()
                if any(clash(whole, op) for op in each.ops if not op.contingent)
            )
            raise Refused(
                f"No intent is in use in {worktree.root}.{holders} Write in your own worktree, or"
                " run `effectgate claim declare` in this one.",
                "unclaimed",
            )
        branch = memo.branch if memo else None
        intent = Workplace(gate, connection, worktree, memo, branch, named, token).intent()
        if intent.state == "queued":
            insist(gate.claims.wait(intent.id))  # says whom it waits for
        after = edit.applied(files.read(worktree.root, path) or b"")
        insist(gate.claims.check_write(intent, worktree.root, path, after, promote=True))


@click.command("install-hook")
@json_option
def install_hook(as_json: bool) -> None:
    """Make git run `claim check --staged` before each commit, in every worktree of a repository.

    \b
    Examples:
      effectgate claim install-hook
    """
    if (worktree := worktree_around(Path.cwd())) is None:
        raise Misuse("This needs a git worktree. Run it in one.")
    found = worktree.git("rev-parse", "--path-format=absolute", "--git-path", "hooks")
    script = Path(os.fsdecode(found).removesuffix("\n"), "pre-commit")
    # Without -P, the repository's own modules could stand in for ours.
    line = f"{shlex.quote(sys.executable)} -P -m effectgate claim check --staged || exit 1"
    if not os.path.lexists(script):
        script.parent.mkdir(parents=True, exist_ok=True)
        with script.open("xb") as file:
            file.write(os.fsencode(f"#!/bin/sh\n{line}\n"))
        script.chmod(0o755)
    elif os.fsencode(line) not in script.read_bytes().splitlines():
        raise Conflict(f"{script} exists, and was left as it is. Add this line to it: {line}")
    elif not os.access(script, os.X_OK):
        raise Conflict(f"{script} has the check, but is not executable, so git skips it.")
    answer(as_json, {"hook": str(script)}, [f"{script} checks each commit against its intent."])
