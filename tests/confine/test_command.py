"""Starting, refusing to start, and ending."""

import signal
import sys
from contextlib import closing

import pytest
from click.testing import CliRunner

from confine.rig import PATIENCE, Agent, Site, confine
from effectgate import Gate, InvalidValue, Policy
from effectgate.cli import main
from effectgate.confine import environment
from effectgate.confine.survey import Credentials
from effectgate.confine.view import Access, View
from effectgate.sidecar.listening import ServerTls
from effectgate.sidecar.server import Server
from effectgate.sidecar.tokens import TokenStore
from postgres.cluster import Cluster

pytestmark = pytest.mark.usefixtures("bubblewrap")
DATABASE = "postgresql://gate:password@localhost/gate"
TOUCH = "--", "touch", "ran"


@pytest.fixture
def served(folder):
    (folder / "policy.toml").write_text('default = "allow"')
    return "--gate", "gate.db", "--policy", "policy.toml"


def test_the_status_passes_through_and_nothing_outlives_the_command(folder, served):
    ran = confine(*served, "--", "sh", "-c", "sleep 600 & echo hi >&2; exit 7", cwd=folder)
    assert (ran.returncode, ran.stderr) == (7, "hi\n")  # `sleep` would have kept the pipes open
    with closing(TokenStore(folder / "gate.db")) as tokens:
        [token] = tokens.list()
    assert token.role == "agent" and token.revoked


def test_a_missing_program_is_named(folder, served):
    ran = confine(*served, "--", "no-such-program", cwd=folder)
    assert ran.returncode == 127 and "no-such-program" in ran.stderr


def test_signals_reach_the_command(folder, served):
    with Agent(*served, cwd=folder) as agent:
        agent.do("import signal", "signal.signal(2, lambda *_: os.write(1, b'caught\\n'))")
        agent.send_signal(signal.SIGINT)
        assert agent.stdout.readline() == "caught\n"
        agent.terminate()
        assert agent.wait(PATIENCE) == 128 + signal.SIGTERM


def test_the_command_dies_with_confine(folder, served):
    with Agent(*served, cwd=folder, env={"TMPDIR": str(folder)}) as agent:
        agent.do("subprocess.Popen(['sleep', '600'], start_new_session=True).pid")
        agent.kill()
        assert agent.communicate(timeout=PATIENCE)[0] == ""


def test_replacing_a_protected_file_from_outside_stops_the_agent(folder, served):
    with Agent(*served, cwd=folder) as agent:
        (folder / "draft").write_text('default = "ask"')
        (folder / "draft").replace(folder / "policy.toml")
        assert agent.wait(PATIENCE) == 1
        assert "policy.toml was replaced" in agent.stderr.read()


def test_a_sidecar_with_mutual_tls_is_relayed_and_its_key_stays_outside(folder, pem):
    (work := folder / "work").mkdir()
    (key := work / "client.pem").write_bytes(pem.read_bytes())
    with Server(folder / "gate.db", "127.0.0.1:0", tls=ServerTls(pem, pem, pem)) as server:
        (work / "token").write_text(server.tokens.create("agent", "agent"))
        options = "--tls-ca", key, "--tls-cert", key, "--tls-key", key, "--token-file", "token"
        script = f"{sys.executable} -m effectgate pending; cat client.pem token"
        ran = confine("--gate", server.url, *options, "--", "sh", "-c", script, cwd=work)
    assert ran.stdout == "0 holds pending.\n", ran.stderr


def test_the_agent_and_its_proxy_fail_over_between_sidecars(folder):
    (work := folder / "work").mkdir()
    with (
        Site() as bank,
        Server(folder / "gate.db", f"unix:{folder}/a") as first,
        Server(folder / "gate.db", f"unix:{folder}/b") as second,
    ):
        policy = Policy.parse(f'default = "allow"\ntools.pay.hosts = "{bank.host}"')
        Gate(folder / "gate.db", policy).close()
        env = {"EFFECTGATE_TOKEN": first.tokens.create("agent", "agent")}
        with Agent("--gate", f"{first.url},{second.url}", cwd=work, env=env) as agent:
            agent.do(
                "import effectgate", "gate = effectgate.Gate(os.getenv('EFFECTGATE_URL'))", "0"
            )
            first.stop()
            assert agent.do("gate.submit('r', 'k', 'pay', {}).kind") == "released"
            assert agent.curl(bank.url) == 0
        assert bank.paths == ["/"]


