"""Each command that ends by itself, as a new process, on a gate that holds some of everything."""

import json
import os
import shlex
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage
from typing import NamedTuple

from benchmarks.wide import inputs
from benchmarks.wide.inputs import call, perform, submit
from benchmarks.wide.places import PATIENT, Place, Places, effectgate
from benchmarks.wide.tables import Clock, Line, Times, chosen, compared, heading
from effectgate import Policy

SIZE = 1000  # effects, holds and cells. A tenth as many intents and files, a hundredth of the rest.
ALL = "SQLite", "sidecar", "PostgreSQL"
JOURNALS = "SQLite", "PostgreSQL"
ONCE = ("SQLite",)  # it takes no gate, or only a file


class Command(NamedTuple):
    name: str
    words: str = ""
    places: Sequence[str] = ALL
    status: int = 0
    stdin: str = ""


# In order: later ones use what earlier ones leave.
COMMANDS = [
    Command("--version", places=ONCE),
    Command("init"),
    Command("pending"),
    Command("approve", "{first}"),
    Command("reject", "{second}"),
    Command("withdraw", "held2 k2"),
    Command("doubts"),
    Command("resolve", "lost k0 --happened"),
    Command("show", "root"),
    Command("limits", "--run root"),
    Command("freeze"),
    Command("unfreeze"),
    Command("hook", stdin="{tool_use}"),
    Command("close", "root"),
    Command("cancel", "held3"),
    Command("memory scan"),
    Command("memory report", "prices v2"),
    Command("memory retract", "{transaction}"),
    Command("memory retractions"),
    Command("claim declare", "mine notes.md"),
    Command("claim use", "mine"),
    Command("claim list"),
    Command("claim amend", "more.md"),
    Command("claim renew"),
    Command("claim check"),
    Command("claim hook", stdin="{edit}"),
    Command("claim integrate"),
    Command("claim release", "--intent i0"),
    Command("claim install-hook", places=ONCE),
    Command("change list", "agent"),
    Command("change show", "agent {change}"),
    Command("change verify", "agent {change}"),
    Command("change undo", "agent {change}"),
    Command("policy check", "../policy.toml", ONCE),
    Command("policy prove", "../policy.toml --tool tool0 --when amount.gt=5000 --then ask", ONCE),
    Command("policy diff", "../policy.toml ../policy.toml", ONCE),
    Command("policy explain", "../policy.toml tool0", ONCE),
    Command("policy replay", "../policy.toml", status=3),
    Command("policy schema", places=ONCE),
    Command("audit verify"),
    Command("audit keygen", "../key", ONCE),
    Command("audit sign", "--key ../key", ONCE),
    Command("audit export", "../export.jsonl"),
    Command("audit anomalies", "--require L0"),
    Command("audit history"),
    Command("token create", "dana --role approver", JOURNALS),
    Command("token list", places=JOURNALS),
    Command("token revoke", "dana", JOURNALS),
    Command("checkpoint", places=JOURNALS),
    Command("copy", "{journal} ../copy.db", JOURNALS),
    Command("audit erase", "--before 0s", JOURNALS),
    Command("archive", "../old.archive --before 0s", JOURNALS),
]


def _worktree(folder: Path, files: int) -> Path:
    """One with a change that is yet to be committed."""
    main, tree = folder / "main", folder / "tree"
    main.mkdir()
    for n in range(files):
        (main / f"m{n}.py").write_text(f"x = {n}\n")
    for words in (
        "init -q",
        "config user.name bench",
        "config user.email bench@example.com",
        "add .",
        "commit -qm Start",
        "worktree add -q ../tree",
    ):
        subprocess.run(["git", *words.split()], cwd=main, check=True)
    (tree / "notes.md").write_text("Notes\n")
    return tree


def _stock(place: Place, tree: Path, size: int) -> dict[str, str]:
    """Fills the gate, and gives what the commands' words refer to."""
    gate, tools = place.gate, size // 100
    harness = gate.harness("agent")
    with gate.run("self"):
        changes = [harness.apply(harness.propose(inputs.setting(n))) for n in range(tools)]
    lost = gate.open_attempt("lost", lease=PATIENT)
    gate.submit_many("lost", [(f"k{n}", "mail", {"n": n}) for n in range(tools)], attempt=lost)
    gate.end_attempt(lost, clean=False)
    (place.folder / "policy.toml").write_text(policy := inputs.guarded(tools))
    gate.set_policy(Policy.parse(policy))
    place.fill([perform("root", -1, "log_in")])
    place.fill([call("open_attempt", f"r{n}", parent="root") for n in range(size // 10)])
    place.fill([perform(f"r{n // 10}", n, f"tool{n % tools}") for n in range(size)])
    place.fill([submit("held", f"held{n}", n, "wire") for n in range(size)])
    place.fill([call("memory.put", f"order:{n}", inputs.small(n)) for n in range(size)])
    place.fill([call("claims.admit", inputs.intent(n)) for n in range(size // 10)])
    holds = {hold.run: hold.id for hold in gate.pending()}
    event = {"hook_event_name": "PreToolUse", "session_id": "s", "tool_use_id": "u"}
    write = {"file_path": str(tree / "notes.md"), "content": "More\n"}
    return {
        "first": holds["held0"],
        "second": holds["held1"],
        "transaction": str(gate.memory.read("order:0").txn),
        "change": changes[-1].id,
        "journal": shlex.quote(place.journal),
        "tool_use": json.dumps({**event, "tool_name": "log_in", "tool_input": {}}),
        "edit": json.dumps({**event, "cwd": str(tree), "tool_name": "Write", "tool_input": write}),
    }


def _pass(places: Places, kind: str, wanted: Sequence[str], clock: Clock, size: int) -> Times:
    times = {}
    with places.new(kind) as place:
        tree = _worktree(place.folder, size // 10)
        known = _stock(place, tree, size)
        # An installed package has its bytecode, whatever this shell says.
        environment = os.environ | {
            "PYTHONDONTWRITEBYTECODE": "",
            "EFFECTGATE_URL": place.url,
            "EFFECTGATE_TOKEN": place.token,
        }
        run: Callable[..., subprocess.CompletedProcess[str]] = partial(
            subprocess.run, cwd=tree, env=environment, capture_output=True, text=True
        )
        for command in COMMANDS:
            if kind in command.places and command.name.split()[0] in wanted:
                words = shlex.split(f"{command.name} {command.words.format(**known)}")
                start = clock()
                ended = run(effectgate(*words), input=command.stdin.format(**known))
                times[command.name] = clock() - start
                assert ended.returncode == command.status, (words, ended.stderr, ended.stdout)
    return times


def commands(folder: Path, only: Sequence[str], cpu: bool) -> Iterator[Line]:
    """Each command with 1,000 effects, holds and cells, and how many times that with 10,000"""
    columns, wanted = chosen(only, ALL, [each.name.split()[0] for each in COMMANDS])
    clock = (lambda: sum(getrusage(RUSAGE_CHILDREN)[:2])) if cpu else time.perf_counter
    with Places(folder) as places:
        results = [
            [_pass(places, kind, wanted, clock, size) for size in (SIZE, SIZE * 10)]
            for kind in columns
        ]
    print()
    yield from heading(["Command"], columns)
    for name in (each.name for each in COMMANDS):
        pairs = [(usual[name], large[name]) if name in usual else None for usual, large in results]
        if any(pairs):
            yield compared([f"`{name}`"], pairs)
