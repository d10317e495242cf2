"""`token create`, `token list` and `token revoke`. They work on the journal, not a sidecar."""

import sys
from contextlib import closing
from pathlib import Path

import click

from effectgate import InvalidValue, JournalError
from effectgate.cli import text
from effectgate.cli.options import answer, json_option
from effectgate.gate import is_sidecar
from effectgate.journal.postgres_url import is_postgres, shown
from effectgate.journal.store import is_store
from effectgate.sidecar.tokens import Role, Token, TokenStore


def _file(context: click.Context, parameter: click.Parameter, url: str) -> str:
    if is_sidecar(url) or not is_store(url):
        raise InvalidValue(
            f"`{context.command_path}` works on the gate's file, never through a sidecar."
            " Give --gate the file's path or a postgresql:// URL."
        )
    return url


def is_new_gate(url: str) -> bool:
    if not is_postgres(url):
        return not Path(url).exists()
    try:
        TokenStore(url, create=False).close()
    except JournalError:  # any other cause shows when it is created
        return True
    return False


gate_file_option = click.option(
    "--gate",
    "path",
    metavar="PATH|URL",
    envvar="EFFECTGATE_URL",
    show_envvar=True,
    required=True,
    callback=_file,
    help="The gate's journal: a SQLite file, or postgresql://...",
)
_namespace_option = click.option(
    "--namespace", metavar="NAME", default="default", show_default=True, help="The token's."
)


@click.group()
def token() -> None:
    """Say who may call a sidecar.

    \b
    Example:
      effectgate token create billing-agent --role agent --gate gate.db
    """


@token.command()
@click.argument("name")
@click.option("--role", type=click.Choice([role.value for role in Role]), required=True)
@gate_file_option
@_namespace_option
@json_option
def create(name: str, role: str, path: str, namespace: str, as_json: bool) -> None:
    """Print a new token. Only its hash is kept, so it cannot be shown again.

    The journal records NAME as who decided. A gate or namespace that does not exist is created.

    \b
    Examples:
      effectgate token create dana --role approver --gate gate.db
      effectgate token create eu-agent --role agent --namespace eu
    """
    is_new = is_new_gate(path)
    with closing(TokenStore(path)) as tokens:
        if is_new:
            print(text.visible(f"Created a new gate at {shown(path)}."), file=sys.stderr)
        secret = tokens.create(name, role, namespace)
    answer(as_json, {"token": secret, "name": name, "role": role, "namespace": namespace}, [secret])


@token.command("list")
@gate_file_option
@click.option("--namespace", metavar="NAME", help="Only this namespace's. Default: all.")
@json_option
def list_tokens(path: str, namespace: str | None, as_json: bool) -> None:
    """List the tokens, revoked ones included.

    \b
    Example:
      effectgate token list --gate gate.db
    """
    with closing(TokenStore(path, create=False)) as tokens:
        found = [each for each in tokens.list() if namespace in (None, each.namespace)]
    answer(as_json, found, [f"{text.count(len(found), 'token')}.", *map(_line, found)])


@token.command()
@click.argument("name")
@gate_file_option
@_namespace_option
@json_option
def revoke(name: str, path: str, namespace: str, as_json: bool) -> None:
    """Revoke a token. A running sidecar refuses its next request, even on an open stream.

    \b
    Example:
      effectgate token revoke dana --gate gate.db
    """
    with closing(TokenStore(path, create=False)) as tokens:
        revoked = tokens.revoke(name, namespace)
    answer(as_json, revoked, [_line(revoked)])


def _line(token: Token) -> str:
    revoked = f", revoked {text.moment(token.revoked)}" if token.revoked else ""
    return (
        f"{text.name(token.name)}: {token.role} in namespace {text.name(token.namespace)},"
        f" created {text.moment(token.created)}{revoked}"
    )
