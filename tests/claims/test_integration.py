"""What is integrated and what is refused. Every edit here is made around the broker."""

import asyncio
from pathlib import Path

import pytest

from claims.repos import intent
from effectgate import InvalidValue, Refused

LINES = "".join(f"line {n}\n" for n in range(100))
FILES = {"a.txt": LINES, "b.txt": "b\n", "log": "one\ntwo\n", ".gitignore": "*.pyc\n"}


def region(start, end, path="a.txt", **fields):
    return {"path": path, "regions": [[start, end]], **fields}


def edit(path, old, new):
    content = path.read_bytes().decode()
    assert old in content
    path.write_bytes(content.replace(old, new, 1).encode())


@pytest.fixture
def claims(gate, repo):
    repo.commit(FILES)
    gate.claims.attach(repo)
    return gate.claims


@pytest.fixture
def start(claims, repo):
    def start(id, *operations, kind="admitted", **fields):
        assert claims.admit(intent(id, *operations, **fields)).kind == kind
        return repo.worktree(id)

    return start


@pytest.fixture
def refused(claims, repo):
    def refused(id, worktree, reason, **options):
        tip = repo.git("rev-parse", "main")
        with pytest.raises(Refused) as caught:
            claims.integrate(id, worktree, **options)
        assert (caught.value.reason, repo.git("rev-parse", "main")) == (reason, tip)
        return str(caught.value)

    return refused


def test_all_kinds_of_change_land_and_the_index_is_left_alone(claims, repo, start):
    work, base = start("a", "new/", "b.txt"), repo.git("rev-parse", "HEAD")
    work.commit({"new/committed": "1"})
    for name in "staged", "café [id].txt", "x.pyc", ".effectgate-tmp-1":
        (work / "new" / name).write_text("2")
    work.git("add", "new/staged", "new/.effectgate-tmp-1")
    (work / "b.txt").write_text("unstaged")
    before = work.git("status", "--porcelain")
    done = claims.integrate("a", work, accept=["test -f new/staged"], message="Add things")
    assert {p.name for p in (repo / "new").iterdir()} == {"café [id].txt", "committed", "staged"}
    assert (repo / "b.txt").read_text() == "unstaged"
    assert (work.git("status", "--porcelain"), repo.git("status", "--porcelain")) == (before, "")
    assert repo.git("log", "-1", "--format=%H %P %s") == f"{done.commit} {base} Add things"
    tree = repo.git("rev-parse", "main^{tree}")
    named = [done.evidence[key] for key in ("base", "tip", "patch_tree", "merged_tree")]
    assert (done.state, named) == ("integrated", [base, base, tree, tree])
    assert done.evidence["commands"] == [
        {"command": "test -f new/staged", "exit_code": 0, "output": ""}
    ]
    assert claims.integrate("a", work).commit == done.commit == repo.git("rev-parse", "main")


def test_a_run_under_a_cancelled_one_starts_no_acceptance_command(gate, claims, start, tmp_path):
    work = start("a", "b.txt")
    (work / "b.txt").write_text("c")
    with gate.run("lead"), gate.run("worker"):
        gate.cancel("lead")
        with pytest.raises(Refused) as refused:
            claims.integrate("a", work, accept=[["touch", str(tmp_path / "ran")]])
    assert refused.value.reason == "cancelled" and not (tmp_path / "ran").exists()


def hidden_by(flag):
    def change(work):
        work.git("update-index", flag, "b.txt")
        (work / "b.txt").write_text("c\n")

    return change


def nested_repository(work):
    type(work).create(work / "inner")


STRAYS = {
    "90 lines deleted": ("a.txt", lambda w: edit(w / "a.txt", LINES[70:-1], "")),
    "undeclared git mv": ("b.txt", lambda w: w.git("mv", "b.txt", "free.txt")),
    "deletion under append": ("log", lambda w: (w / "log").write_text("one\nthree\n")),
    "appended file removed": ("log", lambda w: (w / "log").unlink()),
    "mode change": ("a.txt", lambda w: (w / "a.txt").chmod(0o755)),
    "untracked file": (".env", lambda w: (w / ".env").write_text("x")),
    "committed": ("b.txt", lambda w: w.commit({"b.txt": "c"})),
    "assume-unchanged": ("b.txt", hidden_by("--assume-unchanged")),
    "skip-worktree": ("b.txt", hidden_by("--skip-worktree")),
    "gitlink": ("inner", nested_repository),
}


@pytest.mark.parametrize("case", STRAYS)
def test_no_write_outside_scope(claims, start, refused, case):
    work = start("a", region(10, 13), {"path": "log", "mode": "append"}, "free.txt")
    path, stray = STRAYS[case]
    stray(work)
    assert f" {path}" in claims.inspect("a", work).message.splitlines()[-1]
    assert path in refused("a", work, "unclaimed")


