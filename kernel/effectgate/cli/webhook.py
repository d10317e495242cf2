"""`webhook`."""

import http.client
import os
import random
import re
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import click

from effectgate import Conflict, HoldChange, InvalidValue, Unreachable, webhooks
from effectgate.cli.options import Console, Seconds, on_gate
from effectgate.cli.webhook_bodies import FORMATS, Body
from effectgate.cli.webhook_cursor import Cursor, event_id

_SECRET_VARIABLE = "EFFECTGATE_WEBHOOK_SECRET"
_TIMEOUT_SECONDS = 15.0
_MAX_PAUSE_SECONDS = 300.0
_LOOPBACK = re.compile(r"localhost|::1|127(\.[0-9]{1,3}){3}")


class Receiver:
    """No message names the URL, since Slack's is itself a secret."""

    def __init__(self, url: str, secret: str) -> None:
        webhooks.signing_key(secret)
        try:
            parts = urlsplit(url)
            self._host, self._port = parts.hostname or "", parts.port
            self._host.encode("idna")
        except ValueError:
            raise InvalidValue("The URL's host or port is malformed.") from None
        if not (re.fullmatch("[!-~]+", url) and self._host) or parts.username is not None:
            raise InvalidValue("Write the URL as https://HOST/PATH, in ASCII and with no user.")
        self._is_tls = parts.scheme == "https"
        if not self._is_tls and not (parts.scheme == "http" and _LOOPBACK.fullmatch(self._host)):
            raise InvalidValue("The URL has to be https://. Plain http:// is for loopback only.")
        self._target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        self._secret = secret

    def post(self, id: str, body: bytes) -> tuple[str | None, float]:
        """Why it was not accepted, or None, and how long the receiver asks to be left alone."""
        headers = webhooks.sign(self._secret, id, int(time.time()), body)
        headers |= {"content-type": "application/json", "user-agent": "effectgate"}
        # http.client follows no redirect and uses no proxy.
        kind = http.client.HTTPSConnection if self._is_tls else http.client.HTTPConnection
        port = self._port or kind.default_port
        try:
            with closing(kind(self._host, port, timeout=_TIMEOUT_SECONDS)) as connection:
                connection.request("POST", self._target, body, headers)
                with connection.getresponse() as response:
                    status, wait = response.status, response.getheader("retry-after", "")
        except (OSError, http.client.HTTPException) as error:
            return f"{type(error).__name__}: {error}"[:200], 0
        if status == http.HTTPStatus.GONE:
            raise Conflict("The receiver answered 410 Gone, and wants no more. Give another URL.")
        if status // 100 == 2:
            return None, 0
        return f"HTTP {status}", int(wait) if re.fullmatch("[0-9]{1,9}", wait) else 0


def pauses(first_seconds: float) -> Iterator[float]:
    """Doubling, with jitter so that many senders do not come back at once."""
    seconds = first_seconds
    while True:
        yield seconds * random.uniform(0.75, 1)
        seconds = min(2 * seconds, _MAX_PAUSE_SECONDS)


@click.command()
@click.argument("receiver_url", metavar="URL", envvar="EFFECTGATE_WEBHOOK_URL")
@click.option(
    "--cursor",
    "cursor_file",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="Where to keep how far it has got. One file for each receiver.",
)
@click.option(
    "--secret-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help=f"Holds the signing secret. Default: the secret in {_SECRET_VARIABLE}.",
)
@click.option(
    "--format", "format_name", type=click.Choice(list(FORMATS)), default="json", show_default=True
)
@click.option(
    "--retry",
    "retry_seconds",
    type=Seconds(0.01, _MAX_PAUSE_SECONDS),
    default=1.0,
    show_default=True,
    help="The first pause after a failure. It doubles, up to five minutes.",
)
@click.option("--once", is_flag=True, help="Exit when nothing is left to send.")
@on_gate
def webhook(
    console: Console,
    receiver_url: str,
    cursor_file: Path,
    secret_file: Path | None,
    format_name: str,
    retry_seconds: float,
    once: bool,
) -> None:
    """POST each new hold and decision to URL, signed, in order and until it is accepted.

    URL may be given in EFFECTGATE_WEBHOOK_URL instead.

    \b
    Examples:
      effectgate webhook https://ops.example.com/holds --cursor ops.cursor --secret-file secret
      effectgate webhook "$SLACK_URL" --format slack --cursor slack.cursor --secret-file secret
    """
    secret = secret_file.read_text("latin-1") if secret_file else os.environ.get(_SECRET_VARIABLE)
    if secret is None:
        raise click.UsageError(f"Give a signing secret in --secret-file or {_SECRET_VARIABLE}.")
    receiver, cursor = Receiver(receiver_url, secret), Cursor(console.gate, cursor_file)
    while True:
        try:
            for change in cursor.unsent(follow=not once):
                _deliver(console, receiver, change, FORMATS[format_name], retry_seconds)
                cursor.move_past(change)
            return
        except Unreachable as error:
            if once:
                raise
            console.answer({"problem": str(error)}, [str(error)])
            time.sleep(retry_seconds)


def _deliver(
    console: Console, receiver: Receiver, change: HoldChange, make: Body, retry_seconds: float
) -> None:
    gate = console.gate
    try:
        hold = gate.lookup_hold(change.hold_id)
    except Conflict:  # its call has been held again since, and only the latest hold is kept
        hold = None
    id, body = event_id(gate.namespace, change), make(gate.namespace, change, hold)
    for backoff in pauses(retry_seconds):
        problem, asked = receiver.post(id, body)
        pause = min(max(backoff, asked), _MAX_PAUSE_SECONDS)
        outcome = "delivered" if problem is None else f"{problem}; again in {pause:.2f} s"
        console.answer(
            {"id": id, "hold_id": change.hold_id, "state": change.state, "problem": problem},
            [f"{change.hold_id} {change.state}: {outcome}"],
        )
        if problem is None:
            return
        time.sleep(pause)
