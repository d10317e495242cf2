"""`confine` from start to end: the gate, the sandbox, and the two ways between them."""

import asyncio
import os
import secrets
import signal
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl

from effectgate.confine import environment
from effectgate.confine.proxy import Proxy
from effectgate.confine.relay import Relay
from effectgate.confine.sandbox import SIGNALS, Sandbox, find_bubblewrap
from effectgate.confine.streams import race
from effectgate.confine.survey import Credentials, Survey
from effectgate.confine.view import Access, View, real
from effectgate.confine.warden import WATCH_SECONDS, Warden
from effectgate.engine import service
from effectgate.engine.egress import Egress, egress
from effectgate.errors import Conflict, Forbidden, GateError, NotFound
from effectgate.gate import Gate, is_sidecar
from effectgate.journal.catalog import KEY_VARIABLE
from effectgate.journal.postgres_url import is_postgres
from effectgate.policy import Policy
from effectgate.sidecar.address import Address
from effectgate.sidecar.remote import Remote
from effectgate.sidecar.server import Server
from effectgate.sidecar.tokens import Role
from effectgate.views import Tls

GATE_SECONDS = 5.0
_MAX_REPORTS = 100
_EGRESS = service.query(egress, 0)
_SECRET_FILE_VARIABLES = (KEY_VARIABLE, "PGPASSFILE", "PGSERVICEFILE", "PGSSLKEY")
_SECRET_FILE_PARAMETERS = ("passfile", "sslkey")  # of a PostgreSQL URL


@dataclass(frozen=True)
class Confinement:
    command: Sequence[str]
    url: str  # a sidecar, or a journal to serve
    workspace: Path
    namespace: str | None = None
    token: str = ""  # for a sidecar
    tls: Tls | None = None
    policy: Path | None = None  # for a journal
    read: Sequence[Path] = ()
    write: Sequence[Path] = ()
    hide: Sequence[Path] = ()
    env: Sequence[str] = ()


def run(plan: Confinement, report: Callable[[str], object]) -> int:
    """The command's exit status. Call it on the main thread, with no journal open."""
    view = View(plan.workspace, plan.read, plan.write)
    bubblewrap = find_bubblewrap(view)
    credentials = Credentials(plan.token, plan.url)
    variables = environment.inherited(plan.env, credentials)
    _restrict_named_files(plan, view)
    if not is_sidecar(plan.url):
        _open_once(plan)  # after the checks, so that a mistake leaves no new gate behind
    is_file = not is_sidecar(plan.url) and not is_postgres(plan.url)
    survey = Survey(view, credentials, Path(plan.url) if is_file else None)
    for path in survey.secret_files:
        report(f"{path} is hidden from the agent: it holds a token or a password.")
    with ExitStack() as stack:
        url, token = (plan.url, plan.token) if is_sidecar(plan.url) else _serve(plan, view, stack)
        address = Address(url, token, plan.namespace, plan.tls)
        remote = stack.enter_context(closing(Remote(address, GATE_SECONDS)))
        _require_agent(remote)
        survey.hide_journals(stack)
        relays = [Relay(*target, plan.tls) for target in address.targets]
        # Or the agent could put a gate of its own making there, and the proxy would ask that.
        for path in filter(None, (relay.path for relay in relays)):
            _hide(path, view)
        variables |= environment.connections(token, len(relays))
        # `python -m` imports from the current folder, where the agent is about to write.
        sys.path[:] = [each for each in sys.path if view.access(real(each)) is not Access.WRITE]
        sandbox = Sandbox(bubblewrap, view, plan.command, variables, len(relays))
        with closing(sandbox):
            asyncio.run(_supervise(sandbox, view, remote, relays, _sparingly(report)))
    status = sandbox.process.returncode
    return status if status >= 0 else 128 - status


def _open_once(plan: Confinement) -> None:
    """Only a policy creates a gate. The survey has to find its files there."""
    if plan.policy is not None:
        Policy.load(plan.policy)
    Gate(plan.url, namespace=plan.namespace, create=plan.policy is not None).close()


def _restrict_named_files(plan: Confinement, view: View) -> None:
    tls = plan.tls or Tls()
    for path in filter(None, (plan.policy, tls.ca, tls.cert)):
        view.restrict(Path(path), Access.READ)
    hidden = [*plan.hide, tls.key, *map(os.environ.get, _SECRET_FILE_VARIABLES)]
    if is_postgres(plan.url):
        parameters = dict(parse_qsl(plan.url.partition("?")[2]))
        hidden += map(parameters.get, _SECRET_FILE_PARAMETERS)
    for path in filter(None, hidden):
        _hide(Path(path), view)


def _hide(path: Path, view: View) -> None:
    view.restrict(path, Access.NONE)
    if view.access(real(path)) is not Access.NONE:
        raise NotFound(
            f"{path} cannot be hidden from the agent, since it does not exist yet. Create it first,"
            " or keep it out of the agent's folders."
        )


def _serve(plan: Confinement, view: View, stack: ExitStack) -> tuple[str, str]:
    """A sidecar in this process, and an agent's token that lasts as long."""
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="effectgate-")))
    view.restrict(folder, Access.NONE)
    namespace, name = plan.namespace or "default", f"confine-{secrets.token_hex(4)}"
    policies = {} if plan.policy is None else {namespace: plan.policy}
    server = stack.enter_context(Server(plan.url, f"unix:{folder}/gate.sock", policies))
    token = server.tokens.create(name, Role.AGENT, namespace)
    stack.callback(server.tokens.revoke, name, namespace)
    return server.url, token


def _require_agent(remote: Remote) -> None:
    try:
        remote.execute([_EGRESS])
    except Forbidden as error:
        raise Forbidden(
            f"The command gets this token, so it has to be an agent's. {error}"
        ) from None


def _sparingly(report: Callable[[str], object]) -> Callable[[str], None]:
    said: set[str] = set()

    def say(message: str) -> None:
        if message not in said and len(said) < _MAX_REPORTS:
            said.add(message)
            with suppress(OSError):  # nobody is reading
                report(message)

    return say


async def _supervise(
    sandbox: Sandbox,
    view: View,
    remote: Remote,
    relays: Sequence[Relay],
    report: Callable[[str], None],
) -> None:
    def check_view() -> None:
        if (path := view.replaced()) is not None:
            raise Conflict(
                f"The agent was stopped: {path} was replaced or removed from outside, which ends"
                " its protection. Start it again, or keep that file out of the workspace."
            )

    async def guard_view() -> None:
        while True:
            check_view()
            await asyncio.sleep(WATCH_SECONDS)

    async def ask() -> Egress:
        answer: Egress | GateError = (await remote.send([_EGRESS]))[0]
        if isinstance(answer, GateError):
            raise answer
        check_view()  # the gate's socket may be what was replaced
        return answer

    loop = asyncio.get_running_loop()
    for number in SIGNALS:
        loop.add_signal_handler(number, sandbox.send_signal, number)
    # Stopping this process alone would leave the agent reading what is typed for the shell.
    loop.add_signal_handler(signal.SIGTSTP, report, "A confined command cannot be suspended.")
    sandbox.start()
    try:
        await race(
            asyncio.to_thread(sandbox.process.wait),
            guard_view(),
            Proxy(Warden(ask), report).serve(sandbox.proxy_listener),
            *map(Relay.serve, relays, sandbox.gate_listeners),
        )
    finally:
        sandbox.process.kill()
