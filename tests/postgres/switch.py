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
    """Files and test functions, as pytest names them."""
    lines = (HERE / "sqlite_only.txt").read_text().splitlines()
    return {line for line in lines if line and not line.startswith("#")}


def sql(path, statement, parameters):
    """A statement that was written for a SQLite journal's first namespace."""
    import psycopg

    schema = Path(path).read_text()
    with psycopg.connect(os.environ[VARIABLE], options=f"-csearch_path={schema}") as connection:
        connection.execute(
            "alter table journal alter namespace set default 0;"
            "create temporary view journal as select first as id, time, hash, commands, verdicts,"
            f" vals from {schema}.journal where namespace = 0"
        )
        cursor = connection.execute(statement.replace("?", "%s"), parameters or None)
        return cursor.fetchall() if cursor.description else []


def pytest_collection_modifyitems(config, items):
    listed, kept, left = sqlite_only(), [], []
    for item in items:
        names = {item.nodeid.partition("[")[0], item.nodeid.partition("::")[0]}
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
