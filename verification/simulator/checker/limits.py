"""Limits, budgets, the requirement and the freeze of `rules`."""

from collections import Counter
from collections.abc import Iterable

from verification.simulator import rules
from verification.simulator.checker.effects import Effect
from verification.simulator.checker.promises import require
from verification.simulator.checker.runs import Runs


class Limits:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self.is_frozen = False
        self._payments: dict[tuple[Effect, int], tuple[int, int]] = {}  # time and amount, by permit
        self._mails: dict[tuple[Effect, int], str] = {}  # whose account paid
        self._parts: dict[str, int] = {}
        self._handed_on: Counter[str] = Counter()

    def _account(self, run: str) -> str:
        lineage = list(self._runs.lineage(run))
        return next((each for each in lineage if each in self._parts), lineage[-1])

    def _mails_left(self, account: str, refunded: object = None) -> int:
        sent = sum(by == account and permit != refunded for permit, by in self._mails.items())
        return self._parts.get(account, rules.MOST_MAILS) - self._handed_on[account] - sent

    def fits(self, effect: Effect) -> bool:
        refunded = _refunded(effect)
        if effect.tool == "mail":
            return self._mails_left(self._account(effect.run), refunded) > 0
        if effect.tool != "pay":
            return True
        paid = sum(
            amount
            for permit, (time, amount) in self._payments.items()
            if permit != refunded and self._runs.now < time + rules.PAY_WINDOW
        )
        return bool(paid + effect.args["amount"] <= rules.MOST_PAID)

    def charge(self, effect: Effect, others: Iterable[Effect]) -> None:
        """It is about to get its next permit."""
        require(not self.is_frozen, "frozen_releases_nothing", "{} was released", effect)
        require(self.fits(effect), "never_overspent", "{} does not fit", effect)
        permit, refunded = (effect, effect.permits + 1), _refunded(effect)
        if effect.tool == "pay":
            if refunded and self._payments.pop(refunded, None):
                self._runs.reach("charge refunded")
            self._payments[permit] = self._runs.now, effect.args["amount"]
        elif effect.tool == "mail":
            self._mails[permit] = account = self._account(effect.run)
            if refunded and self._mails.get(refunded) == account:
                del self._mails[refunded]
        elif effect.tool == "sync":
            busy = [it for it in others if it.tool == "sync" and it.status in ("running", "doubt")]
            has_room = len(busy) < rules.MOST_SYNCS
            require(has_room, "never_overspent_concurrent", "{} runs beside {}", effect, busy)
        elif effect.tool == "deploy":
            tests = (it for it in others if it.tool == "test" and it.root == effect.root)
            has_passed = any(it.outcome in ("done", "happened") for it in tests)
            require(has_passed, "after_needs_success", "{} follows no test", effect)
            self._runs.reach("requirement met")

    def on_grant(self, run: str, part: int, ok: bool) -> None:
        if ok and run not in self._parts:
            self._runs.reach("budget granted")
            above = self._account(run)
            require(part <= self._mails_left(above), "grant_is_reserved", "{} got too much", run)
            self._handed_on[above] += part
            self._parts[run] = part

    def on_freeze(self) -> None:
        self.is_frozen = True

    def on_unfreeze(self) -> None:
        self.is_frozen = False


def _refunded(effect: Effect) -> tuple[Effect, int] | None:
    """The permit whose charge the next one takes over."""
    return (effect, effect.permits) if effect.outcome in ("paused", "not_performed") else None
