"""A coding agent goes on when its hook crashes or hangs, so a hook has to block by itself."""

import os
import sys
import threading

import click

from effectgate import GateError
from effectgate.cli import text

BLOCK = 2  # after any other status, the agent goes on with the call


class FailClosed:
    """If its block raises or outlasts `seconds`, say `headline` and why, and exit with `status`."""

    def __init__(self, headline: str, unfinished: str, seconds: float) -> None:
        self.headline, self.status = headline, BLOCK
        cause = f"{unfinished} within {seconds:g} s. Try again."
        self._watchdog = threading.Timer(seconds, self._give_up, [cause])
        self._watchdog.daemon = True

    def __enter__(self) -> "FailClosed":
        self._watchdog.start()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        try:
            if error is not None:
                is_explained = isinstance(error, GateError | click.UsageError)
                self._say(str(error) if is_explained else repr(error))
        finally:
            self._watchdog.cancel()
            if error is not None:
                sys.exit(self.status)

    def _say(self, cause: str) -> None:
        print(text.visible(f"{self.headline} {cause}"), file=sys.stderr, flush=True)

    def _give_up(self, cause: str) -> None:
        try:
            self._say(cause)
        finally:
            os._exit(self.status)  # the main thread is stuck, so it cannot be unwound
