"""The trust boundary: what each role may ask, and how a request is checked."""

from collections.abc import Callable, Sequence
from copy import copy
from hashlib import sha256
from typing import Any

from effectgate.changes import vetting
from effectgate.client import checks
from effectgate.core import commands as c
from effectgate.core.cells import CELLS, HARNESS, OUTSIDE, TOOLS
from effectgate.core.table import Answer, Outcome
from effectgate.engine import (
    alterations,
    archiving,
    audit,
    budgets,
    cells,
    drafts,
    egress,
    export,
    groups,
    history,
    intents,
    service,
)
from effectgate.engine.engine import Engine
from effectgate.engine.requests import OWNER_SHIFT, Notice, Query, Request, Scan, Submission
from effectgate.engine.waiting import waiting
from effectgate.errors import Forbidden, InvalidValue
from effectgate.journal.records import value_digest
from effectgate.policy import Policy
from effectgate.sidecar.tokens import Caller, Role
from effectgate.sidecar.wire import parameters
from effectgate.values import check_args, check_id, check_result

_ANYONE = frozenset(Role)
_ADMIN = frozenset({Role.ADMIN})
_AGENT, _APPROVER = _ADMIN | {Role.AGENT}, _ADMIN | {Role.APPROVER}

# Each request, with the words for it and the roles that may make it. Any other is refused.
ALLOWED: dict[object, tuple[str, frozenset[Role]]] = {
    Submission: ("submit", _AGENT),
    service.obstacle: ("submit", _AGENT),
    groups.first_outsider: ("submit", _AGENT),
    service.has_secrets: ("look", _ANYONE),
    # It tells whether a guess at a secret is right, so it is for those who may submit one.
    service.conceal: ("submit", _AGENT),
    service.kind_of: ("submit", _AGENT),
    c.Report: ("settle a permit", _AGENT),
    service.hand_back: ("settle a permit", _AGENT),
    c.Enter: ("enter a run", _AGENT),
    c.Begin: ("enter a run", _AGENT),
    c.Finish: ("end an attempt", _AGENT),
    c.Renew: ("hold a lease", _AGENT),
    c.Withdraw: ("withdraw an effect", _AGENT | _APPROVER),
    service.cancel: ("cancel a run", _AGENT | _APPROVER),
    archiving.close_run: ("close a run", _AGENT | _APPROVER),
    service.decide: ("decide a hold", _APPROVER),
    service.resolve: ("resolve a doubt", _APPROVER),
    cells.commit: ("write to memory", _AGENT),
    cells.lock: ("write to memory", _AGENT),
    cells.declare: ("register a tool or report a version", _AGENT),
    cells.retract: ("retract a transaction", _AGENT | _APPROVER),
    cells.reclaim: ("reclaim history", _ADMIN),
    intents.declare_intent: ("declare an intent", _AGENT),
    intents.check_claim: ("use a claim", _AGENT),
    intents.end_intent: ("end an intent", _AGENT | _APPROVER),
    alterations.alter: ("change a harness", _AGENT | _APPROVER),
    # Not an admin either: `confine` hands the token that it asks with to the agent.
    egress.egress: ("be confined", frozenset({Role.AGENT})),
    budgets.grant: ("hand a run a budget", _AGENT),
    budgets.freeze: ("freeze the gate", _APPROVER),
    budgets.unfreeze: ("unfreeze the gate", _ADMIN),
    budgets.frozen: ("look", _ANYONE),
    budgets.spending: ("look", _ANYONE),
    service.configure: ("change the policy", _ADMIN),
    service.namespace_of: ("look", _ANYONE),
    service.has_policy: ("look", _ANYONE),
    service.lookup: ("look", _ANYONE),
    service.lookup_run: ("look", _ANYONE),
    service.lookup_hold: ("look", _ANYONE),
    service.pending: ("look", _ANYONE),
    waiting: ("look", _ANYONE),
    service.doubts: ("look", _ANYONE),
    service.hold_changes: ("look", _ANYONE),
    intents.intent_status: ("look", _ANYONE),
    intents.list_intents: ("look", _ANYONE),
    intents.integrations: ("look", _ANYONE),
    alterations.changes_above: ("look", _ANYONE),
    cells.read_cells: ("look", _ANYONE),
    cells.retractions: ("look", _ANYONE),
    history.timeline: ("read a timeline", _APPROVER | {Role.AUDITOR}),
    audit.stored_rows: ("audit the journal", _ADMIN | {Role.AUDITOR}),
    audit.stored_blobs: ("audit the journal", _ADMIN | {Role.AUDITOR}),
    audit.verify: ("audit the journal", _ADMIN | {Role.AUDITOR}),
    export.anomalies: ("audit the journal", _ADMIN | {Role.AUDITOR}),
    drafts.replay: ("audit the journal", _ADMIN | {Role.AUDITOR}),
    drafts.called_tools: ("audit the journal", _ADMIN | {Role.AUDITOR}),
    export.history: ("audit the journal", _ADMIN | {Role.AUDITOR}),
}
_ERRORS = {Outcome.FAILED, Outcome.NOT_PERFORMED, Outcome.INTERRUPTED}
_SHORT_ID = 256  # characters that cannot be too many bytes


