"""What a feature says when the packages of its extra are not installed."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from effectgate.errors import MissingExtra


def install_command(extra: str) -> str:
    """It names this interpreter, whose pip finds effectgate installed and adds only the extra.

    Another environment's pip would look for a package of that name in its index.
    """
    return shlex.join([sys.executable, "-m", "pip", "install", f"effectgate[{extra}]"])


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Put it around imports. The command also mends a package of a version that does not fit."""
    try:
        yield
    except ImportError as error:
        if isinstance(error, MissingExtra) or (error.name or "").startswith("effectgate"):
            raise
        cause = str(error).partition("\n")[0]
        command = install_command(extra)
        raise MissingExtra(f"This needs the {extra} extra ({cause}). Run: {command}") from None
