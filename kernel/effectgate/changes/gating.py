"""Apply and undo as effects: their keys, an approver's edits, and what a re-entered run gets."""

from collections.abc import Callable, Iterator
from hashlib import sha256
from typing import Any, cast

from effectgate.changes import steps as s
from effectgate.changes.altering import Keeper, Probe
from effectgate.changes.images import Record
from effectgate.changes.reading import as_data, read_steps
from effectgate.changes.staging import APPLY, UNDO, cell_of_effect
from effectgate.changes.views import Change, id_in
from effectgate.client.context import scope_of
from effectgate.client.decorator import Tool, gated
from effectgate.client.scope import current_permit
from effectgate.errors import Conflict, GateError, InDoubt, InvalidValue, NotPerformed, Repeated
from effectgate.policy.judging import CUSTOM_CHANGE
from effectgate.values import encode_args


def apply(
    keeper: Keeper,
    change: Change,
    probe: Probe | None,
    propose: Callable[[Any], Change],
    test: Callable[[Change], Change],
) -> Record:
    """A change is applied once, however often this is called."""
    scope, root = scope_of(keeper.session), keeper.disk.root if keeper.disk else None
    attempt = scope.attempt.id if scope else None
    # Under a host, the same key in one attempt is a turn that is being retried.
    counted = attempt if scope and scope.host is None else None
    if (record := keeper.shelf().record(id_in(change))) is not None:
        _note_meeting(keeper, change, record, attempt)
        return keeper.outcome(record.id)
    proposed = read_steps(change.steps, root)
    has_custom_recovery = s.is_custom(read_steps(change.recovery, root, is_recovery=True))

    def body(harness: str, steps: list[dict[str, Any]], repeat: int) -> str:
        try:
            permit = current_permit()
            runs = read_steps(steps, root) if permit.edited else proposed
            if harness != keeper.name or s.is_custom(runs) > s.is_custom(proposed):
                raise InvalidValue("An edit cannot change the harness, or add custom code.")
            it = propose(steps) if permit.edited else change
            if it.assurance == "untested":  # only now may its code run
                it = test(it)
            record = Record(change.id, 0, 0, "", as_data(runs), it.recovery, it.assurance, {}, [])
            record.attempt = attempt
            keeper.apply(record, runs, permit, probe)
        except Exception as error:
            if keeper.shelf().record(change.id) is None:
                raise NotPerformed(f"The change was not applied: {error}") from error
            raise
        return change.id

    def with_recovery(harness: str, steps: list[dict[str, Any]], recovery: Any, repeat: int) -> str:
        """Its trials run the recovery's code too, so the approver is shown that."""
        return body(harness, steps, repeat)

    if has_custom_recovery:
        shown = {"steps": change.steps, "recovery": change.recovery}
        calls = _calls(keeper, CUSTOM_CHANGE, with_recovery, **shown)
    else:
        tool = CUSTOM_CHANGE if s.is_custom(proposed) else APPLY
        calls = _calls(keeper, tool, body, steps=change.steps)
    try:
        applied = next(calls)
        # A replay stands for this change, unless it already stands for another in this attempt.
        while applied != change.id and _has_met(keeper, applied, attempt, counted):
            applied = next(calls)
    except InDoubt as doubt:
        # Its process died. If the commit came first, the journal says so.
        cell = cell_of_effect(keeper.session.place[1], doubt.effect.run, doubt.effect.key)
        if (applied := keeper.shelf().get(cell, str)) is None:
            raise
    if applied != change.id:
        _note_meeting(keeper, change, keeper.known(keeper.shelf(), applied), counted)
    return keeper.outcome(applied)


def _has_met(keeper: Keeper, applied: str, attempt: int | None, counted: int | None) -> bool:
    shelf = keeper.shelf()
    is_its_own = keeper.known(shelf, applied).attempt == counted
    return is_its_own or shelf.cell(f"#met/{applied}/{attempt}").exists


def _note_meeting(keeper: Keeper, change: Change, record: Record, attempt: int | None) -> None:
    shelf = keeper.shelf()
    if change.id != record.id:
        shelf.put(f"#alias/{change.id}", record.id)
    if attempt not in (None, record.attempt):
        shelf.put(f"#met/{record.id}/{attempt}", True)
    if shelf.writes:
        shelf.commit()


def undo(keeper: Keeper, name: str, cascade: bool, by: str | None) -> list[Record]:
    """Outside a run it is an operator's act, and passes no policy."""
    if scope_of(keeper.session) is None:
        return keeper.undo(name, cascade, by)

    def body(harness: str, change: str, cascade: bool, repeat: int) -> list[str]:
        try:
            if harness != keeper.name:
                raise InvalidValue("An edit cannot change the harness.")
            undone = keeper.undo(id_in(change), cascade, by, current_permit())
            return [record.id for record in undone]
        except Exception as error:
            if (record := keeper.shelf().record(change)) is None or record.state == "applied":
                raise NotPerformed(f"The change was not undone: {error}") from error
            raise

    name = keeper.known(keeper.shelf(), name).id
    try:
        undone = next(_calls(keeper, UNDO, body, change=name, cascade=cascade))
    except InDoubt:
        keeper.recover()
        if keeper.known(keeper.shelf(), name).state == "applied":
            raise
        undone = [name]
    return [keeper.known(keeper.shelf(), each) for each in undone]


def _calls(keeper: Keeper, tool: str, body: Callable[..., Any], **args: object) -> Iterator[Any]:
    """Setting A, then B, then A again is three changes, so equal calls are numbered."""
    call = gated(Tool(keeper.session, body, tool, None, None, ()), body)
    args["harness"] = keeper.name
    # The count spares trying every number again. A host starts afresh in each of its turns.
    scope = scope_of(keeper.session)
    counts = scope.made if scope is not None and scope.host is None else {}
    name = f"{tool} {sha256((scope.path if scope else b'') + encode_args(args)).hexdigest()}"
    repeat = cast(int, counts.get(name, 0))
    while True:
        try:
            result = call(**args, repeat=repeat)
        except Repeated:
            repeat += 1
        except NotPerformed as error:
            cause = error.__cause__
            raise cause if isinstance(cause, GateError) else Conflict(str(error)) from None
        else:
            if counts.get(name, 0) == repeat:
                counts[name] = repeat + 1
            yield result
            repeat += 1
