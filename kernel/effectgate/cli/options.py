"""What the commands share: the gate's options, the output, and JSON from the command line."""

import functools
import getpass
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import click
import msgspec

from effectgate import Gate, InvalidValue, NotFound
from effectgate.cli import text
from effectgate.cli.connection import Connection, connection_options, is_sidecar
from effectgate.client import checks
from effectgate.values import MAX_BYTES, parse_json

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, errors included.")


class Seconds(click.FloatRange):
    name = "seconds"

    def __init__(self, least: float = 0, most: float = checks.MAX_SECONDS) -> None:
        super().__init__(least, most)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        seconds = super().convert(value, param, ctx)
        if math.isnan(seconds):  # which passes any range
            self.fail("give a number of seconds.", param, ctx)
        return seconds


def answer(as_json: bool, data: object, lines: Iterable[str]) -> None:
    """Print `data` under --json, else `lines`. All output passes here and is escaped here."""
    if as_json:
        lines = [text.ascii_json(msgspec.json.encode(data))]
    for line in lines:
        print(text.visible(line), flush=True)


@dataclass(frozen=True)
class Console:
    """An open gate, and the way to answer whoever asked."""

    gate: Gate
    connection: Connection
    as_json: bool

    def answer(self, data: object, lines: Iterable[str]) -> None:
        answer(self.as_json, data, lines)

    def command(self, verb: str, options: Sequence[str], ids: Sequence[str]) -> str:
        """A command on this gate, ready to paste."""
        if any("\0" in each for each in ids):
            return f"(use gate.{verb} from Python: no command line can carry the NUL in this id)"
        where = self.connection.words()
        if any(each.startswith("-") for each in ids):
            words = [*where, *options, "--", *ids]
        else:
            words = [*ids, *where, *options]
        return " ".join(["effectgate", verb, *map(text.shell_word, words)])

    def require_run(self, run: str | None, advice: str = "") -> None:
        """A mistyped run must not read as one in which nothing is wrong."""
        if run is not None and self.gate.lookup_run(run) is None:
            raise NotFound(f"There is no run {run!r} in this gate. {advice}".rstrip())


def on_gate(command: Callable[..., None]) -> Callable[..., None]:
    """Add the connection's options and --json, and pass a Console first. Put it nearest the def."""

    @connection_options()
    @json_option
    @functools.wraps(command)
    def opened(connection: Connection, as_json: bool, **options: Any) -> None:
        with connection.open() as gate:
            command(Console(gate, connection, as_json), **options)

    return opened


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        if is_sidecar(click.get_current_context().params.get("url") or ""):
            return "the token's holder"  # the sidecar puts the token's name in its place
        raise click.UsageError("This user has no login name. Give a name with --by.") from None


by_option = click.option(
    "--by",
    metavar="NAME",
    default=_login_name,
    help="Who decides. Default: your login name. A sidecar uses the token's name instead.",
)
full_option = click.option("--full", is_flag=True, help="Show long values whole.")
run_option = click.option("--run", metavar="RUN", help="Only this run and its descendants.")


def read_json(option: str, source: str) -> Any:
    """The value of an option that takes JSON, `@FILE`, or `-` for standard input."""
    data: str | bytes = source
    if source == "-" or source.startswith("@"):
        with click.open_file(source.removeprefix("@"), "rb") as file:
            data = file.read(MAX_BYTES + 1)
    try:
        return parse_json(data)
    except InvalidValue as error:
        raise InvalidValue(f"{option}: {error}") from None
