"""`python tests/postgres/switch.py [PYTEST ARGUMENTS]`: tests, with every journal in PostgreSQL.

As a plugin of that run, it deselects the tests that sqlite_only.txt names.
"""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).absolute().parent
VARIABLE = "TESTS_POSTGRES_URL"


def sqlite_only():
    """Files and tests, as pytest names them."""
    lines = (HERE / "sqlite_only.txt").read_text().splitlines()
    return {line for line in lines if line and not line.startswith("#")}


def is_in_postgres(path):
    return VARIABLE in os.environ and Path(path).read_bytes().startswith(b"in_postgres_")


def detach(path):
    """Give a journal's copied file a schema of its own."""
    from effectgate.journal.copying import copy_gate

    if is_in_postgres(path):
        old, new = path.read_text(), f"in_postgres_{os.urandom(8).hex()}"
        copy_gate(*(f"{os.environ[VARIABLE]}&schema={each}" for each in (old, new)))
        path.write_text(new)


def stored(path):
    """A file's bytes. For a journal in PostgreSQL, those of every value in its tables."""
    if not is_in_postgres(path):
        return path.read_bytes()
    tables = sql(path, "select tablename from pg_tables where schemaname = current_schema", ())
    rows = (row for (t,) in tables for row in sql(path, f"table {path.read_text()}.{t}", ()))
    return b"".join(value for row in rows for value in row if isinstance(value, bytes))


def sql(path, statement, parameters):
    """A statement that was written for the first namespace of a SQLite journal."""
    import psycopg

    schema = Path(path).read_text()
    with psycopg.connect(os.environ[VARIABLE], options=f"-csearch_path={schema}") as connection:
        connection.execute(
            "alter table journal alter namespace set default 0;"
            "create temporary view journal as select first as id, time, hash, commands, verdicts,"
            f" vals from {schema}.journal where namespace = 0;"
            "create or replace function instr(bytea, bytea) returns boolean"
            " return position($2 in $1) > 0;"
            "create or replace function replace(bytea, text, text) returns bytea"
            " return decode(replace(encode($1, 'escape'), $2, $3), 'escape')"
        )
        cursor = connection.execute(
            statement.replace("?", "%s").replace(" as blob", " as bytea"), parameters or None
        )
        return cursor.fetchall() if cursor.description else []


def pytest_collection_modifyitems(config, items):
    listed, kept, left = sqlite_only(), [], []
    for item in items:
        names = {item.nodeid, item.nodeid.partition("[")[0], item.nodeid.partition("::")[0]}
        (left if names & listed else kept).append(item)
    config.hook.pytest_deselected(items=left)
    items[:] = kept


def main(arguments):
    from cluster import Cluster

    with Cluster(max_connections=600) as cluster:
        paths = [str(HERE / "site"), *filter(None, [os.environ.get("PYTHONPATH")])]
        switched = {VARIABLE: cluster.database(), "PYTHONPATH": os.pathsep.join(paths)}
        # The tests in this folder choose their stores themselves.
        pytest = [sys.executable, "-m", "pytest", "-p", "postgres.switch", f"--ignore={HERE}"]
        return subprocess.call([*pytest, *arguments], env=os.environ | switched)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
