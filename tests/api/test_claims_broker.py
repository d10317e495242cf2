"""Brokered writes as gated effects: holds, fences and crashes."""

import asyncio
import signal

import pytest

from api.claims_workers import die_in_a_write
from api.support import ALLOW, LONG, eventually, exit_code
from claims.repos import Repo, intent
from effectgate import Conflict, Held, Refused

ASK = 'default = "ask"'


@pytest.fixture
def repo(tmp_path):
    repo = Repo.create(tmp_path / "repo")
    repo.commit({"a": "one\n", "b": "two\n"})
    return repo


@pytest.fixture
def start(open_gate, repo):
    brokers = []

    def start(policy):
        gate = open_gate(policy)
        gate.claims.attach(repo)
        gate.claims.admit(intent("i", "**", {"path": "**", "mode": "delete"}))
        brokers.append(gate.claims.broker("i", repo))
        return gate, brokers[-1]

    yield start
    for broker in brokers:
        broker.close()


def hold_of(write, *args):
    with pytest.raises(Held) as held:
        write(*args)
    return held.value.hold


def test_with_no_policy_a_write_waits_for_a_person(start, repo):
    gate, broker = start(None)
    with pytest.raises(Held, match=r"^The write of 'a' is held for a person") as held:
        broker.write("a", "one\nmore\n")
    hold = held.value.hold
    assert (hold.tool, hold.args["path"], hold.args["added"]) == ("claims.write", "a", "more\n")
    assert hold_of(broker.write, "a", "one\nmore\n").id == hold.id
    assert (repo / "a").read_text() == "one\n"
    gate.approve(hold.id, by="dana")
    broker.write("a", "one\nmore\n")
    assert (repo / "a").read_text() == "one\nmore\n"
    assert gate.verify().effects == 1


def test_an_approval_is_for_one_write(start, repo):
    gate, broker = start(ASK)
    gate.approve(hold_of(broker.append, "a", "x\n").id, by="dana")
    broker.append("a", "x\n")
    hold_of(broker.append, "a", "x\n")
    assert (repo / "a").read_text() == "one\nx\n"


def test_a_rejected_or_edited_write_is_not_made(start, repo):
    gate, broker = start(ASK)
    gate.reject(hold_of(broker.delete, "a").id, by="dana", reason="keep it")
    with pytest.raises(Refused, match=r"^The delete of 'a' was not run: .*keep it"):
        broker.delete("a")
    hold = hold_of(broker.write, "a", "x")
    gate.approve(hold.id, by="dana", args={**hold.args, "path": "b"})
    with pytest.raises(Conflict, match="only approve or reject"):
        broker.write("a", "x")
    assert repo.git("status", "--porcelain") == ""


def test_a_cancelled_run_writes_nothing(start, repo):
    gate, broker = start(ALLOW)
    with gate.run("r"):
        gate.cancel("r")
        with pytest.raises(Refused, match="cancelled"):
            broker.write("a", "x")
    assert repo.git("status", "--porcelain") == ""


def test_a_run_entered_again_makes_each_edit_once(start, repo):
    gate, broker = start(ASK)
    approvals = 0
    while approvals < 20:
        try:
            with gate.run("r"):
                broker.append("a", "x\n")
                broker.append("a", "x\n")
                broker.delete("c")
                broker.write("c", "new\n")
                broker.replace_lines("a", 0, 0, "top\n")
                broker.replace("a", "one", "1")
                broker.rename("c", "d")
                broker.write("b", "last\n")
            break
        except Held as held:
            gate.approve(held.hold.id, by="dana")
            approvals += 1
    assert (approvals, (repo / "a").read_text()) == (8, "top\n1\nx\nx\n")
    assert repo.git("status", "--porcelain").split() == ["M", "a", "M", "b", "??", "d"]


def swap_in_link(repo):
    (repo / "d/f").unlink()
    (repo / "d").rmdir()
    (repo / "d").symlink_to(repo.root.parent)


