"""Budgets, and rules on history. What a call is charged is an input, like the policy's ruling."""

from effectgate.core.commands import NO_EFFECT, Charge, Grant, Verdict
from effectgate.core.facts import Proposal
from effectgate.core.guards import deadline_after, fits, is_due
from effectgate.core.runs import CONFLICT, OK, UNCHANGED
from effectgate.core.state import Account, Run, State
from effectgate.core.table import TOLL, Code, Gauge, Outcome, Reason, Status

_UNDER_WAY = (Status.RUNNING, Status.DOUBT)
_UNSPENT = (Outcome.PAUSED, Outcome.NOT_PERFORMED)
FOR_EVER = -1  # in place of the time of an entry that no window ends


def account_key(state: State, run: Run, charge: Charge) -> tuple[int, str]:
    """That of the nearest run that was granted a part, else of the tree, or of the whole gate."""
    while run.parent is not None and (run.number, charge.bucket) not in state.accounts:
        run = run.parent
    return run.number if charge.per_run else -1, charge.bucket


def account_of(state: State, run: Run, charge: Charge) -> Account:
    account = state.accounts.setdefault(account_key(state, run, charge), Account())
    while charge.window and account.entries:
        permit, (time, amount) = next(iter(account.entries.items()))
        if not is_due(deadline_after(time, charge.window), state.now):
            break
        account.spent -= amount
        del account.entries[permit]
    return account


def toll(state: State, proposal: Proposal) -> tuple[Reason, Charge, int] | None:
    """The lowest reason not to release it, with its charge and the effect to wait for."""
    found, read = [], state.index.read
    for charge in proposal.command.charges:
        account = account_of(state, proposal.run, charge)
        used = account.spent - _refund(account, proposal)
        if charge.gauge is Gauge.CONCURRENT:
            account.slots = [slot for slot in account.slots if read(slot).status in _UNDER_WAY]
            used = len(set(account.slots))
        if charge.gauge is Gauge.AFTER:
            met = any(
                read(slot).outcome in (Outcome.DONE, Outcome.HAPPENED) for slot in account.slots
            )
        else:
            met = fits(used, charge.amount, min(charge.bound, account.granted))
        if reason := TOLL[charge.gauge, met]:
            found.append((reason, charge, min(account.slots, default=NO_EFFECT)))
    return min(found, default=None)


def _refund(account: Account, proposal: Proposal) -> int:
    """What it paid for its last permit, if nothing was done under that."""
    entry = account.entries.get((proposal.slot, proposal.effect.permits))
    return entry[1] if entry and proposal.effect.outcome in _UNSPENT else 0


def pay(state: State, proposal: Proposal) -> None:
    for charge in proposal.command.charges:
        account, slot = account_of(state, proposal.run, charge), proposal.slot
        if charge.gauge is Gauge.TOTAL:
            if refund := _refund(account, proposal):
                del account.entries[slot, proposal.effect.permits]
            time = state.now if charge.window else FOR_EVER
            account.entries[slot, proposal.effect.permits + 1] = time, charge.amount
            account.spent += charge.amount - refund
        elif charge.gauge is not Gauge.AFTER:
            account.slots.append(slot)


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
