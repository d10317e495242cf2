"""Limits as people meet them: what is spent, why a call was stopped, grants and the freeze."""

from decimal import Decimal, InvalidOperation

from effectgate.core import commands as c
from effectgate.core.guards import deadline_after, fits, is_due
from effectgate.core.limits import account_key
from effectgate.core.state import Account, Run, State
from effectgate.core.table import Code, Gauge, Outcome, Reason, Status
from effectgate.engine import controls, describe
from effectgate.engine.book import Book
from effectgate.errors import Conflict, InvalidValue, NotFound
from effectgate.policy.charging import Meter, Milestone, Unchargeable
from effectgate.policy.reading import MAX_BOUND
from effectgate.policy.wording import show_limit, show_requirement
from effectgate.values import decode_exact
from effectgate.views import Freeze, Spending

REFUSALS = (Reason.FROZEN, Reason.OVER_LIMIT, Reason.TOO_EARLY)


def _account(state: State, run: Run | None, charge: c.Charge) -> Account:
    """Only a record may add or change an account: a checkpoint must not show who looked."""
    key = (-1, charge.bucket) if run is None else account_key(state, run, charge)
    return state.accounts.get(key) or Account()


def _under_way(state: State, account: Account) -> list[int]:
    """Those running, then those in doubt. Only a record may prune the account's own list."""
    slots = sorted(set(account.slots))
    return [
        slot
        for status in (Status.RUNNING, Status.DOUBT)
        for slot in slots
        if state.index.read(slot).status is status
    ]


def _standing(state: State, run: Run | None, charge: c.Charge, now: int) -> tuple[int, int]:
    """What is used, and of how much."""
    account = _account(state, run, charge)
    used = len(_under_way(state, account)) if charge.gauge is Gauge.CONCURRENT else account.spent
    for time, amount in account.entries.values() if charge.window else ():
        if not is_due(deadline_after(time, charge.window), now):
            break
        used -= amount
    return used, min(charge.bound, account.granted)


def crowd(book: Book, run: str, tool: str, args: bytes) -> tuple[str, int] | None:
    """A limit on concurrent calls that has no room, and the effect that is best waited for."""
    state = book.state
    for charge, source in book.policy().items(tool, args):
        if charge.gauge is Gauge.CONCURRENT and isinstance(source, Meter):
            slots = _under_way(state, _account(state, state.runs[run], charge))
            if not fits(len(slots), charge.amount, charge.bound):
                return show_limit(source.limit), slots[0]
    return None


def explain(book: Book, run: str, tool: str, args: bytes, reason: Reason, is_final: bool) -> str:
    state = book.state
    if reason is Reason.FROZEN:
        order = controls.freeze_order(book)
        by = f" by {order.by!r}" if order and order.by else ""
        note = f" ({order.note!r})" if order and order.note else ""
        return f"the gate was frozen{by}{note}. Make the call again once a person has unfrozen it"
    again = "propose a new call" if is_final else "make the call again"
    for charge, source in book.policy().items(tool, args):
        if isinstance(source, Milestone):
            if reason is Reason.TOO_EARLY and charge.gauge is Gauge.AFTER:
                marks = map(state.index.read, _account(state, state.runs[run], charge).slots)
                if not any(mark.outcome in (Outcome.DONE, Outcome.HAPPENED) for mark in marks):
                    shown = show_requirement(source.requirement)
                    return f"{shown} is not met in this run. Do that first, then {again}"
        elif reason is Reason.OVER_LIMIT and charge.gauge is Gauge.TOTAL:
            used, bound = _standing(state, state.runs[run], charge, state.now)
            if not fits(used, charge.amount, bound):
                return _over(source, charge, used, bound)
    past = "was over a limit" if reason is Reason.OVER_LIMIT else "came before a call that it needs"
    return f"it {past} when it was due. If it is still wanted, {again}"


