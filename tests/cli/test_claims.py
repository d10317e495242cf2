# ruff: noqa: F811  (the fixture `project` is imported)

import json
import tempfile
import threading
from contextlib import closing

import pytest

from cli.repository import change, project  # noqa: F401
from effectgate import Gate, Policy
from effectgate.sidecar.server import Server
from effectgate.sidecar.tokens import TokenStore

WRITE = {"path": "src/a.txt"}


@pytest.mark.parametrize(
    ("words", "operation"),
    [
        (["a.txt:11-20"], {**WRITE, "regions": [[10, 20]]}),
        (["./a.txt:3,7+,0+"], {**WRITE, "regions": [[2, 3], [7, 7], [0, 0]]}),
        (["m.py::g"], {"path": "src/m.py", "symbol": "g"}),
        (["../docs/**/*.md"], {"path": "docs/**/*.md"}),
        (["../at:12"], {"path": "at:12"}),
        (["../at:12:1-2"], {"path": "at:12", "regions": [[0, 2]]}),
        (["new:5:"], {"path": "src/new:5"}),
        (["new::x:"], {"path": "src/new::x"}),
        (["--read", "a.txt"], {**WRITE, "mode": "read"}),
        (["--append", "../log"], {"path": "log", "mode": "append"}),
        (["--delete", "a.txt"], {**WRITE, "mode": "delete"}),
        (["--contingent", "a.txt"], {**WRITE, "contingent": True}),
        (["--rename", "a.txt", "../b"], {**WRITE, "mode": "rename", "to": "b"}),
        (
            ["--named", "route:/:id=v=2"],
            {"kind": "route", "name": "/:id", "signature": "v=2"},
        ),
    ],
)
def test_targets_are_read_from_the_current_folder(project, words, operation):
    intent = project.declare("a", *words, at=project.root / "src")["intent"]
    assert intent["declaration"]["operations"] == [operation]


def test_an_absolute_path_and_a_dot_name_what_they_do_for_git(project):
    project.declare("a", str(project.root / "log"), ".", at=project.root / "src")
    assert project.ok("list").splitlines()[1:] == ["  write log", "  write src/**"]


@pytest.mark.parametrize("word", ["log:0", "log:5-2", "log:1-", "log:1", "log:a", ""])
def test_a_doubtful_target_is_not_taken_for_a_new_file(project, word):
    (project.root / "log:1").touch()
    project.declare("a", word, status=2)
    assert project.gate.claims.intents() == []


def test_a_waiter_exits_4_until_its_turn(project):
    other = project.worktree("other")
    project.declare("a", "src/a.txt:11-20", "--owner", "first")
    queued = project.declare("b", "src/a.txt:20-22", at=other, status=4)
    assert [each["owner"] for each in queued["conflicts"]] == ["first"]
    project.ok("check", "src/a.txt:21", at=other, status=3)
    (releasing := threading.Timer(0.2, project.gate.claims.release, ["a"])).start()
    project.declare("b", "src/a.txt:20-22", "--wait", "60", at=other)
    releasing.join()
    project.ok("check", "src/a.txt:21", at=other)
    project.ok("check", "src/a.txt:23", at=other, status=3)


@pytest.mark.parametrize("is_queued", [False, True])
def test_a_worktree_cannot_act_for_a_later_intent_with_its_id(project, is_queued):
    if is_queued:
        project.declare("first", "log", "--no-remember")
    project.declare("a", "log", status=4 * is_queued)
    project.gate.claims.release("a")
    project.declare("a", "src", at=project.worktree("other"))
    for words in ["renew"], ["release"], ["amend", "x"], ["check"], ["integrate"]:
        assert project.json(*words, status=3)["reason"] == "revoked"
    project.ok("use", "a")
    assert project.json("renew")["state"] == "admitted"


def test_an_option_or_the_environment_names_another_intent(project):
    project.declare("a", "log")
    assert "works under intent 'a'" in project.ok("declare", "b", "src", status=1)
    project.ok("declare", "b", "src", "--no-remember")
    assert project.json("renew")["id"] == "a"
    assert project.json("renew", EFFECTGATE_INTENT="b")["id"] == "b"
    project.ok("release", "--intent", "b", "--fencing-token", "1", status=3)
    assert project.json("release", "--intent", "b")["state"] == "released"
    assert [each["id"] for each in project.json("list", "--all")] == ["a", "b"]


