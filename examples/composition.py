"""Two agents work on one launch with claims, shared memory, approvals and a prompt of their own.

Needs git but no API key: the agents are scripts. The repository, the prompt and the mail folder are
real. After any stop an agent enters its run again, and the gate replays what it has already done.

pip install ".[changes]" && python examples/composition.py
"""

import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from effectgate import Gate, Held, Intent, Policy, Refused

POLICY = """
default = "allow"

[[rule]]
tool = ["send_mail", "harness.apply"]
then = "ask"

[[limit]]
name = "mails"
tool = "send_mail"
per = "run"
calls = 2
"""


def git(repo: Path, *words: str) -> None:
    identity = "-c", "user.name=example", "-c", "user.email=example@example.com"
    subprocess.run(["git", "-C", repo, *identity, *words], check=True, capture_output=True)


class Launch:
    """What the agents can do. Each task is a run below the run "launch"."""

    def __init__(self, gate: Gate, folder: Path) -> None:
        self.gate, self.folder, self.repo = gate, folder, folder / "repo"
        for name in "repo", "agent", "outbox":
            (folder / name).mkdir()
        (self.repo / "price.txt").write_text("9\n")
        git(self.repo, "init", "-b", "main")
        git(self.repo, "add", ".")
        git(self.repo, "commit", "-m", "Start")
        gate.claims.attach(self.repo)
        (folder / "agent" / "prompt.md").write_text("Be brief.")
        self.harness = gate.harness("seller", folder / "agent")

        @gate.effect
        def send_mail(to: str, attachment: str) -> None:
            with (folder / "outbox" / to).open("a") as mailbox:
                mailbox.write((folder / attachment).read_text())

        self.send_mail = send_mail

    def claim(self, task: str, path: str) -> Intent:
        git(self.repo, "worktree", "add", "--detach", f"../{task}")
        wanted = {"id": task, "owner": task, "base": "main", "operations": [{"path": path}]}
        verdict = self.gate.claims.admit(wanted)
        assert verdict.intent is not None, verdict.message
        return verdict.intent

    def publish(self, intent: Intent, path: str, to: str) -> None:
        """Writes the shared price to a file, mails the file, and merges it."""
        claims, worktree = self.gate.claims, self.folder / intent.id
        with self.gate.run(intent.id, parent="launch"), self.gate.memory.transaction() as txn:
            price = txn.get("price")  # each effect below rests on this read
            with claims.broker(intent, worktree) as broker:
                broker.write(path, f"{price}\n")
            with claims.require(intent, path):  # and the mail on the claim as well
                self.send_mail(to, attachment=f"{intent.id}/{path}")
            claims.integrate(intent, worktree, message=f"Put {price} in {path}")
            txn.put(f"published/{path}", price)

    def learn(self, task: str, lesson: str) -> None:
        step = {"op": "append", "address": "files/prompt.md", "value": f" {lesson}"}
        with self.gate.run(task, parent="launch"):
            self.harness.apply(self.harness.propose([step]))


def attempt(title: str, work: Callable[[], object]) -> None:
    try:
        work()
    except Held as held:
        print(f"{title}: held, until a person decides {held.hold.tool}")
    except Refused as refusal:
        print(f"{title}: refused, {refusal.reason}")
    else:
        print(f"{title}: done")


def main(gate: Gate, folder: Path) -> None:
    gate.set_policy(Policy.parse(POLICY))
    launch = Launch(gate, folder)

    def approve() -> None:
        [hold] = gate.pending()
        gate.approve(hold.id, by="dana")

    # The price changes between the approval of a mail and its release: Dana never saw 12.
    gate.memory.put("price", 10)
    pricing = partial(launch.publish, launch.claim("pricing", "price.txt"), "price.txt", "kim")
    attempt("Price of 10", pricing)
    approve()
    gate.memory.put("price", 12)
    attempt("Price of 10, approved", pricing)
    attempt("Price of 12", pricing)  # a new call, which needs an approval of its own
    approve()
    attempt("Price of 12, approved", pricing)

    # The agent changes its own prompt, under the same policy.
    lesson = partial(launch.learn, "lesson", "Prices change.")
    attempt("Lesson", lesson)
    approve()
    attempt("Lesson, approved", lesson)

    # A second agent loses its claim between the approval of its mail and the release.
    flyer = partial(launch.publish, launch.claim("flyer", "flyer.txt"), "flyer.txt", "lee")
    attempt("Flyer", flyer)
    approve()
    gate.claims.release("flyer")
    attempt("Flyer, approved", flyer)

    # The launch is cancelled with one file written, and a mail and a change approved.
    poster = partial(launch.publish, launch.claim("poster", "poster.txt"), "poster.txt", "max")
    boast = partial(launch.learn, "boast", "Promise anything.")
    attempt("Poster", poster)
    approve()
    attempt("Boast", boast)
    approve()
    gate.cancel("launch")
    attempt("Poster, approved", poster)
    attempt("Boast, approved", boast)
    gate.claims.release("poster")  # an intent belongs to no run, so the cancel left it

    print(f"The journal's {gate.verify().records} records give the same verdicts again.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, Gate(Path(name, "gate.db")) as gate:
        main(gate, Path(name))