def _over(meter: Meter, charge: c.Charge, used: int, bound: int) -> str:
    spent, most, left = (meter.quantity(n) for n in (used, bound, max(0, bound - used)))
    whose = "this run's budget of " if bound < charge.bound else ""
    ways = [f"stay within the {left:f} left"] if left else []
    if charge.window and charge.amount <= bound:
        ways.append("wait for earlier calls to leave the window")
    advice = ", or ".join([*ways, "ask a person to raise the limit"]).capitalize()
    return f"it is over {show_limit(meter.limit)}: {spent:f} of {whose}{most:f} is spent. {advice}"


def spending(book: Book, run: str | None, args: bytes | None) -> list[Spending]:
    """It writes nothing, but is run as a write, since a window needs the time."""
    state, found = book.state, []
    if run is not None and run not in state.runs:
        raise NotFound(f"There is no run {run!r} in this gate.")
    arguments = {} if args is None else decode_exact(args)
    for meter in book.policy().tariff.meters:
        limit = meter.limit
        try:
            charge = meter.account(arguments)
        except Unchargeable:
            charge = None
        spent, bound = None, limit.bound
        if charge is not None and (run is not None or not charge.per_run):
            known = None if run is None else state.runs[run]
            spent, bound = map(meter.quantity, _standing(state, known, charge, book.time))
        found.append(Spending(limit.name, show_limit(limit), spent, bound))
    return found


def _grant_of(book: Book, name: str, amount: str) -> tuple[Meter, c.Charge]:
    meters = {
        meter.limit.name: meter
        for meter in book.policy().tariff.meters
        if meter.limit.name and meter.is_divisible
    }
    if name not in meters:
        raise InvalidValue(
            f'A budget names a limit with per = "run" and calls or sum, and {name!r} is none. The'
            f" policy has: {', '.join(map(repr, meters)) or 'no such limit with a name'}."
        )
    meter = meters[name]
    try:
        number = Decimal(amount)
        is_valid = 0 <= number <= MAX_BOUND and number == round(number, meter.places)
    except InvalidOperation:
        is_valid = False
    if not is_valid:
        what = f"a number with at most {meter.places} places" if meter.places else "a whole number"
        raise InvalidValue(f"The budget for {name!r} must be {what}, from 0 to {MAX_BOUND:,}.")
    return meter, meter.account(None)._replace(amount=meter.units(round(number, meter.places)))


def grant(book: Book, run: str, budget: dict[str, str]) -> str | None:
    """Hand a run all of these parts of its parent's budgets, or say why it gets none."""
    state = book.state
    if (child := state.runs.get(run)) is None:
        raise NotFound(f"There is no run {run!r} in this gate.")
    if child.parent is None:
        raise InvalidValue(f"A budget is a part of the parent's, and run {run!r} has no parent.")
    wanted: dict[str, c.Charge] = {}
    for name, amount in budget.items():
        meter, charge = _grant_of(book, name, amount)
        own = state.accounts.get((child.number, charge.bucket))
        given = own.granted if own else wanted.setdefault(charge.bucket, charge).amount
        if given != charge.amount:
            raise Conflict(
                f"Run {run!r} already has a budget of {meter.quantity(given):f} for {name!r}, which"
                " is fixed. Enter it with that, or give the new budget to a new run."
            )
        used, bound = _standing(state, child.parent, charge, book.time)
        if own is None and not fits(used, charge.amount, bound):
            return f"Run {run!r} did not get its budget: {_over(meter, charge, used, bound)}."
    verdicts = [book.write(c.Grant(run, charge)) for charge in wanted.values()]
    return None if all(v.code is Code.OK for v in verdicts) else f"Run {run!r} is over its limit."


def freeze(book: Book, by: str | None, note: str | None) -> Freeze:
    if (earlier := frozen(book)) is not None:
        return earlier
    controls.write(book, {controls.FROZEN: controls.Order(by, note, book.time)})
    return Freeze(describe.moment(book.time), by, note)


def unfreeze(book: Book, by: str | None) -> bool:
    if was_frozen := controls.is_frozen(book.state):
        order = controls.Order(by, None, book.time)
        controls.write(book, {controls.FROZEN: None, controls.UNFROZEN: order})
    return was_frozen


def frozen(book: Book) -> Freeze | None:
    order = controls.freeze_order(book)
    return None if order is None else Freeze(describe.moment(order.time), order.by, order.note)