@pytest.mark.parametrize("opener", ["python"], indirect=True)
@pytest.mark.parametrize(
    ("call", "meanwhile"),
    [
        (("write", "a", "x"), lambda repo: (repo / "a").write_text("theirs")),
        (("delete", "a"), lambda repo: (repo / "a").write_text("theirs")),
        (("rename", "a", "c"), lambda repo: (repo / "c").write_text("theirs")),
        (("write", "d/out", "x"), swap_in_link),
        (("write", "d/out", "x"), lambda repo: repo.git("init", "-q", "d")),
    ],
)
def test_what_changed_while_a_write_waited_is_left_alone(start, repo, threads, call, meanwhile):
    repo.commit({"d/f": ""})
    gate, broker = start(ASK)

    def work():
        with gate.run("r", wait=LONG):
            getattr(broker, call[0])(*call[1:])

    outcome = threads.submit(work)
    [hold] = eventually(gate.pending)
    meanwhile(repo)
    status = repo.git("status", "--porcelain"), repo.git("diff")
    gate.approve(hold.id, by="dana")
    assert isinstance(outcome.exception(LONG), Conflict)
    assert (repo.git("status", "--porcelain"), repo.git("diff")) == status
    assert not (repo / "d/out").exists()


def test_stale_token_never_writes(start, repo):
    gate, broker = start(ALLOW)
    gate.claims.amend({"id": "i", "lease": 0.01})
    eventually(lambda: gate.claims.lookup("i").state == "expired")
    with pytest.raises(Refused, match="'i' is expired"):
        broker.write("a", "x")
    assert gate.claims.admit(intent("i", "a")).kind == "admitted"
    with pytest.raises(Refused, match="token 2, not 1"):
        broker.write("a", "x")
    assert repo.git("status", "--porcelain") == ""


def test_a_write_renews_the_lease(start):
    gate, broker = start(ALLOW)
    before = gate.claims.lookup("i").expires
    broker.write("a", "x")
    assert gate.claims.lookup("i").expires > before


@pytest.mark.parametrize("is_written", [False, True])
def test_the_write_of_a_killed_worker_is_made_once(start, repo, opener, spawn, is_written):
    gate, broker = start(ALLOW)
    with pytest.raises(Conflict, match="Another broker"):
        gate.claims.broker("i", repo)
    broker.close()
    assert exit_code(spawn(die_in_a_write, opener, repo.root, is_written)) == -signal.SIGKILL
    assert (repo / "a").read_text() == "one\n" + "new\n" * is_written
    for _ in range(2):
        with gate.claims.broker("i", repo) as broker, gate.run("r"):
            broker.append("a", "new\n")
    assert (repo / "a").read_text() == "one\nnew\n"
    assert repo.git("status", "--porcelain") == "M a"


def test_tasks_share_a_broker_and_lose_no_write(start, repo):
    gate, broker = start(ALLOW)
    broker.close()

    async def main():
        async with await gate.aio.claims.broker("i", repo) as broker, gate.run("r"):
            await asyncio.gather(*(broker.append("log", f"{n}\n") for n in range(8)))

    asyncio.run(main())
    assert sorted((repo / "log").read_text().split()) == list("01234567")


def test_a_star_claims_nothing_below_the_names_that_it_matches(open_gate, repo):
    repo.commit({"src/top.py": "", "src/a/b.py": "old\n"})
    claims = open_gate(ALLOW).claims
    claims.attach(repo)
    wide = intent("wide", "src/*", {"path": "src/*", "mode": "delete"})
    assert {claims.admit(each).kind for each in (intent("deep", "src/a/b.py"), wide)} == {
        "admitted"
    }
    with claims.broker("wide", repo) as broker:
        broker.write("src/top.py", "new\n")
        with pytest.raises(Refused):
            broker.write("src/a/b.py", "new\n")
        with pytest.raises(Refused):
            broker.delete("src/a/b.py")
    assert (repo / "src/a/b.py").read_text() == "old\n"
