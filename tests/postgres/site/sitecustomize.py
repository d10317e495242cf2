"""On PYTHONPATH, it puts every journal of this process in PostgreSQL. `switch.py` sets it up.

The file at a journal's path then only names a schema, so tests need not know.
"""

import os
import re
import sys
from importlib.machinery import PathFinder

_PREFIX = b"in_postgres_"


def _redirect(module):
    in_a_file = module.SqliteStore

    def in_postgres(path, namespace, *, create):
        real = os.path.realpath(path)
        if re.search(r"/effectgate-\w+/copy\.db$", real):  # an audit's own, a file for any gate
            return in_a_file(path, namespace, create=create)
        if (schema := _schema(real, create)) is None:
            in_a_file(path, namespace, create=create).disconnect()  # for its error
            raise AssertionError(f"{path} is a SQLite file. List this test in sqlite_only.txt.")
        store = module.postgres_store(f"{os.environ['TESTS_POSTGRES_URL']}&schema={schema}")
        store.name = os.fspath(path)
        store.key_path = lambda: f"{real}-secret-key"
        return store.open(namespace, create=create)

    module.SqliteStore = in_postgres


def _schema(path, create):
    from contextlib import suppress
    from pathlib import Path
    from tempfile import NamedTemporaryFile

    path = Path(path)
    if create and not path.exists():
        with suppress(OSError), NamedTemporaryFile(dir=path.parent, buffering=0) as draft:
            draft.write(_PREFIX + os.urandom(8).hex().encode())
            os.link(draft.name, path)
    with suppress(OSError), path.open("rb") as file:
        if (content := file.read(64)).startswith(_PREFIX):
            return content.decode()
    return None


def _pass_on(module):
    """MCP's client gives a server that it starts only the variables that it knows."""
    module.DEFAULT_INHERITED_ENV_VARS += ["PYTHONPATH", "TESTS_POSTGRES_URL"]


_PATCHES = {"effectgate.journal.store": _redirect, "mcp.client.stdio": _pass_on}


class _Finder:
    """Waits for the import, so that a process which opens no journal loads nothing more."""

    @staticmethod
    def find_spec(name, path, target=None):
        if name not in _PATCHES:
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (execute(module), _PATCHES[name](module))
        return spec


sys.meta_path.insert(0, _Finder)
