"""The process's edges: every failure becomes one line on stderr and an exit status."""

import io
import json
import sys
from collections import UserDict
from collections.abc import Sequence
from importlib import import_module
from itertools import takewhile
from typing import Any, NoReturn

import click

from effectgate import GateError
from effectgate.cli.text import visible


class Commands(UserDict[str, Any]):
    """Commands by name, given their modules' names. Only the one that is asked for is loaded."""

    def __getitem__(self, name: str) -> Any:
        return getattr(import_module(f"effectgate.cli.{self.data[name]}"), name)


class Program(click.Group):
    def main(  # type: ignore[override]
        self, args: Sequence[str] | None = None, prog_name: str | None = None, **extra: Any
    ) -> NoReturn:
        words = sys.argv[1:] if args is None else args
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            sys.exit(super().main(words, prog_name, standalone_mode=False, **extra))
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            sys.exit(error.exit_code)
        except click.UsageError as error:
            hint = f" See '{error.ctx.command_path} --help'." if error.ctx else ""
            _fail(words, "UsageError", error.format_message() + hint, error.exit_code)
        except click.Abort:
            _fail(words, "Interrupted", "Interrupted.", 130)
        except (GateError, OSError) as error:
            _fail(words, type(error).__name__, str(error), 1)


def _fail(words: Sequence[str], kind: str, message: str, status: int) -> NoReturn:
    # Read from the words, because a usage error can come before the option is parsed.
    if "--json" in takewhile(lambda word: word != "--", words):
        print(json.dumps({"error": kind, "message": message}), file=sys.stderr)
    else:
        print(f"Error: {visible(message)}", file=sys.stderr)
    sys.exit(status)
