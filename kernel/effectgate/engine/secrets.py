"""Keeps secret arguments out of the journal: requests are sealed on the way in, permits opened.

The rules, the policy and every view get the sealed arguments only.
"""

import glob
import hmac
import re
from collections import OrderedDict
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from msgspec.structs import replace

from effectgate.core import commands as c
from effectgate.core.facts import calls_of
from effectgate.core.index import ALIKE, OWNER
from effectgate.core.state import State
from effectgate.core.table import Answer, Code, Outcome
from effectgate.engine import markers, secret_key, service
from effectgate.engine.book import Book
from effectgate.engine.groups import propose
from effectgate.engine.markers import Sealed
from effectgate.engine.requests import Notice, Query, Request, Submission
from effectgate.engine.rows import MAX_ROW_RECORDS, write_row
from effectgate.engine.verdicts import show_call
from effectgate.errors import InvalidValue
from effectgate.journal.ledger import ARCHIVED_NAME
from effectgate.journal.records import call_digest, value_digest
from effectgate.policy.model import ToolEntry
from effectgate.policy.secrets import ArgumentPath, reader_of, secret_paths
from effectgate.values import encode_result
from effectgate.views import Permit, Verdict

MAX_PERMITS_REMEMBERED = 10_000
# Anything shorter turns up by chance in a key that is a hash.
_TELLING_CHARACTERS = 8
_WITHHELD = encode_result("(not kept: the error could not be searched for the call's secrets)")
_IN_KEY = "its key contains a secret argument, and keys are stored. Make the key of something else"
_UNKEYED = "its key is a hash that would let a guess at its secrets be checked. Use gate.conceal"
_HASH = re.compile(r"[0-9a-f]{32}")
_LAST_HASH = re.compile(rf"(.*){_HASH.pattern}(.*)", re.DOTALL)
_NO_VALUE = "it has a secret's marker in place of the value. Make the call with the value itself"
_REMARKED = (
    "the policy changed which of its arguments are secret since it was recorded, and cannot judge"
    " it. Withdraw it, find out whether it ran before, and if not propose it in a new run"
)


class _Call(NamedTuple):
    request: Submission  # with the sealed arguments
    sealed: Sealed
    may_run: bool = True


