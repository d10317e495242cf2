"""Mistakes that would otherwise end in a second execution or a laxer policy."""

import pytest

from effectgate import Forbidden, Gate, InvalidValue, Policy, PolicyError
from effectgate.sidecar.server import Server


@pytest.mark.parametrize("url", ["127.0.0.1:7411", "localhost:7411", "[::1]:7411", "grpc:/h:1"])
def test_an_address_without_its_scheme_opens_no_local_gate(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InvalidValue, match="grpc://HOST:PORT"):
        Gate(url)
    assert list(tmp_path.iterdir()) == []


def test_a_policy_cut_off_after_its_comments_is_refused(tmp_path):
    (tmp_path / "policy.toml").write_text("# Refunds\n")
    with pytest.raises(PolicyError, match="empty"):
        Gate(tmp_path / "gate.db", tmp_path / "policy.toml")


def test_a_token_revoked_during_the_body_says_that_it_ran(tmp_path):
    policies = {"default": Policy.parse('default = "allow"')}
    with (
        Server(tmp_path / "gate.db", "127.0.0.1:0", policies) as server,
        Gate(server.url, token=server.tokens.create("agent", "agent")) as gate,
    ):
        pay = gate.effect(name="pay")(lambda: server.tokens.revoke("agent").name)
        with pytest.raises(Forbidden, match="pay has run"), gate.run("r"):
            pay()