class Inspector:
    """Checks one token's requests, and rewrites the parts in which it could speak for another."""

    def __init__(self, caller: Caller, secret: str, engine: Engine) -> None:
        self.caller, self.engine = caller, engine
        self._may_submit = caller.role in _AGENT
        # Attempt ids pass through a mask that no other token can work out, and client ids carry
        # the token's number. Embedded gates' ids have the top bit clear.
        self._mask = int.from_bytes(sha256(f"attempts {secret}".encode()).digest()[:8]) >> 1
        self._owner = 1 << (63 - OWNER_SHIFT) | caller.number

    def check(self, request: Request | Scan) -> Any:
        if isinstance(request, Submission):
            return self.submission(request)
        if isinstance(request, Notice):
            self._require(type(request.command))
            return self._notice(request)
        self._require(request.function)
        given = dict(zip(parameters(request.function), request.args, strict=True))
        checked = {name: self._argument(name, value) for name, value in given.items()}
        self._cross_check(request.function, checked)
        if isinstance(request, Scan):
            return Scan(request.function, tuple(checked.values()))
        if request.function is alterations.alter:
            return Query(vetting.alter, (self.caller.role in _APPROVER, *checked.values()), True)
        return service.query(request.function, *checked.values())

    def _require(self, what: object) -> None:
        words, roles = ALLOWED.get(what, ("send that", frozenset()))
        if self.caller.role not in roles:
            need = " or ".join(sorted(roles)) or "no role has"
            raise Forbidden(
                f"The token {self.caller.name!r} has the role {self.caller.role}, and cannot"
                f" {words}. That takes: {need}."
            )

    def submission(self, request: Submission) -> Submission:
        if not self._may_submit:
            self._require(Submission)
        run, key, tool = request.run, request.key, request.tool
        if not (run and key and tool and len(run) + len(key) + len(tool) <= _SHORT_ID):
            for what, name in ("run", run), ("key", key), ("tool", tool):
                check_id(what, name)
        check_args(request.args)
        if request.group is not None or request.parent is not None or request.seen:
            checks.optional_id("group", request.group)
            checks.optional_id("parent", request.parent)
            checks.seen(run, request.seen)
        if request.claim is not None:
            checks.claim(request.claim)
        if request.premises:
            checks.premises(request.premises)
        if request.kind is not None and self.caller.role is not Role.ADMIN:
            self._leave_kind_to_policy(request)
        request.attempt ^= self._mask
        return request

    def _leave_kind_to_policy(self, request: Submission) -> None:
        query = service.query(service.kind_of, request.tool, request.args, None)
        [kind] = self.engine.execute([query])
        claimed, request.kind = request.kind, None
        if claimed is not None and claimed > kind:
            raise Forbidden(
                f"{request.tool!r} was not run: it is declared {claimed.name.lower()}, and the"
                f" policy has it as {kind.name.lower()}. Through a sidecar only the policy's"
                " [tools] can loosen a kind."
            )

    def _notice(self, notice: Notice) -> Notice:
        command: Any = notice.command
        if not isinstance(command, c.Report):
            return Notice(type(command)(*map(self._argument, command._fields, command)))
        check_id("run", command.run)
        check_id("key", command.key)
        _within("permit", command.permit, 2**63)
        if command.outcome is Outcome.PAUSED:
            value = b""
        elif command.outcome is Outcome.DONE or command.outcome in _ERRORS:
            value = notice.value
            is_text = isinstance(check_result(value) if value else None, str)
            if command.outcome in _ERRORS and not is_text:
                raise InvalidValue("An error is recorded as a JSON string.")
        else:
            raise Forbidden("Only a person resolves a doubt, and only the gate lapses a lease.")
        report = c.Report(*command[:4], value_digest(value))
        return Notice(report, value, None if self.caller.role is Role.ADMIN else self._owner)

    def _argument(self, name: str, value: Any) -> Any:
        """A name means the same in every command and query."""
        if name == "by":
            return self.caller.name
        if value is None:
            return None
        match name:
            case "run" | "key" | "tool" | "parent" | "hold_id" | "id" | "owner" | "base":
                check_id(name, value)
            case "keys":
                for each in value:
                    check_id("key", each)
            case "args" | "edit":
                check_args(value)
            case "result" | "evidence" | "source" if value:
                check_result(value)
            case "budget":
                for each in (*value, *value.values()):
                    check_id("a budget's name or amount", each)
            case "note":
                return checks.note(value)
            case "request":
                return self.submission(copy(value))
            case "attempt" | "outer" | "holder":
                return _within(name, value, 2**63) ^ self._mask
            case "client":
                return self._owner << OWNER_SHIFT | _within(name, value, 2**63) % (1 << OWNER_SHIFT)
            case "lease" | "timeout":
                _within(name, value, checks.MAX_SECONDS * 1_000_000 + 1)
            case (
                "after"
                | "ticket"
                | "txn"
                | "snapshot"
                | "keep"
                | "amends"
                | "as_of"
                | "token"
                | "change"
            ):
                _within(name, value, 2**63)
            case "command" | "declaration" | "ending" | "apply":
                return type(value)(*map(self._argument, value._fields, value))
            case "claim":
                checks.claim(value)
            case "ops" | "changed":
                checks.operations(value)
            case "depends":
                checks.intent_ids(value)
            case "commit" if value:
                check_id(name, value)
            case "undo":
                return tuple(self._argument("command", each) for each in value)
            case "touches":
                for address, _ in value:
                    checks.cell_name(address)
            case "name":
                checks.cell_name(value, is_prefix=True)
            case "reads":
                checks.premises(value)
            case "effects" | "within":
                checks.seen("", value if name == "effects" else [value])
        return value

    def _cross_check(self, function: Callable[..., Any], args: dict[str, Any]) -> None:
        if function is service.configure:
            args["hold_time"] = Policy.parse(args["text"]).hold_time
        elif function is cells.commit:
            _check_writes(args["command"].writes, args["values"], CELLS)
        elif function is alterations.alter:
            _check_writes(args["command"].writes, args["values"], (HARNESS, TOOLS))
        elif function is cells.declare:
            writes = [(key, bool(value)) for key, value in args["entries"].items()]
            _check_writes(writes, [*args["entries"].values()], (TOOLS, OUTSIDE))
        elif function is service.decide and args["edit"] and args["answer"] is not Answer.APPROVE:
            raise InvalidValue("Only an approval can edit the arguments.")
        elif function is service.resolve and (args["outcome"], bool(args["result"])) not in (
            (Outcome.HAPPENED, True),
            (Outcome.DID_NOT_HAPPEN, False),
        ):
            raise InvalidValue("A doubt either happened, with a result, or did not, without one.")


def _check_writes(
    writes: Sequence[tuple[str, bool]], values: list[bytes], spaces: str | tuple[str, ...]
) -> None:
    if len(writes) > cells.MAX_CELLS or sum(map(len, values)) > cells.MAX_VALUE_BYTES:
        raise InvalidValue("That is more than one transaction can write. Split it.")
    if [has_value for _, has_value in writes] != [bool(value) for value in values]:
        raise InvalidValue("The writes and their values do not match.")
    if len(dict(writes)) < len(writes) or not all(key.startswith(spaces) for key, _ in writes):
        raise InvalidValue("A key is written twice, or is not one that this request can write.")
    for (key, _), value in zip(writes, values, strict=True):
        checks.cell_name(key)
        if value:
            check_result(value)


def _within(name: str, value: int, bound: int) -> int:
    if not 0 <= value < bound:
        raise InvalidValue(f"{name} is out of range: {value}")
    return value
