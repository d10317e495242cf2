"""What reached the outside world."""

from collections import defaultdict

from verification.simulator.checker.effects import Effects
from verification.simulator.checker.promises import DURABLE, require
from verification.simulator.history import Args, Name


class Outside:
    def __init__(self, effects: Effects) -> None:
        self._effects = effects
        self._used: dict[Name, list[tuple[Name, int]]] = defaultdict(list)

    def on_perform(self, name: Name, permit: int, args: Args) -> None:
        granted = self._effects.granted
        require((name, permit) in granted, DURABLE, "{} ran on a permit that is not recorded", name)
        effect, approved = granted[name, permit]
        require(args == approved, "approved_is_what_runs", "{} ran with {}", effect, args)
        used = self._used[("", effect.key) if effect.business else name]
        require((name, permit) not in used, "at_most_once", "{} used a permit twice", effect)
        used.append((name, permit))
        # A person who says that it did not happen answers for a slow executor that then does it.
        times = sum(each not in self._effects.cleared for each in used)
        require(times < 2 or effect.kind != "once", "at_most_once", "{} happened twice", effect)
        self._effects.runs.reach("performed")
