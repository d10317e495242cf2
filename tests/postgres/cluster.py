"""A real PostgreSQL in a temporary folder, on a private Unix socket and no TCP port."""

import itertools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import psycopg

USER = "effectgate"
PORT = 5432  # only a part of the socket's name
_START_SECONDS = 60


def programs():
    """The folder of the newest server that is installed."""
    if found := shutil.which("initdb"):
        return Path(found).resolve().parent
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    if found := max(debian, key=lambda path: float(path.parts[-3]), default=None):
        return found.parent
    raise RuntimeError("These tests need a PostgreSQL server: apt-get install postgresql")


def _account():
    """PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    try:
        entry = pwd.getpwnam("postgres")
    except KeyError:
        entry = pwd.getpwnam("nobody")
    return {"user": entry.pw_uid, "group": entry.pw_gid, "extra_groups": []}


class Cluster:
    """`with Cluster() as cluster: Gate(cluster.database())`. Keywords are server settings.

    With `copy_of`, it starts from a base backup of that cluster, as its standby if `standby`.
    """

    def __init__(self, *, copy_of=None, standby=False, **settings):
        self.settings = {"max_connections": 300, "shared_buffers": "64MB", **settings}
        self.folder = Path(tempfile.mkdtemp(prefix="egpg-"))
        self.data, self.log = self.folder / "data", self.folder / "log"
        self.socket = self.folder / f".s.PGSQL.{PORT}"
        self.process = None
        self._numbers = itertools.count(1)
        if account := _account():
            os.chown(self.folder, account["user"], account["group"])
        try:
            if copy_of is None:
                self._run("initdb", "-U", USER, "-A", "trust", "-E", "UTF8", "--no-locale", "-N")
            else:
                follow = ["-R"] if standby else []
                self._run("pg_basebackup", "-d", copy_of.url(), "-c", "fast", "-N", *follow)
            self.start()
        except BaseException:
            self.close()
            raise

    def _spawn(self, program, *words):
        with self.log.open("ab") as log:
            return subprocess.Popen(
                [programs() / program, "-D", self.data, *words],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env={"PATH": os.defpath, "LC_ALL": "C"},
                **_account(),
            )

    def _run(self, program, *words):
        if self._spawn(program, *words).wait():
            raise RuntimeError(f"{program} failed:\n{self.log.read_text()}")

    def url(self, database="postgres", *, folder=None):
        """`folder` holds the socket of a proxy, named as `self.socket` is."""
        host = quote(str(folder or self.folder))
        return f"postgresql://{USER}@/{database}?host={host}&port={PORT}"

    def connect(self, url=None):
        return psycopg.connect(url or self.url(), autocommit=True)

    def database(self):
        """The URL of a new, empty database."""
        name = f"gate_{os.getpid()}_{next(self._numbers)}"
        with self.connect() as connection:
            connection.execute(f"create database {name}")
        return self.url(name)

    def start(self):
        """Returns once it takes connections."""
        settings = {
            **self.settings,
            "listen_addresses": "",
            "unix_socket_directories": self.folder,
            "port": PORT,
        }
        words = [f"--{name}={value}" for name, value in settings.items()]
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            # It will not start while a killed server's children still hold the shared memory.
            if self.process is None or self.process.poll() is not None:
                self.process = self._spawn("postgres", *words)
            with suppress(psycopg.OperationalError), self.connect():
                return
            time.sleep(0.02)
        raise RuntimeError(f"PostgreSQL did not start:\n{self.log.read_text()[-4000:]}")

    def stop(self, mode="fast"):
        """A "fast" stop writes a checkpoint. After an "immediate" one it has to recover."""
        if self.process is not None:
            self.process.send_signal({"fast": signal.SIGINT, "immediate": signal.SIGQUIT}[mode])
            self.process.wait()
            self.process = None

    def kill(self):
        """SIGKILL for the server and each of its children."""
        pid = self.process.pid
        self.process.send_signal(signal.SIGSTOP)  # so that it forks and reaps no more
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                if int(stat.read_text().rpartition(")")[2].split()[1]) == pid:
                    os.kill(int(stat.parent.name), signal.SIGKILL)
        self.process.kill()
        self.process.wait()
        self.process = None

    def restart(self, mode="fast"):
        """`mode` is one of `stop`, or "kill"."""
        self.kill() if mode == "kill" else self.stop(mode)
        self.start()

    def close(self):
        self.stop("immediate")
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
