import random
from operator import attrgetter

import pytest

from effectgate import Gate, Policy
from effectgate.core.index import Effect
from effectgate.core.table import Kind, Status
from effectgate.journal.machine import default_kit
from effectgate.journal.python_index import PythonIndex


@pytest.mark.parametrize("kit", [default_kit(), PythonIndex])
def test_a_roster_gives_what_a_scan_would_as_effects_end_and_start_again(kit):
    index, rng = kit(), random.Random(1)
    for _ in range(3000):
        slot = rng.choice([len(index), rng.randint(0, len(index))])
        effect = Effect(bytes(32), slot % 9, 0, False, True, Kind.ONCE, attempt=rng.randrange(9))
        effect.status = rng.choice([Status.RUNNING, Status.REPEATABLE])
        index.write(slot, effect)
        if rng.random() < 0.1:
            name, keys = rng.choice(["run", "attempt"]), set(rng.sample(range(10), 2))
            key = attrgetter(name)
            scanned = sorted(each for each in index.running() if key(index.read(each)) in keys)
            assert index.running_by(name, key, keys) == scanned


def test_a_cancel_and_a_leases_end_find_an_old_effect_that_runs_again(tmp_path):
    with Gate(tmp_path / "gate.db", Policy.parse('default = "allow"')) as gate:
        first, second = (gate.open_attempt("run", lease=60) for _ in range(2))
        gate.pause(gate.submit("run", "k", "mail", {}, attempt=first).permit)
        gate.end_attempt(first)
        assert gate.cancel("another") == []
        assert gate.submit("run", "k", "mail", {}, attempt=second).kind == "released"
        assert [effect.key for effect in gate.cancel("run")] == ["k"]
        gate.end_attempt(second)
        assert [effect.key for effect in gate.doubts()] == ["k"]