def test_drifting_into_a_neighbour_names_every_file_and_the_holder(claims, start, refused):
    work, _ = start("a", region(10, 13)), start("b", region(14, 20))
    edit(work / "a.txt", "line 11\n", "grown\n" * 5)
    assert claims.inspect("a", work).kind == "admitted"
    edit(work / "a.txt", "line 15\n", "mine\n")
    for n in range(8):
        (work / f"extra{n}").touch()
    assert [clash.holder for clash in claims.inspect("a", work).conflicts] == ["b"]
    message = refused("a", work, "unclaimed")
    assert "changed a.txt:16-16; held by intent 'b'" in message
    assert all(f"created extra{n}" in message for n in range(8))


def test_a_sparse_checkout_deletes_nothing(claims, repo, start):
    repo.commit({"in/x": "1", "out/y": "2"})
    work = start("a", "**", {"path": "**", "mode": "delete"})
    work.git("sparse-checkout", "set", "--sparse-index", "in")
    (work / "in/x").write_text("3")
    done = claims.integrate("a", work, accept=["test -f out/y"])
    assert done.evidence["files"] == {"in/x": "changed"}


def test_staged_looks_at_the_index_that_a_hook_is_given(claims, start, monkeypatch, tmp_path):
    work = start("a", "a.txt")
    (work / "b.txt").write_text("c")
    assert claims.inspect("a", work, staged=True).kind == "admitted"
    monkeypatch.setenv("GIT_INDEX_FILE", str(tmp_path / "index"))
    work.git("add", "-A")
    assert claims.inspect("a", work, staged=True).reason == "unclaimed"


@pytest.mark.parametrize("target", ["../outside", "/nowhere", ".git/config", "link"])
def test_a_link_cannot_lead_out(start, refused, target):
    work = start("a", "link")
    (work / "link").symlink_to(target)
    refused("a", work, "link")


def test_a_link_cannot_send_an_older_one_out(repo, start, refused):
    repo.commit({"old": Path("new/..")})
    work = start("a", "new")
    (work / "new").symlink_to(".")
    assert "'old'" in refused("a", work, "link")


def test_an_empty_patch_and_an_unfinished_merge_are_refused(repo, start, refused):
    work = start("a", "b.txt")
    refused("a", work, "empty")
    work.commit({"b.txt": "mine"})
    repo.commit({"b.txt": "theirs"})
    with pytest.raises(Exception, match="exit status"):
        work.git("merge", "main")
    refused("a", work, "unmerged")


def test_promotion_is_atomic(claims, repo, start, refused):
    work = start("a", {"path": "*.txt", "contingent": True})
    start("b", "b.txt")
    (work / "b.txt").write_text("a")
    assert "'b'" in refused("a", work, "claimed")
    claims.release("b")
    assert claims.inspect("a", work).intent.ops[0].contingent
    assert not claims.integrate("a", work).ops[0].contingent
    assert (repo / "b.txt").read_text() == "a"


def test_stale_token_never_writes(claims, start, refused):
    work, old = start("a", "b.txt"), claims.lookup("a")
    (work / "b.txt").write_text("a")
    claims.release("a")
    refused("a", work, "revoked")
    claims.admit(intent("a", "b.txt"))
    refused(old, work, "revoked")


@pytest.mark.parametrize("through_the_gate", [True, False])
def test_a_renamed_function_stops_its_caller_until_it_is_rebased(
    claims, repo, start, refused, through_the_gate
):
    repo.commit({"lib.py": "def old(): pass\n"})
    work = start("a", {"path": "lib.py", "mode": "read"}, "use.py")
    work.commit({"use.py": "from lib import old\n"})
    renamer = start("b", "lib.py") if through_the_gate else repo
    renamer.commit({"lib.py": "def new(): pass\n"})
    if through_the_gate:
        claims.integrate("b", renamer)
    assert "lib.py" in refused("a", work, "outdated")
    work.git("rebase", "-q", "main")
    assert "amend the base" in refused("a", work, "unclaimed")
    assert claims.amend({"id": "a", "base": "main"}).kind == "admitted"
    edit(work / "use.py", "old", "new")
    claims.integrate("a", work)
    assert (repo / "use.py").read_text() == "from lib import new\n"


def test_a_waiter_goes_on_after_its_blocker(claims, repo, start, refused):
    first, second = start("a", "b.txt"), start("b", "b.txt", kind="queued")
    (first / "b.txt").write_text("b\na\n")
    done = claims.integrate("a", first)
    assert claims.wait("b").reason == "outdated"
    second.git("rebase", "-q", "main")
    claims.amend({"id": "b", "base": done.commit})
    edit(second / "b.txt", "a\n", "a\nb\n")
    claims.integrate("b", second)
    assert (repo / "b.txt").read_text() == "b\na\nb\n"


