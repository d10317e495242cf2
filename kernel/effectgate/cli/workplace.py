"""The worktree that a claim command works in, and what it remembers in its git folder."""

import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import click
import msgspec
from msgspec import Struct

from effectgate import Gate, Intent, InvalidValue, Misuse, Refused
from effectgate.claims import files
from effectgate.claims.repository import Repository
from effectgate.cli.connection import Connection, is_sidecar
from effectgate.client.checks import sidecar_urls
from effectgate.journal.postgres_url import is_postgres

_MEMO = "effectgate-intent.json"


class Memo(Struct):
    intent: str
    token: int | None
    version: int  # tells a waiter, which has no token yet, from a later intent with its id
    branch: str | None
    connection: dict[str, str | None]


def worktree_around(path: Path) -> Repository | None:
    """`path` has no link in it, and need not exist. A failure of git is never taken for None."""
    roots = (each for each in (path, *path.parents) if os.path.lexists(each / ".git"))
    return next(map(Repository, roots), None)


def read_memo(worktree: Repository | None) -> Memo | None:
    return None if worktree is None else _read(worktree.own)


def neighbours_memo(worktree: Repository) -> Memo | None:
    """That of another worktree of the repository, if all of them remember the same gate."""
    folders = worktree.common, *worktree.common.glob("worktrees/*/")
    memos = [memo for folder in folders if (memo := _read(folder))]
    agree = memos and all(memo.connection == memos[0].connection for memo in memos)
    return memos[0] if agree else None


def _read(folder: Path) -> Memo | None:
    if (data := files.read(folder, _MEMO)) is None:
        return None
    try:
        return msgspec.json.decode(data, type=Memo)
    except msgspec.DecodeError as error:
        raise InvalidValue(
            f"{folder / _MEMO} is damaged ({error}). Delete it, and run `effectgate claim use ID`."
        ) from None


def connection_for(given: Connection | None, memo: Memo | None) -> Connection:
    """Naming the remembered gate again, as EFFECTGATE_URL does, keeps its other options."""
    params = click.get_current_context().params
    has_options = any(params[field.name] for field in fields(Connection)[1:])
    is_same = memo and (given is None or _from_anywhere(given)["url"] == memo.connection.get("url"))
    if memo and is_same and not has_options:
        return msgspec.convert(memo.connection, Connection, dec_hook=lambda _, path: Path(path))
    if given is None:
        raise click.UsageError(
            "Give --gate or set EFFECTGATE_URL. Once `effectgate claim declare` has run in a"
            " worktree, that worktree remembers the gate with all its options."
        )
    return given


def _from_anywhere(connection: Connection) -> dict[str, str | None]:
    saved = {
        name: str(value.absolute()) if isinstance(value, Path) else value
        for name, value in asdict(connection).items()
    }
    url = connection.shown
    if not is_sidecar(url) and not is_postgres(url):
        url = str(Path(url).resolve())
    else:
        url = ",".join(map(_absolute, sidecar_urls(url)))
    return saved | {"url": url}


def _absolute(url: str) -> str:
    if url.startswith("unix:") and not url.startswith("unix:/"):
        return f"unix:{Path(url.removeprefix('unix:')).absolute()}"
    return url


def intent_options(command: Callable[..., None]) -> Callable[..., None]:
    command = click.option(
        "--fencing-token",
        type=click.IntRange(1, 2**63 - 1),
        metavar="NUMBER",
        envvar="EFFECTGATE_FENCING_TOKEN",
        show_envvar=True,
        help="Default: the one that the worktree remembers for the intent, else its current one.",
    )(command)
    return click.option(
        "--intent",
        metavar="ID",
        envvar="EFFECTGATE_INTENT",
        show_envvar=True,
        help="Default: the one that the worktree remembers.",
    )(command)


@dataclass(frozen=True)
class Workplace:
    gate: Gate
    connection: Connection
    worktree: Repository | None
    memo: Memo | None
    branch: str | None = None
    named: str | None = None
    token: int | None = None

    def root(self) -> Path:
        if self.worktree is None:
            raise Misuse("This needs a git worktree. Run it in one, or give --worktree.")
        return self.worktree.root

    def attach(self) -> None:
        if self.worktree is not None:
            self.gate.claims.attach(self.worktree.root, branch=self.branch)

    def intent(self) -> Intent:
        """The one to work under. Raises Refused if its id has passed to another admission."""
        memo = self.memo if self.memo and self.named in (None, self.memo.intent) else None
        if (id := memo.intent if memo else self.named) is None:
            raise Misuse(
                "No intent is in use here. Run `effectgate claim declare`, or give --intent."
            )
        intent = self.gate.claims.lookup(id)
        if (token := self.token or (memo and memo.token)) is not None:
            is_ours = intent.token == token
        elif (is_ours := memo is None or intent.version == memo.version) and memo and intent.token:
            self.remember(intent)
        if not is_ours:
            raise Refused(
                f"Not allowed: intent {id!r} has been declared again, by {intent.owner!r}, and this"
                " fencing token is stale. Declare another, or take it over with"
                " `effectgate claim use`.",
                "revoked",
            )
        return intent

    def remember(self, intent: Intent) -> None:
        if self.worktree is not None:
            connection = _from_anywhere(self.connection)
            memo = Memo(intent.id, intent.token, intent.version, self.branch, connection)
            own = self.worktree.own
            files.write(own, _MEMO, msgspec.json.encode(memo), expected=files.read(own, _MEMO))

    def amended(self, intent: Intent) -> None:
        if self.memo is not None and self.memo.intent == intent.id:
            self.remember(intent)
