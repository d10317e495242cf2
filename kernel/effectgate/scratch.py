"""A throwaway gate whose clock the caller drives. It is what the conformance suite tests.

A scratch gate takes no path: its journals are in a temporary directory or schema of its own, so a
driven clock never meets real data. Apart from the Gates that it opens, it takes and gives plain
data.
"""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Self

from effectgate.client import checks
from effectgate.client.session import Distant
from effectgate.engine.engine import Engine
from effectgate.engine.scratch import MAX_TRACES, ScratchJournals, Trace, paths
from effectgate.errors import InvalidValue
from effectgate.extras import needing
from effectgate.gate import Gate, is_sidecar
from effectgate.policy import Policy
from effectgate.views import Tls

if TYPE_CHECKING:
    from effectgate.sidecar.scratch import RemoteJournals

__all__ = ["MAX_TRACES", "BaseScratch", "Scratch", "SidecarScratch", "Trace", "paths"]


class BaseScratch:
    """Closing it closes its Gates and deletes its journals."""

    def __init__(
        self, journals: "ScratchJournals | RemoteJournals", gate: type[Gate], url: str
    ) -> None:
        self._journals, self._gate, self._url = journals, gate, url
        self._to_close = ExitStack()
        self._to_close.callback(journals.close)

    def answer(self, traces: Sequence[Trace]) -> list[list[dict[str, Any]]]:
        """The verdicts of each trace, which starts from an empty gate and brings its own times."""
        return self._journals.answer(traces)

    def open(self, policy: str | None = None, *, lease: float = 30.0) -> Gate:
        """A Gate under the driven clock, with the text of a policy. All share one journal."""
        parsed = None if policy is None else Policy.parse(policy)
        # A wait would pass in real time, in which nothing here changes.
        gate = self._gate(self._url, parsed, lease=lease, patience=0)
        self._to_close.callback(gate.close)
        return gate

    def advance(self, seconds: float) -> None:
        """Move the clock of the opened Gates on. Nothing else moves it."""
        self._journals.advance(checks.microseconds("seconds", seconds))

    def describe(self) -> dict[str, dict[str, str]]:
        """The versions in use, and the SHA-256 of the table, the core and the C extension."""
        return self._journals.describe()

    def close(self) -> None:
        self._to_close.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Scratch(BaseScratch):
    """In this process, on the "python" or the "c" path. `postgres` is a database's URL."""

    def __init__(self, path: str = "python", *, postgres: str | None = None) -> None:
        journals = ScratchJournals(path, postgres)

        class DrivenGate(Gate):
            def _engine(self, url: str | os.PathLike[str], namespace: str, create: bool) -> Engine:
                return journals.engine()

        super().__init__(journals, DrivenGate, "scratch")


class SidecarScratch(BaseScratch):
    """In the sidecar at `url`, for an admin's token. Each answer may take `deadline` seconds."""

    def __init__(
        self, url: str, *, token: str | None = None, tls: Tls | None = None, deadline: float = 30.0
    ) -> None:
        if not is_sidecar(url):
            raise InvalidValue(f"{url} is not a sidecar's address.")
        deadline = checks.seconds("deadline", deadline, least=0.01)
        with needing("sidecar"):
            from effectgate.sidecar.scratch import RemoteJournals
        journals = RemoteJournals(url, token, tls, deadline)

        class DrivenGate(Gate):
            def _sidecar(self, *_: object) -> Distant:
                return journals.engine()

        super().__init__(journals, DrivenGate, url)
