"""A gate's address in PostgreSQL: libpq's URL, with one more parameter, `schema`."""

import os
import re
from collections.abc import Collection
from urllib.parse import unquote

from effectgate.errors import InvalidValue

DEFAULT_SCHEMA = "effectgate"
_SECRET_PARAMETERS = re.compile(r"(ssl)?password|oauth_client_secret|scram_\w+_key", re.I)
_SCHEMA = re.compile(r"(?!pg_)[a-z_][a-z0-9_]{0,62}")
# libpq would take the rest of such a password for a host or a port, and quote it in its errors.
_STRAY_AT = re.compile(r"[^/]*//.*[/?@].*@", re.S)
MALFORMED = (
    "That is not a valid PostgreSQL URL. Write postgresql://USER@HOST:PORT/DATABASE?NAME=VALUE,"
    " and percent-encode any of @ / ? & % and spaces inside a part."
)


def is_postgres(url: str | os.PathLike[str]) -> bool:
    return os.fspath(url).startswith(("postgresql://", "postgres://"))


def _take(url: str, names: re.Pattern[str]) -> tuple[str, list[str]]:
    """The URL without these parameters, and their values."""
    head, _, query = url.partition("?")
    kept, taken = [], []
    for pair in filter(None, query.split("&")):
        name, _, value = pair.partition("=")
        if names.fullmatch(unquote(name)):
            taken.append(unquote(value))
        else:
            kept.append(pair)
    return f"{head}?{'&'.join(kept)}" if kept else head, taken


def shown(url: str | os.PathLike[str]) -> str:
    """Any gate's address, with no password in it."""
    url = os.fspath(url)
    if not re.match(r"postgres[\w+]*://", url, re.I):
        return url
    return re.sub(r"(//[^:]*):.*@", r"\1@", _take(url, _SECRET_PARAMETERS)[0], count=1, flags=re.S)


def split(url: str) -> tuple[str, str]:
    """The URL for libpq, and the schema."""
    if _STRAY_AT.match(url) or "\0" in url:
        raise InvalidValue(MALFORMED)
    url, schemas = _take(url, re.compile("schema"))
    schema = schemas[-1] if schemas else DEFAULT_SCHEMA
    if not _SCHEMA.fullmatch(schema):
        raise InvalidValue(
            "schema= takes up to 63 small letters, digits and underscores, and begins with"
            " neither a digit nor pg_."
        )
    return url, schema


def why_invalid(url: str, parameters: Collection[str]) -> str:
    """For a URL that libpq has refused, given the parameters that it knows."""
    for pair in url.partition("?")[2].split("&"):
        name = unquote(pair.partition("=")[0])
        if _SECRET_PARAMETERS.fullmatch(name):
            break  # what follows may be the rest of a password that has an & in it
        if name not in parameters and re.fullmatch(r"[\w-]{1,64}", name):
            return (
                f"A PostgreSQL URL has no parameter {name!r}. It takes schema=NAME and libpq's"
                " parameters, such as host, sslmode and connect_timeout."
            )
    return MALFORMED


def in_schema(url: str, schema: str) -> str:
    url = split(url)[0]
    return f"{url}{'&' if '?' in url else '?'}schema={schema}"
