"""Budgets, and rules on history. What a call is charged is an input, like the policy's ruling."""

from effectgate.core.commands import NO_EFFECT, Charge, Grant, Verdict
from effectgate.core.guards import deadline_after, fits, is_due
from effectgate.core.index import Effect
from effectgate.core.runs import CONFLICT, OK, UNCHANGED
from effectgate.core.state import Account, Run, State
from effectgate.core.table import TOLL, Code, Gauge, Outcome, Reason

_UNSPENT = (Outcome.PAUSED, Outcome.NOT_PERFORMED)
_SUCCEEDED = (Outcome.DONE, Outcome.HAPPENED)
_TOTAL, _CONCURRENT, _AFTER = Gauge.TOTAL, Gauge.CONCURRENT, Gauge.AFTER  # quicker to read
FOR_EVER = -1  # in place of the time of an entry that no window ends


def account_key(state: State, run: Run, charge: Charge) -> tuple[int, str]:
    """That of the nearest run that was granted a part, else of the tree, or of the whole gate."""
    while charge.per_run and run.parent and (run.number, charge.bucket) not in state.accounts:
        run = run.parent
    return run.number if charge.per_run else -1, charge.bucket


def account_of(state: State, run: Run, charge: Charge) -> Account:
    if (account := state.accounts.get(key := account_key(state, run, charge))) is None:
        account = state.accounts[key] = Account()
    while charge.window and account.entries:
        permit, (time, amount) = next(iter(account.entries.items()))
        if not is_due(deadline_after(time, charge.window), state.now):
            break
        account.spent -= amount
        del account.entries[permit]
    return account


def pay(
    state: State, run: Run, charges: tuple[Charge, ...], slot: int, effect: Effect
) -> tuple[Reason, Charge, int] | None:
    """Pay for the next permit, or give the lowest reason not to, its charge, and whom to await."""
    found, bills = [], []
    for charge in charges:
        _, gauge, _, amount, bound, _ = charge
        account = account_of(state, run, charge)
        refund = _refund(account, slot, effect) if effect.permits else 0
        used = _under_way(state, account) if gauge is _CONCURRENT else account.spent - refund
        met = fits(used, amount, min(bound, account.granted))
        if gauge is _AFTER:
            met = any(state.index.read(each).outcome in _SUCCEEDED for each in account.slots)
        if reason := TOLL[gauge, met]:
            found.append((reason, charge, min(account.slots, default=NO_EFFECT)))
        bills.append((charge, account, refund))
    if found:
        return min(found)
    for (_, gauge, _, amount, _, window), account, refund in bills:
        if gauge is _TOTAL:
            if refund:
                del account.entries[slot, effect.permits]
            account.entries[slot, effect.permits + 1] = state.now if window else FOR_EVER, amount
            account.spent += amount - refund
        elif gauge is not _AFTER:
            account.slots.append(slot)
    return None


def _under_way(state: State, account: Account) -> int:
    in_doubt = state.doubts.intersection(account.slots) if state.doubts else ()
    account.slots = sorted({*state.index.running_among(account.slots), *in_doubt})
    return len(account.slots)


def _refund(account: Account, slot: int, effect: Effect) -> int:
    """What it paid for its last permit, if nothing was done under that."""
    entry = account.entries.get((slot, effect.permits))
    return entry[1] if entry and effect.outcome in _UNSPENT else 0


def grant(state: State, command: Grant) -> Verdict:
    """The part is the child's for good: its parent's account is charged with all of it."""
    run, charge = state.runs.get(command.run), command.charge
    if run is None or run.parent is None or not charge.per_run or charge.gauge is not Gauge.TOTAL:
        return CONFLICT
    if (own := state.accounts.get((run.number, charge.bucket))) is not None:
        return UNCHANGED if own.granted == charge.amount else CONFLICT
    above = account_of(state, run.parent, charge)
    if not fits(above.spent, charge.amount, min(charge.bound, above.granted)):
        return Verdict(Code.REFUSED, Reason.OVER_LIMIT)
    above.spent += charge.amount
    state.accounts[run.number, charge.bucket] = Account(granted=charge.amount)
    return OK
