"""Changes: each is applied whole under a permit, and undone only from under those that commute."""

from typing import Any

from verification.simulator.checker.effects import Effects
from verification.simulator.checker.memory import Memory
from verification.simulator.checker.promises import require
from verification.simulator.history import Name

Touches = dict[str, str]  # "write" or "add", by address


class Changes:
    def __init__(self, effects: Effects, memory: Memory) -> None:
        self._effects, self._memory = effects, memory
        self._in_force: dict[int, Touches] = {}  # oldest first

    def on_alter(
        self, applied: tuple[int, Name, Touches] | None, undone: list[int], commit: dict[str, Any]
    ) -> None:
        """The cells are the memory's to judge: any half of a refused change shows in a read."""
        reach, refusal = self._effects.runs.reach, commit["refusal"]
        is_new = commit["txn"] not in self._memory.txns
        self._memory.on_commit(**commit)
        reach(f"{'apply' if applied else 'undo'} {refusal or 'made'}")
        if refusal or not is_new:
            return
        if applied is not None:
            change, name, touches = applied
            effect = self._effects.by_name.get(name)
            has_permit = effect is not None and effect.status == "running"
            require(has_permit, "fence", "change {} was applied with no permit out", change)
            self._in_force[change] = touches
        for change in undone:
            require(change in self._in_force, "undo_commutes", "{} is not in force", change)
            order = list(self._in_force)
            touches = self._in_force.pop(change)
            for later in order[order.index(change) + 1 :]:
                for address in sorted(touches.keys() & self._in_force[later].keys()):
                    commutes = touches[address] == self._in_force[later][address] == "add"
                    require(commutes, "undo_commutes", "{} was undone under {}", change, later)
                    reach("undo under a later add")