class Secrets:
    """One engine's. Used with its lock held."""

    def __init__(self, book: Book) -> None:
        self._book = book
        self._key: bytes | None = None
        self._state: State | None = None
        self._policies = 0
        # What each policy that the journal has had marks.
        self._markings: dict[tuple[ToolEntry, ...], None] = {}
        self._permits: OrderedDict[tuple[str, str, int], dict[str, str] | None] = OrderedDict()

    def are_in_use(self) -> bool:
        state = self._book.state
        if state is not self._state:
            self._state, self._policies, self._markings = state, 0, {}
        while self._policies < len(state.configured_at):
            record = state.configured_at[self._policies]
            text = self._book.record(record).value
            # Parsing every old policy would slow each start. TOML can spell a key with escapes.
            if b"secret" in text or b"\\" in text:
                entries = self._book.policy(record + 1).document.tools
                if marking := tuple(entry for entry in entries if entry.secret):
                    self._markings[marking] = None
            self._policies += 1
        return bool(self._markings)

    def write(self, requests: Sequence[Request], start: int) -> list[Any]:
        """As `write_row` and `propose`."""
        first = requests[start]
        if type(first) is Submission and not first.take:
            return self._propose(first, requests, start)
        if plain := list(takewhile(self._is_plain, requests[start : start + MAX_ROW_RECORDS])):
            return write_row(self._book, plain, 0)
        if type(first) is Submission:
            return [self._submit(first)]
        assert type(first) is Notice and isinstance(first.command, c.Report)
        return [self._report(first, first.command)]

    def ask(self, query: Query) -> Any:
        book, function, args = self._book, query.function, query.args
        if self.are_in_use():
            if function is service.has_secrets:
                return True
            if function is service.conceal:
                return self._conceal(*args)
            args = tuple(self._seal(it).request if type(it) is Submission else it for it in args)
            if function is service.decide:
                self._check_decision(*args)
        reply = function(book, *args)
        if function is service.configure and self.are_in_use():
            secret_key.provide(book.store)
        return reply

    def _conceal(self, run: str, tools: list[str], keys: list[str]) -> list[str]:
        """A key that the run has stays, or its call would not be known again."""
        if not any(map(self._path_sets, set(tools))):
            return keys
        state = self._book.state
        return [key if state.slot(run, key) is not None else self._keyed(key) for key in keys]

    def _keyed(self, key: str) -> str:
        """Only its hash is replaced, since adapters read what stands around that."""
        parts = _LAST_HASH.fullmatch(key)
        before, after = parts.groups() if parts else ("", "")
        digest = hmac.digest(self._own_key(), b"key " + key.encode(), "sha256").hex()
        return f"{before}k{digest[:31]}{after}"

    def _is_unkeyed_default(self, request: Submission) -> bool:
        """The decorator's first try. It conceals the key only when told, to spare other calls."""
        name, _, digest = request.key.rpartition("#")
        return (
            name == request.tool[:100]
            and _HASH.fullmatch(digest) is not None
            and self._book.state.slot(request.run, request.key) is None
        )

    def _check_decision(
        self, hold_id: str, _: Answer, __: str, edit: bytes | None, *___: object
    ) -> None:
        if edit is not None:
            hold = service.lookup_hold(self._book, hold_id)
            paths = secret_paths(self._book.policy().document.tools, hold.tool)
            markers.check_edit(hold.args_json, edit, paths)

    def _is_plain(self, request: Request) -> bool:
        if type(request) is Submission:
            return not self._path_sets(request.tool)
        if type(request) is not Notice:
            return False
        if not isinstance(report := request.command, c.Report):
            return True
        slot = self._book.state.slot(report.run, report.key)
        if slot is None:
            return not request.value
        submit, args = self._book.submit_of(slot)
        if submit.tool == ARCHIVED_NAME:
            return not request.value
        if not self._path_sets(submit.tool):
            return True
        is_erased = call_digest(submit.tool, args) != submit.call  # and may have had markers
        return not (is_erased or markers.has_marker(args))

    def _path_sets(self, tool: str) -> list[frozenset[ArgumentPath]]:
        return [paths for marking in self._markings if (paths := secret_paths(marking, tool))]

    def _own_key(self) -> bytes:
        if self._key is None:
            key = secret_key.load(self._book.store)
            self._key = hmac.digest(key, self._book.namespace.encode(), "sha256")
        return self._key

    def _seal(self, request: Submission) -> _Call:
        """A call that the journal has keeps its form, so that a new policy cannot disguise it."""
        if not (earlier := self._path_sets(request.tool)):
            return _Call(request, Sealed(request.args, {}))
        document, tool = self._book.policy().document, request.tool
        forms: dict[bytes, tuple[Sealed, frozenset[ArgumentPath]]] = {}
        for paths in dict.fromkeys((secret_paths(document.tools, tool), *earlier, frozenset())):
            sealed = markers.seal(self._own_key(), tool, request.args, paths)
            forms.setdefault(call_digest(tool, sealed.args), (sealed, paths))
        own, released = self._recorded(request, list(forms))
        call = (own or released or list(forms))[0]
        sealed, paths = forms[call]
        # The rules would judge a marker as if it were the value, or miss a twin in another form.
        is_read = call != next(iter(forms)) and any(
            reader_of(document, glob.escape(tool), path) for path in paths
        )
        may_run = not is_read and set(released) <= {call}
        return _Call(replace(request, args=sealed.args), sealed, may_run)

    def _recorded(self, request: Submission, calls: list[bytes]) -> tuple[list[bytes], list[bytes]]:
        """Those of `calls` that the request's key names, and those that its run tree has had."""
        state = self._book.state
        slot = state.slot(request.run, request.key)
        if slot is None and request.business:
            slot = state.index.find(OWNER, 0, request.key.encode())
        named = set() if slot is None else calls_of(state, slot, state.index.read(slot))
        own, run = [call for call in calls if call in named], state.runs.get(request.run)
        if run is None:
            return own, []
        root = run.tree.root
        return own, [call for call in calls if state.index.find(ALIKE, root, call) is not None]

    def _propose(self, first: Submission, requests: Sequence[Request], start: int) -> list[Any]:
        calls = []
        for at in range(start, len(requests)):
            member = requests[at]
            if type(member) is not Submission or member.take:
                break
            if (member.run, member.group) != (first.run, first.group):
                break
            calls.append(self._seal(member))
        if telling := next(filter(_key_tells, calls), None):
            return [_refusal(telling, _IN_KEY)] * len(calls)
        verdicts = propose(self._book, [call.request for call in calls], 0)
        return list(map(self._replayed, calls, verdicts))

    def _submit(self, request: Submission) -> Verdict:
        call = self._seal(request)
        if _key_tells(call):
            return _refusal(call, _IN_KEY)
        if self._is_unkeyed_default(request):
            return _refusal(call, _UNKEYED)
        verdict: Verdict = write_row(self._book, [call.request], 0)[0]
        if verdict.permit is None:
            return self._replayed(call, verdict)
        permit = verdict.permit
        args = markers.unseal(permit.args_json, call.sealed)
        if not call.may_run or markers.has_marker(args):
            self._book.write(c.Report(permit.run, permit.key, permit.number, Outcome.PAUSED))
            return _refusal(call, _NO_VALUE if call.may_run else _REMARKED)
        self._remember(permit, call.sealed)
        return replace(verdict, permit=replace(permit, args_json=args))

    def _remember(self, permit: Permit, sealed: Sealed) -> None:
        if sealed.hidden:
            echoes = markers.echoes(self._own_key(), sealed)
            self._permits[permit.run, permit.key, permit.number] = echoes
            if len(self._permits) > MAX_PERMITS_REMEMBERED:
                self._permits.popitem(last=False)

    def _replayed(self, call: _Call, verdict: Verdict) -> Verdict:
        """A caller that has the secrets gets the result as it was returned."""
        effect = verdict.effect
        if verdict.kind != "replayed" or effect is None or not effect.result_json:
            return verdict
        if not (call.sealed.hidden and markers.has_marker(effect.result_json)):
            return verdict
        echoes = markers.echoes(self._own_key(), call.sealed) or {}
        try:
            result = markers.restore(effect.result_json, echoes)
        except InvalidValue:  # it had markers of its own, and is too large with their values
            result = None
        return replace(verdict, effect=replace(effect, result_json=result))

    def _report(self, notice: Notice, report: c.Report) -> Any:
        name, value = (report.run, report.key, report.permit), notice.value
        if value:
            value = _without(self._permits.get(name), value) or (
                b"" if report.outcome is Outcome.DONE else _WITHHELD
            )
        scrubbed = Notice(report._replace(digest=value_digest(value)), value, notice.owner)
        [reply] = write_row(self._book, [scrubbed], 0)
        if reply == Code.OK and report.outcome is not Outcome.INTERRUPTED:
            self._permits.pop(name, None)
        return reply


def _without(echoes: dict[str, str] | None, value: bytes) -> bytes | None:
    """None if it cannot be done, as when another process gave the permit."""
    if echoes is None:
        return value if value in (b"null", b"true", b"false") else None
    try:
        return markers.scrub(value, echoes)
    except InvalidValue:
        return None


def _key_tells(call: _Call) -> bool:
    key = call.request.key
    return any(
        text in key if len(text) >= _TELLING_CHARACTERS else key == f"{call.request.tool}:{text}"
        for text in markers.spellings(call.sealed)
    )


def _refusal(call: _Call, why: str) -> Verdict:
    shown = show_call(call.request.tool, call.request.args)
    return Verdict("refused", None, "secret", None, f"{shown} was not run: {why}.")