def test_nobody_is_sent_to_rebase_for_lines_that_only_moved(claims, repo, start):
    old = repo.git("rev-parse", "HEAD")
    reader = start("reader", region(80, 90, mode="read"), "b.txt")
    repo.commit({"a.txt": "top\n" + LINES})
    first = start("a", region(11, 12))
    assert claims.admit(intent("b", region(50, 51), base=old)).kind == "queued"
    second = repo.worktree("b", old)
    edit(first / "a.txt", "line 10\n", "a\na\n")
    claims.integrate("a", first)
    turn = claims.wait("b")
    assert (turn.kind, turn.reason, turn.intent.base) == ("admitted", None, old)
    edit(second / "a.txt", "line 50\n", "b\n")
    (reader / "b.txt").write_text("read")
    claims.integrate_all({"b": second, "reader": reader})
    both = LINES.replace("line 10\n", "a\na\n").replace("line 50\n", "b\n")
    assert (repo / "a.txt").read_text() == "top\n" + both


def test_what_git_cannot_see_still_outdates(claims, repo, start, refused):
    route, old = {"kind": "route", "name": "/pay"}, repo.git("rev-parse", "HEAD")
    caller = start("caller", {**route, "mode": "read"}, "x")
    reader = start("reader", {"path": "log", "mode": "read"}, "y")
    writer = start("writer", route, "b.txt")
    for work, path in (caller, "x"), (reader, "y"), (writer, "b.txt"):
        (work / path).write_text("new")
    claims.integrate("writer", writer)
    start("elsewhere", "log")
    claims.release("elsewhere", finished=True)
    assert "route /pay" in refused("caller", caller, "outdated")
    assert "elsewhere" in refused("reader", reader, "outdated")
    assert claims.admit(intent("late", route, base=old)).reason == "outdated"
    assert claims.admit(intent("late", route)).kind == "admitted"


def test_dependencies_come_first(gate, repo, start, refused):
    works = {"a": start("a", "x"), "b": start("b", "y", depends_on=["a"])}
    (works["a"] / "x").touch()
    (works["b"] / "y").touch()
    refused("b", works["b"], "dependency")
    backwards = dict(reversed(works.items()))
    done = asyncio.run(gate.aio.claims.integrate_all(backwards, accept=["test -f x"]))
    assert [each.commit for each in done] == repo.git("rev-parse", "main^", "main").split()


@pytest.mark.parametrize(("autocrlf", "stored"), [("false", "\r\n"), ("true", "\n")])
def test_line_endings_are_kept(claims, repo, start, autocrlf, stored):
    repo.git("config", "core.autocrlf", autocrlf)
    repo.commit({"w.txt": "1\r\n2\r\n3\r\n4\r\n"})
    works = {"a": start("a", region(0, 1, "w.txt")), "b": start("b", region(3, 4, "w.txt"))}
    edit(works["a"] / "w.txt", "1\r\n", "a\r\na\r\n")
    edit(works["b"] / "w.txt", "4\r\n", "b\r\n")
    claims.integrate_all(works, accept=["true"])
    assert (repo / "w.txt").read_bytes() == b"a\r\na\r\n2\r\n3\r\nb\r\n"
    assert int(repo.git("cat-file", "-s", "main:w.txt")) == 5 * len("x" + stored)


@pytest.mark.parametrize("accept", ["make test", [""], [[]], [["a", 1]], ["a\0"]])
def test_bad_commands_are_named(claims, repo, accept):
    with pytest.raises(InvalidValue, match="command"):
        claims.integrate("a", repo, accept=accept)


def test_files_and_folders_change_places_on_a_branch_that_has_moved(claims, repo, start):
    repo.commit({"folder/x": "1", "data": b"\0\1"})
    swaps = ({"path": path, "mode": "delete"} for path in ("b.txt", "folder/"))
    work = start("a", *swaps, "b.txt/", "fol*", "link", {"path": "data", "mode": "append"})
    work.git("rm", "-rq", "b.txt", "folder")
    work.commit({"b.txt/y": "2", "folder": "3", "link": Path("a.txt"), "data": b"\0\1\2"})
    repo.commit({"later": ""})
    claims.integrate("a", work)
    assert repo.git("diff", "--name-only", work.git("rev-parse", "HEAD"), "main") == "later"


def test_a_name_that_no_claim_can_spell_is_refused(start, refused):
    work = start("a", "**")
    (work / "back\\slash").touch()
    assert "slash" in refused("a", work, "unclaimed")


def test_an_intent_on_named_things_alone_ends_with_no_new_commit(claims, repo, start):
    tip, work = repo.git("rev-parse", "main"), start("a", {"kind": "route", "name": "/pay"})
    assert claims.integrate("a", work).commit == tip == repo.git("rev-parse", "main")
