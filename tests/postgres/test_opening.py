"""Addresses, passwords, server settings and schemas."""

import sys
from contextlib import closing

import pytest

from api.support import perform
from effectgate import Gate, InvalidValue, JournalError, Misuse
from effectgate.journal.postgres_url import shown
from effectgate.journal.store import open_store
from effectgate.sidecar.tokens import TokenStore
from postgres.cluster import Cluster

PASSWORD = "hunter2"


def setting(gate, name):
    """Settings belong to a connection, so only the gate's own can be asked."""
    return gate._session.engine._book.store._session.read(f"show {name}")[0][0]


def test_first_opens_at_once_make_one_gate(url, threads, outside, open_gate):
    gates = list(threads.map(lambda n: open_gate(namespace=f"n{n % 4}"), range(12)))
    for gate in gates:
        perform(gate, outside, "r", gate.namespace)
    assert sorted(outside.seen) == ["n0", "n1", "n2", "n3"]


def test_two_schemas_are_two_gates(url, open_gate, outside):
    for schema in "one", "two", "one":
        perform(open_gate(f"{url}&schema={schema}"), outside, "r", "k")
    assert outside.seen == ["k", "k"]


def test_mistyped_schema_or_namespace_creates_nothing(url, gate, sql):
    with pytest.raises(JournalError, match="There is no gate at"):
        Gate(f"{url}&schema=typo", create=False)
    with pytest.raises(JournalError, match="has no namespace 'typo'"):
        Gate(url, namespace="typo", create=False)
    assert sql("select oid from pg_namespace where nspname = 'typo'") == []
    assert sql("select name from namespaces") == [(b"default",)]


def test_someone_elses_schema_is_left_as_it_was(url, sql):
    sql("create schema effectgate; create table effectgate.gate (format int)")
    with pytest.raises(JournalError, match="is not an effectgate journal"):
        Gate(url)
    assert sql("select tablename from pg_tables where schemaname = 'effectgate'") == [("gate",)]


def test_journal_of_a_newer_format_is_refused(url, sql):
    Gate(url).close()
    sql("update gate set format = format + 1")
    with pytest.raises(JournalError, match="Upgrade effectgate"):
        Gate(url, namespace="new")
    assert sql("select name from namespaces") == [(b"default",)]


def test_role_that_owns_only_a_schema_is_enough(url, sql, open_gate, outside):
    sql("create role modest login; create schema own authorization modest")
    gate = open_gate(f"{url.replace('effectgate@', 'modest@')}&schema=own")
    perform(gate, outside, "r", "k")
    assert outside.seen == ["k"]


@pytest.mark.parametrize(
    ("asked", "used"), [("off", "on"), ("local", "on"), ("remote_apply", "remote_apply")]
)
def test_commits_are_synchronous_whatever_is_asked(url, open_gate, asked, used):
    gate = open_gate(f"{url}&options=-csynchronous_commit%3D{asked}")
    assert setting(gate, "synchronous_commit") == used


def test_server_that_does_not_sync_is_refused():
    with Cluster(fsync="off") as careless, pytest.raises(JournalError, match="Set fsync = on"):
        Gate(careless.url())


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://effectgate:{password}@/missing?host={folder}",
        "postgresql://effectgate@/missing?host={folder}&pass%77ord={password}",
        "postgresql://effectgate:x@{password}@/missing?host={folder}",
        "postgresql://effectgate:x/{password}@/missing?host={folder}",
        "postgresql://effectgate:{password}%zz@/missing?host={folder}",
        "postgresql://effectgate@/missing?host={folder}&password=x&{password}",
        "postgresql+psycopg://effectgate:{password}@/missing?host={folder}",
        "postgresql:/effectgate:{password}@/missing?host={folder}",
        "host={folder} password={password}",
    ],
)
@pytest.mark.parametrize("command", ["init", "token list", "audit verify"])
def test_errors_never_show_a_password(cluster, cli, address, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    address = address.format(password=PASSWORD, folder=cluster.folder)
    result = cli(*command.split(), "--gate", address)
    assert result.exit_code == 1
    assert PASSWORD not in result.output
    assert list(tmp_path.iterdir()) == []


def test_output_never_shows_a_password(url, cli, open_gate):
    secret = url.replace("effectgate@", f"effectgate:{PASSWORD}@")
    created = cli("token", "create", "dana", "--role", "approver", "--gate", secret).output
    gate = open_gate(secret)
    gate.fail(gate.submit("r", "k", "mail", {}).permit, TimeoutError())
    outputs = created, cli("init", "--gate", secret).output, cli("doubts", "--gate", secret).output
    assert shown(secret) == url == gate._session.place[0]
    assert [(url in each, PASSWORD in each) for each in outputs] == [(True, False)] * 3


@pytest.mark.parametrize("schema", ["", "A", "pg_x", 'a";drop', "x" * 64])
def test_bad_schema_is_refused(url, schema):
    with pytest.raises(InvalidValue, match="schema= takes"):
        Gate(f"{url}&schema={schema}")


def test_missing_extra_is_named(url, monkeypatch):
    for name in "", "_catalog", "_session", "_wire":
        monkeypatch.delitem(sys.modules, f"effectgate.journal.postgres{name}", raising=False)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(Misuse, match=r"effectgate\[postgres\]"):
        open_store(url, "default", create=True)


def test_names_are_data(url, open_gate):
    name = "'; drop table journal; --\0é"
    with closing(TokenStore(url)) as tokens:
        caller = tokens.authenticate(tokens.create(name, "agent", name))
    assert (caller.name, caller.namespace) == (name, name)
    assert open_gate(namespace=name, create=False).pending() == []


def test_unknown_parameter_is_named_unless_it_may_be_part_of_a_password(url):
    with pytest.raises(InvalidValue, match="has no parameter 'shema'"):
        Gate(f"{url}&shema=a")
    with pytest.raises(InvalidValue, match="percent-encode") as refusal:
        Gate(f"{url}&password=correct&horse=battery")
    assert "horse" not in str(refusal.value)