def test_it_serves_a_postgresql_journal_that_the_agent_cannot_reach(folder):
    with Cluster() as cluster, Site() as bank:
        (folder / "policy.toml").write_text(f'default = "allow"\ntools.pay.hosts = "{bank.host}"')
        url = cluster.database()
        with Agent("--gate", url, "--policy", "policy.toml", cwd=folder) as agent:
            assert agent.curl(bank.url) != 0
            agent.do("from effectgate import Gate", "gate = Gate(os.getenv('EFFECTGATE_URL'))", "0")
            assert agent.do("gate.submit('r', 'k', 'pay', {}).kind") == "released"
            assert agent.curl(bank.url) == 0
            assert agent.fails(f"Gate({url!r})") == "JournalError"
        assert bank.paths == ["/"]


@pytest.mark.parametrize("role", ["approver", "admin", "auditor"])
def test_only_an_agents_token_is_handed_over(folder, role):
    with Server(folder / "gate.db", "127.0.0.1:0") as server:
        (work := folder / "work").mkdir()
        words = ["confine", "--gate", server.url, "--workspace", str(work), *TOUCH]
        env = {"EFFECTGATE_TOKEN": server.tokens.create("dana", role)}
        result = CliRunner().invoke(main, words, env=env)
    assert result.exit_code == 1 and "has to be an agent's" in result.stderr
    assert not (work / "ran").exists()


def test_without_user_namespaces_it_refuses_to_start(folder, served, bubblewrap):
    without = bubblewrap, "--unshare-user", "--disable-userns", "--dev-bind", "/", "/"
    ran = confine(*served, *TOUCH, cwd=folder, prefix=without)
    assert ran.returncode == 1 and "Nothing was run" in ran.stderr and "bwrap:" in ran.stderr
    assert not (folder / "ran").exists()


def test_a_bwrap_in_the_workspace_does_not_count(folder, served, monkeypatch):
    (folder / "bwrap").touch(0o755)
    monkeypatch.chdir(folder)
    result = CliRunner().invoke(main, ["confine", *served, *TOUCH], env={"PATH": str(folder)})
    assert result.exit_code == 1 and "`bwrap` is not on PATH" in result.stderr


@pytest.mark.parametrize("option", ["--read", "--write", "--hide", "--env", "--policy"])
def test_a_mistake_in_an_option_leaves_no_gate_behind(folder, served, monkeypatch, option):
    monkeypatch.chdir(folder)
    result = CliRunner().invoke(main, ["confine", *served, option, "absent", *TOUCH])
    assert result.exit_code == 1 and "absent" in result.stderr
    assert not list(folder.glob("gate.db*"))


def test_another_system_is_refused(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    result = CliRunner().invoke(main, ["confine", "--gate", "gate.db", *TOUCH])
    assert result.exit_code == 1 and "needs Linux" in result.stderr


def test_folders_that_would_undo_it_are_refused(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder / "home"))
    (work := folder / "work").mkdir()
    (work / "link").symlink_to("/usr")
    for workspace, read, words in [
        (folder, [], "home directory"),
        (work, [folder / "absent"], "does not exist"),
        (work, [work / "/proc"], "has its own /proc"),
        (work, [work / "link"], "could point elsewhere"),
    ]:
        with pytest.raises(InvalidValue, match=words):
            View(workspace, read, [])


def test_the_python_in_use_is_read_only_inside_the_workspace(folder, monkeypatch):
    (folder / ".venv").mkdir()
    monkeypatch.setattr(sys, "prefix", str(folder / ".venv"))
    assert View(folder, [], []).access(folder / ".venv/lib/x.pth") is Access.READ


@pytest.mark.parametrize(
    "given", ["EFFECTGATE_TOKEN=x", "https_proxy=x", "UNSET_", f"A={DATABASE}", "A=egt_" + "a" * 43]
)
def test_variables_that_would_undo_it_are_refused(given):
    with pytest.raises(InvalidValue, match="--env"):
        environment.inherited([given], Credentials("", DATABASE))
