"""`copy`: back a gate up, or move it to another store."""

import click

from effectgate.cli import text
from effectgate.cli.options import answer, json_option
from effectgate.journal.catalog import KEY_VARIABLE
from effectgate.journal.copying import copy_gate
from effectgate.journal.postgres_url import is_postgres, shown
from effectgate.journal.sqlite import KEY_SUFFIX


def _key_file(url: str) -> str:
    return f"the file that {KEY_VARIABLE} names" if is_postgres(url) else f"{url}{KEY_SUFFIX}"


@click.command()
@click.argument("source", metavar="SRC")
@click.argument("destination", metavar="DST")
@click.option("--move", is_flag=True, help="First close SRC to writes for good, then copy it.")
@json_option
def copy(source: str, destination: str, move: bool, as_json: bool) -> None:
    """Copy a whole gate to a new file or an empty PostgreSQL schema, and check the copy.

    SRC may be in use: the copy is of one moment. Use --move if DST is to take its place, since two
    live copies would each run the same effect.

    \b
    Examples:
      effectgate copy gate.db backup.db
      effectgate copy --move gate.db postgresql://gate@db.example.com/gate
    """
    copied = copy_gate(source, destination, move=move)
    old, new = shown(source), shown(destination)
    lines = [
        f"Copied and checked {text.count(copied.records, 'record')} in"
        f" {text.count(copied.namespaces, 'namespace')}, and {text.count(copied.tokens, 'token')}.",
        f"{old} takes no more writes. Point every agent and sidecar at {new}."
        if move
        else f"{new} is a backup: it does not know what {old} releases from now on.",
    ]
    if copied.archives:
        lines.append(
            "The other records are in archive files, which were not copied. Keep them: the copy"
            " needs them for audits and rebuilds."
        )
        lines += (f"  {path}" for path in copied.archives)
    if copied.has_key:
        lines.append(
            f"The key for secret arguments was not copied. It is {_key_file(old)}. For the copy,"
            f" it has to be {_key_file(new)}, with mode 600."
        )
    answer(as_json, {"source": old, "destination": new, "moved": move, **copied._asdict()}, lines)
