"""`effectgate conformance` on a PostgreSQL."""

from conformance.conftest import data  # noqa: F401


def test_suite_runs_in_schemas_that_are_dropped(data, url, gate, cli, sql):  # noqa: F811
    before = sql("select nspname from pg_namespace"), sql("select hash from journal")
    result = cli("conformance", "--gate", url, "--json")
    assert (result.exit_code, '"PostgreSQL":' in result.output) == (0, True)
    assert (sql("select nspname from pg_namespace"), sql("select hash from journal")) == before