def test_an_amendment_adds_and_a_refused_one_changes_nothing(project):
    project.declare("b", "src/m.py", "--no-remember")
    project.declare("a", "log")
    project.ok("amend", "src/a.txt:1-2", "--depends-on", "b")
    project.ok("amend", "src/m.py::f", status=3)
    project.ok("amend", "x", "--base", "HEAD", status=2)
    project.ok("check", "log", "src/a.txt:2")
    assert project.json("amend", "--replace", "x")["intent"]["depends_on"] == []
    project.ok("check", "log", status=3)


def test_an_intent_as_json_needs_no_repository(project, tmp_path):
    intent = {"id": "a", "base": "v1", "lease": 60.5, "operations": [WRITE]}
    verdict = project.declare("--file", "-", input=json.dumps(intent), at=tmp_path)
    assert verdict["intent"]["declaration"] == {**intent, "owner": "a"}


def test_integration_lands_accepted_work_and_outdates_a_waiter(project):
    mine, other = project.worktree("mine"), project.worktree("other")
    project.declare("a", "src/a.txt:11-20", at=mine)
    project.declare("b", "src/a.txt", at=other, status=4)
    change(mine / "src/a.txt", "line 21", "stray")
    for verb in "check", "integrate":
        project.ok(verb, at=mine, status=3)
    change(mine / "src/a.txt", "stray", "line 21")
    change(mine / "src/a.txt", "line 20", "mine")
    project.ok("integrate", "--accept", "false", at=mine, status=3)
    done = project.json("integrate", "--accept", "grep -q mine src/a.txt", "--worktree", str(mine))
    assert project.git("rev-parse", "main").stdout.strip() == done["commit"]
    assert "mine\nline 21\n" in project.git("show", "main:src/a.txt").stdout
    project.ok("use", "b", at=other, status=5)
    project.git("checkout", "-q", "--detach", "main", at=other)
    project.ok("amend", "--base", "HEAD", at=other)


def test_an_integration_that_needs_a_person_exits_4(project):
    Gate(project.url, Policy.parse('default = "ask"')).close()
    project.declare("a", "log", at=(mine := project.worktree("mine")))
    change(mine / "log", "x", "y")
    assert project.json("integrate", "--message", "Log y", at=mine, status=4)["reason"] == "held"
    project.gate.approve(project.gate.pending()[0].id, by="dana")
    project.ok("integrate", "--message", "Log y", at=mine)
    assert project.git("log", "-1", "--format=%s", "main").stdout == "Log y\n"


def test_a_worktree_remembers_a_sidecar_and_not_its_token(project, tmp_path):
    with (
        tempfile.TemporaryDirectory(prefix="eg") as short,
        Server(project.url, f"unix:{short}/s", {}) as server,
        closing(TokenStore(project.url)) as tokens,
    ):
        (tmp_path / "token").write_text(token := tokens.create("bot", "agent", "default"))
        project.ok("declare", "a", "log", "--gate", server.url, "--token-file", "../token")
        project.ok("check", at=project.root / "src")
        project.ok("renew", EFFECTGATE_URL=server.url)
    assert token not in (project.root / ".git/effectgate-intent.json").read_text()


def test_a_bad_wait_declares_nothing(project):
    project.declare("a", "log", "--wait", "nan", status=2)
    assert project.gate.claims.intents() == []


@pytest.mark.parametrize("is_linked", [False, True])
def test_git_commits_only_what_is_claimed(project, is_linked):
    at = project.worktree("linked") if is_linked else project.root
    project.ok("install-hook", at=at)
    project.declare("a", "src/a.txt:11-20", at=at)

    def commit(*words):
        return project.git("commit", "-qm", "Work", *words, at=at, check=False)

    change(at / "src/a.txt", "line 11", "mine")
    project.git("add", "src", at=at)
    change(at / "log", "x", "stray")
    for words in ["-a"], ["log"]:
        assert "does not claim to write log" in commit(*words).stderr
    assert commit().returncode == 0
    project.git("add", "log", at=at)
    change(at / "log", "stray", "x")
    assert commit().returncode == 1
    change(at / "src/a.txt", "line 12", "mine too")
    assert commit("-a").returncode == 0
    assert project.git("diff", "--name-only", "HEAD~2", "HEAD", at=at).stdout == "src/a.txt\n"


def test_the_installer_leaves_another_hook_alone(project):
    project.git("config", "core.hooksPath", "hooks")
    assert project.ok("install-hook") == project.ok("install-hook", at=project.root / "src")
    (script := project.root / "hooks/pre-commit").write_text("#!/bin/sh\nlint\n")
    assert "claim check --staged" in project.ok("install-hook", status=1)
    assert script.read_text() == "#!/bin/sh\nlint\n"
