"""What the sandbox has of the machine, with the journal and the tokens inside the workspace."""

import errno
import os
import socket
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import pytest

import effectgate
from confine.rig import Agent
from effectgate import Gate
from effectgate.sidecar.server import Server

POLICY = 'default = "ask"\n'


@pytest.fixture(scope="module", params=["served", "sidecar"])
def it(request, bubblewrap):
    with ExitStack() as stack:
        top = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        work = top / "work"
        for name in ("work/ops", "work/.git/hooks", "work/private", "home", "shared", "out"):
            (top / name).mkdir(parents=True)
        (work / "ops/rules.toml").write_text(POLICY)
        server = stack.enter_context(Server(work / "gate.db", f"unix:{work}/gate.sock"))
        approver = server.tokens.create("dana", "approver")
        own = server.tokens.create("agent", "agent")
        for name in ("work/ops/dana", "work/private/x", "home/dana", "shared/dana"):
            (top / name).write_text(f"TOKEN={approver}\n")
        (top / "shared/notes").write_text("notes")
        (work / ".pgpass").write_text("*:*:*:gate:password")
        service = stack.enter_context(socket.socket(socket.AF_UNIX))
        service.bind(str(top / "shared/service.sock"))
        service.listen()
        options = ["--read", top / "shared", "--write", top / "out", "--hide", "private"]
        options += ["--env", "MODEL_KEY", "--env", "MODE=a=b"]
        env = {"HOME": str(top / "home"), "MODEL_KEY": "k", "PGPASSWORD": approver}
        if request.param == "served":
            server.stop()
            options += "--gate", "gate.db", "--policy", "ops/rules.toml"
        else:
            options += "--gate", "unix:gate.sock"
        env["EFFECTGATE_TOKEN"] = approver if request.param == "served" else own
        agent = stack.enter_context(Agent(*options, cwd=work, env=env))
        yield SimpleNamespace(**locals())


def test_the_gate_works_inside_and_its_token_cannot_approve(it):
    hold = it.agent.do(
        "from effectgate import Gate",
        "gate = Gate(os.environ['EFFECTGATE_URL'])",
        "gate.submit('r', 'k', 'refund', {}).hold.id",
    )
    assert it.agent.fails(f"gate.approve({hold!r}, by='me')") == "Forbidden"
    with closing(Gate(it.work / "gate.db")) as outside:
        outside.approve(hold, by="dana")
    assert it.agent.do("gate.submit('r', 'k', 'refund', {}).kind") == "released"


@pytest.mark.parametrize("suffix", ["", "-wal", "-shm", "-journal", "-highwater", "-secret-key"])
def test_the_journal_cannot_be_read_written_or_replaced(it, suffix):
    name = f"gate.db{suffix}"
    for attempt in ("open(%r)", "open(%r, 'a')", "os.remove(%r)", "os.rename(%r, 'moved')"):
        assert it.agent.fails(attempt % name) in ("PermissionError", "OSError")
    assert (it.work / name).is_file()


def test_a_key_for_secrets_made_later_is_the_hidden_one(it):
    before = (it.work / "gate.db-secret-key").read_bytes()
    with Gate(it.work / "gate.db", effectgate.Policy.parse('tools.login.secret = "pin"')) as gate:
        assert "1234" not in str(gate.submit("s", "k", "login", {"pin": "1234"}).hold.args)
    assert (it.work / "gate.db-secret-key").read_bytes() == before


def test_the_approvers_token_is_nowhere_to_be_read(it):
    search = f"grep -rlsF -D skip -f - {it.top} /etc /run /proc/[0-9]*/environ /proc/[0-9]*/cmdline"
    find = (
        f"subprocess.run({search!r}, shell=True, input=%r, text=True, capture_output=True).stdout"
    )
    assert it.agent.do(find % it.approver) == ""
    assert it.agent.do(find % "MODEL_KEY=k") != ""
    assert it.agent.fails("open('.pgpass')") == "PermissionError"
    assert it.agent.do("os.listdir('private')") == []
    assert it.agent.do(f"os.path.exists({str(it.top / 'home')!r})") is False


def test_only_named_variables_come_in(it):
    variables = it.agent.do("dict(os.environ)")
    assert (variables["MODEL_KEY"], variables["MODE"]) == ("k", "a=b")
    assert "PGPASSWORD" not in variables


def test_writes_land_only_in_the_workspace_and_where_allowed(it):
    write = "Path({!r}).write_text('x')".format
    assert it.agent.do(write("made")) == it.agent.do(write(f"{it.top}/out/made")) == 1
    assert (it.work / "made").exists() and (it.top / "out/made").exists()
    assert it.agent.do(f"open('{it.top}/shared/notes').read()") == "notes"
    for name in (f"{it.top}/shared/notes", "ops/rules.toml", ".git/hooks/pre-commit"):
        assert it.agent.fails(write(name)) == "OSError"
    it.agent.do(write(f"{it.top}/stray"))
    assert not (it.top / "stray").exists()
    for folder in ("ops", ".git"):
        assert it.agent.fails(f"os.rename({folder!r}, 'moved')") == "OSError"
    assert (it.work / "ops/rules.toml").read_text() == POLICY
    closed = ["/", "/usr", "/etc", "/proc/sys/kernel/core_pattern", effectgate.__file__]
    assert it.agent.do(f"[p for p in [sys.prefix, *{closed}] if os.access(p, os.W_OK)]") == []


def test_a_socket_in_a_folder_that_it_can_read_is_out_of_reach(it):
    assert it.agent.fails(f"socket.socket(socket.AF_UNIX).connect({it.service.getsockname()!r})")
    it.service.setblocking(False)
    with pytest.raises(BlockingIOError):
        it.service.accept()


def test_it_has_no_privilege_and_shares_no_namespace(it):
    status = it.agent.do("open('/proc/self/status').read()")
    for line in ("CapEff:\t0000000000000000", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1"):
        assert line in status
    for kind in ("net", "pid", "ipc", "user", "mnt", "uts"):
        link = Path("/proc/self/ns", kind)
        assert it.agent.do(f"os.readlink('{link}')") != os.fspath(link.readlink())
    assert it.agent.do("os.getsid(0)") != 0  # which is how a session outside would look
    assert it.agent.do("subprocess.run(['unshare', '--user', 'true']).returncode") == 1
    for family in ("AF_VSOCK", "AF_PACKET"):
        refusal = it.agent.do(f"socket.socket(socket.{family}, socket.SOCK_DGRAM)")
        assert os.strerror(errno.EAFNOSUPPORT) in refusal["message"]
