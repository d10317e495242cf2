"""The public API of claims: `gate.claims`, and the same awaited as `gate.aio.claims`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

from msgspec.structs import replace

from effectgate.claims import files, inspecting, integrating
from effectgate.claims.acceptance import DEFAULT_TIMEOUT_SECONDS, Command, parse_commands
from effectgate.claims.broker import Broker, needs_for_any_content, needs_in_worktree
from effectgate.claims.declaring import Resolver, parse, parse_operation
from effectgate.claims.desk import Desk, claim_of, insist
from effectgate.claims.lines import one_region_each
from effectgate.claims.repository import Repository
from effectgate.claims.requiring import Requirement
from effectgate.client import checks
from effectgate.client.methods import Threaded, threaded
from effectgate.client.session import Session
from effectgate.core import commands as c
from effectgate.engine import intents as service
from effectgate.errors import InvalidValue, Refused
from effectgate.views import ClaimVerdict, Intent

Need = str | Mapping[str, object]


class Claims:
    """An intent is named by its id, or by an `Intent`, which also pins its fencing token."""

    def __init__(self, session: Session) -> None:
        self._desk = Desk(session)

    def attach(self, repository: str | os.PathLike[str], *, branch: str | None = None) -> None:
        """Resolve intents against this repository. `branch` defaults to its first worktree's."""
        self._desk.attach(repository, checks.optional_id("branch", branch))

    def merge_base(self) -> str:
        """Where the attached worktree's HEAD left the target branch: the base for its work."""
        desk, worktree = self._desk, self._desk.attached()
        if (base := worktree.merge_base(worktree.head(), worktree.commit(desk.target))) is None:
            raise InvalidValue(f"{worktree.root} shares no history with {desk.branch!r}.")
        return base

    def admit(self, intent: Mapping[str, object], *, wait: float = 0) -> ClaimVerdict:
        """Declare an intent. If it is queued, wait up to `wait` seconds for its turn."""
        seconds = checks.seconds("wait", wait)
        return self._desk.wait(self._desk.admit(parse(intent)), seconds)

    def amend(self, changes: Mapping[str, object], *, version: int | None = None) -> ClaimVerdict:
        """Replace the given fields of the intent with this "id", if it is still at `version`."""
        return self._desk.amend(changes, version)

    def wait(self, intent: str | Intent, timeout: float = 0) -> ClaimVerdict:
        """Where an intent stands, after waiting up to `timeout` seconds while it is queued."""
        return self._desk.wait(self._desk.status(_id(intent)), checks.seconds("timeout", timeout))

    def lookup(self, intent: str | Intent) -> Intent:
        return self._desk.lookup(_id(intent))

    def intents(self, *, ended: bool = False) -> list[Intent]:
        """The admitted and the queued, in the order declared. `ended` adds the others."""
        self._desk.recover()
        return self._desk.ask(service.list_intents, bool(ended))

    def _claim(self, intent: str | Intent, needs: Iterable[Need] = ()) -> c.Claim:
        now = self._pinned(intent)
        ops = Resolver(self._desk.repository, now.base).resolve(map(parse_operation, needs))
        single = (each for op in ops for each in one_region_each(op))
        return checks.claim(claim_of(now, single))

    def renew(self, intent: str | Intent) -> Intent:
        """Start its lease afresh, as each write does. Raises Refused if it is not admitted."""
        return insist(self._desk.ask(service.check_claim, self._claim(intent), True))

    def check(self, intent: str | Intent, *needs: Need, promote: bool = False) -> ClaimVerdict:
        """Whether it may write these paths or operations now. `promote` reserves them."""
        return self._desk.ask(service.check_claim, self._claim(intent, needs), bool(promote))

    def check_write(
        self,
        intent: str | Intent,
        worktree: str | os.PathLike[str],
        path: str | os.PathLike[str],
        content: bytes | None,
        *,
        promote: bool = False,
    ) -> ClaimVerdict:
        """Whether it may give a file this content. None, for any content, needs the whole file."""
        if content is not None and not isinstance(content, bytes):
            raise InvalidValue(f"content is bytes or None, not {type(content).__name__}.")
        now, place = self._pinned(intent), Repository(worktree)
        name = files.inside(place, os.fspath(path))
        try:
            if content is None:
                needs = needs_for_any_content(place, now, name)
            else:
                needs = needs_in_worktree(place, now, name, content, files.read(place.root, name))
        except Refused as refusal:
            return ClaimVerdict("refused", now, refusal.reason, [], str(refusal))
        return self._desk.ask(service.check_claim, claim_of(now, needs), bool(promote))

    def require(self, intent: str | Intent, *needs: Need) -> Requirement:
        """For `with`: effects in the block are released only while the intent covers `needs`."""
        return Requirement(self._desk.session, self._claim(intent, needs))

    def release(
        self, intent: str | Intent, *, finished: bool = False, by: str | None = None
    ) -> Intent:
        """End an intent. Its dependents are invalidated, unless its work is `finished`."""
        now = self._pinned(intent)
        token = now.token if isinstance(intent, Intent) else None
        ending = c.End(now.id, token, bool(finished), by=checks.optional_id("by", by))
        return insist(self._desk.ask(service.end_intent, ending, b""))

    def broker(self, intent: str | Intent, worktree: str | os.PathLike[str]) -> Broker:
        """Lock a worktree, for writes under this intent and the fencing token that it has now."""
        pinned = intent if isinstance(intent, Intent) and intent.token else None
        pinned = pinned or insist(self._desk.status(self._pinned(intent).id))
        return Broker(self._desk, pinned, self._desk.worktree(worktree))

    def _pinned(self, intent: str | Intent) -> Intent:
        """As it is now, but with the token of an `Intent` that has one."""
        if not isinstance(intent, Intent):
            return self._desk.lookup(intent)
        now = self._desk.lookup(intent.id)
        if not intent.token and now.owner != intent.owner:  # seen in the queue, with no token yet
            raise Refused(f"Intent {now.id!r} has ended, and {now.owner!r} has its id.", "revoked")
        return replace(now, token=intent.token or now.token)

    def inspect(
        self, intent: str | Intent, worktree: str | os.PathLike[str], *, staged: bool = False
    ) -> ClaimVerdict:
        """Whether all that a worktree, or its index, has changed is claimed. Changes nothing."""
        place = self._desk.worktree(worktree)
        return inspecting.inspect(self._desk, self._pinned(intent), place, bool(staged))

    def integrate(
        self,
        intent: str | Intent,
        worktree: str | os.PathLike[str],
        *,
        accept: Sequence[Command] = (),
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        message: str | None = None,
    ) -> Intent:
        """Put a worktree's changes on the target branch as one commit, or raise Refused.

        Each command of `accept` has to pass on the merged tree, within `timeout` seconds.
        """
        if message is not None and (not isinstance(message, str) or "\0" in message):
            raise InvalidValue("A commit message is text with no NUL in it.")
        return self._integrate([(intent, worktree)], accept, timeout, message)[0]

    def integrate_all(
        self,
        worktrees: Mapping[str, str | os.PathLike[str]],
        *,
        accept: Sequence[Command] = (),
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> list[Intent]:
        """Integrate each, dependencies first. Those before a refusal stay integrated."""
        if not isinstance(worktrees, Mapping):
            raise InvalidValue("integrate_all takes a mapping from intents' ids to worktrees.")
        return self._integrate(worktrees.items(), accept, timeout, None)

    def _integrate(
        self,
        work: Iterable[tuple[str | Intent, str | os.PathLike[str]]],
        accept: Sequence[Command],
        timeout: float,
        message: str | None,
    ) -> list[Intent]:
        desk = self._desk
        how = parse_commands(accept), checks.seconds("timeout", timeout, least=0.001), message
        places = [(intent, desk.worktree(path)) for intent, path in work]
        each = [integrating.Integration(desk, self._pinned(i), place, *how) for i, place in places]
        return integrating.integrate_all(desk, each)


def _id(intent: str | Intent) -> str:
    return intent.id if isinstance(intent, Intent) else intent


class AsyncBroker(Threaded[Broker]):
    read = threaded(Broker.read)
    regions = threaded(Broker.regions)
    write = threaded(Broker.write)
    append = threaded(Broker.append)
    replace = threaded(Broker.replace)
    replace_lines = threaded(Broker.replace_lines)
    delete = threaded(Broker.delete)
    rename = threaded(Broker.rename)
    close = threaded(Broker.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class AsyncClaims(Threaded[Claims]):
    """Each call runs on a thread, since git and the file system block."""

    attach = threaded(Claims.attach)
    merge_base = threaded(Claims.merge_base)
    admit = threaded(Claims.admit)
    amend = threaded(Claims.amend)
    wait = threaded(Claims.wait)
    lookup = threaded(Claims.lookup)
    intents = threaded(Claims.intents)
    renew = threaded(Claims.renew)
    check = threaded(Claims.check)
    check_write = threaded(Claims.check_write)
    require = threaded(Claims.require)
    release = threaded(Claims.release)
    inspect = threaded(Claims.inspect)
    integrate = threaded(Claims.integrate)
    integrate_all = threaded(Claims.integrate_all)
    _broker = threaded(Claims.broker)

    async def broker(self, intent: str | Intent, worktree: str | os.PathLike[str]) -> AsyncBroker:
        """As `Claims.broker`."""
        return AsyncBroker(await self._broker(intent, worktree))
