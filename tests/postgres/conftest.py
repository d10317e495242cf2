from contextlib import ExitStack, closing

import pytest
from click.testing import CliRunner

from api.fixtures import outside, spawn, threads  # noqa: F401
from api.support import ASK_REFUNDS
from effectgate import Gate, Policy
from effectgate.cli import main
from postgres.cluster import Cluster
from postgres.relay import Relay


@pytest.fixture(scope="session")
def cluster():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def url(cluster):
    """An empty database. A new one for each test would leave a restart much to sync."""
    yield cluster.url()
    with cluster.connect() as connection:
        connection.execute(
            "select pg_terminate_backend(pid) from pg_stat_activity"
            " where application_name = 'effectgate'"
        )
        mine = "select nspname from pg_namespace where nspname !~ '^(pg_|public$|information_)'"
        for (schema,) in connection.execute(mine).fetchall():
            connection.execute(f"drop schema {schema} cascade")


@pytest.fixture
def sql(cluster, url):
    """Runs a statement in the test's database, as its administrator."""

    def run(statement, *parameters):
        with cluster.connect(f"{url}&options=-csearch_path%3Deffectgate") as connection:
            cursor = connection.execute(statement, parameters or None)
            return cursor.fetchall() if cursor.description else None

    return run


@pytest.fixture
def open_gate(url):
    with ExitStack() as gates:

        def open_gate(at=url, policy=ASK_REFUNDS, **options):
            return gates.enter_context(Gate(at, policy and Policy.parse(policy), **options))

        yield open_gate


@pytest.fixture
def gate(open_gate):
    return open_gate()


@pytest.fixture
def relay(cluster, url):
    with closing(Relay(cluster, url)) as relay:
        yield relay


@pytest.fixture
def cli():
    return lambda *words: CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
