import json
import sqlite3
from contextlib import closing

import pytest
from click.testing import CliRunner

from effectgate import Conflict, Forbidden, Gate, InvalidValue, NotFound
from effectgate.cli import main
from effectgate.sidecar.tokens import Caller, Role, TokenStore
from postgres import switch


@pytest.fixture
def path(tmp_path):
    return tmp_path / "gate.db"


@pytest.fixture
def tokens(path):
    with closing(TokenStore(path)) as store:
        yield store


def token_command(path, *words):
    return CliRunner().invoke(main, ["token", *words, "--gate", str(path)], catch_exceptions=False)


def test_a_token_names_its_holder_and_nothing_like_it_does(tokens):
    secret = tokens.create("dana", "approver", "eu")
    assert tokens.authenticate(secret) == Caller(1, "dana", Role.APPROVER, "eu")
    for other in ("", secret[:-1], secret + " ", secret.swapcase(), "\ud800"):
        assert tokens.authenticate(other) is None


def test_the_token_is_nowhere_on_disk(tokens, tmp_path):
    secret = tokens.create("dana", "approver")
    stored = b"".join(map(switch.stored, tmp_path.iterdir()))
    assert b"dana" in stored
    assert secret[4:].encode() not in stored


def test_a_name_is_free_again_once_revoked_and_gets_a_new_number(tokens):
    first = tokens.create("dana", "approver")
    elsewhere = tokens.create("dana", "approver", "eu")
    with pytest.raises(Conflict, match="already has a token"):
        tokens.create("dana", "admin")
    tokens.revoke("dana")
    with pytest.raises(NotFound):
        tokens.revoke("dana")
    second = tokens.create("dana", "admin")
    assert tokens.authenticate(first) is None
    assert [tokens.authenticate(each).number for each in (elsewhere, second)] == [2, 3]


@pytest.mark.parametrize("given", [("", "agent"), ("a", "root"), ("a", "agent", "")])
def test_a_bad_name_role_or_namespace_makes_no_token(tokens, given):
    with pytest.raises(InvalidValue):
        tokens.create(*given)
    assert tokens.list() == []


def test_create_prints_only_the_token_and_says_when_it_made_the_gate(path):
    first = token_command(path, "create", "a", "--role", "agent")
    second = token_command(path, "create", "b", "--role", "auditor", "--namespace", "eu")
    assert (first.stderr, second.stderr) == (f"Created a new gate at {path}.\n", "")
    with closing(TokenStore(path)) as tokens:
        assert tokens.authenticate(first.stdout.removesuffix("\n")).name == "a"
    assert path.stat().st_mode & 0o777 == 0o600
    with Gate(path, namespace="eu", create=False) as gate:
        assert gate.verify().effects == 0


def test_list_shows_revocations_and_no_secret(path, tokens):
    secret = tokens.create("a\x1b[2J", "agent")
    tokens.create("b", "admin", "eu")
    assert "revoked" in token_command(path, "revoke", "b", "--namespace", "eu").stdout
    shown = token_command(path, "list").stdout
    assert r'"a\u001b[2J": agent' in shown
    assert secret not in shown
    [b] = json.loads(token_command(path, "list", "--namespace", "eu", "--json").stdout)
    assert set(b) == {"number", "name", "role", "namespace", "created", "revoked"}
    assert b["revoked"] is not None


@pytest.mark.parametrize("words", [["create", "a", "--role", "agent"], ["list"], ["revoke", "a"]])
def test_tokens_are_kept_in_a_journal_and_nowhere_else(path, words, monkeypatch):
    monkeypatch.chdir(path.parent)
    with closing(sqlite3.connect(path)) as db:
        db.execute("create table orders (id)")
    before = path.read_bytes()
    assert "not an effectgate journal" in token_command(path, *words).stderr
    assert "never through a sidecar" in token_command("unix:gate.sock", *words).stderr
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == {path: before}


def test_revoking_stops_a_client_whose_stream_is_open(sidecar):
    revoked, other = sidecar.gate(name="old"), sidecar.gate()
    revoked.finish(revoked.submit("r", "1", "charge", {}).permit, None)
    assert token_command(sidecar.path, "revoke", "old").exit_code == 0
    with pytest.raises(Forbidden, match="revoked"):
        revoked.submit("r", "2", "charge", {})
    assert other.lookup("r", "2") is None
