import random
import struct

import pytest

from effectgate.core.index import EFFECT, OPEN_RUN, OWNER, Effect
from effectgate.core.table import Kind, Status
from effectgate.journal.native import NativeIndex
from effectgate.journal.python_index import PythonIndex
from effectgate.journal.recent import ENTRY


def test_both_indexes_keep_the_same_bytes_so_the_c_hash_is_hashlibs():
    indexes, rng = (NativeIndex(7, 3), PythonIndex(7, 3)), random.Random(1)
    for size in range(300):
        name, scope = rng.randbytes(size), rng.getrandbits(64)
        effect = Effect(rng.randbytes(32), size, scope, True, False, Kind.READ, Status.RUNNING)
        for index in indexes:
            index.bind(EFFECT, scope, name, size)
            index.bind(OPEN_RUN, scope, b"", 1)
            index.write(7 + size, effect)
    c, python = ((it.packed_names(), it.packed_effects(), [*it.running()]) for it in indexes)
    assert c == python
    assert len(c[0]) == 300 * ENTRY.size


@pytest.mark.parametrize("shared", [b"", b"\xa5", b"\xa5" * 12])
def test_sorting_keeps_the_first_entry_of_each_name(shared):
    rng = random.Random(2)
    names = [shared + rng.randbytes(16 - len(shared)) for _ in range(3000)]
    entries = [(rng.choice(names), value) for value in range(9000)]
    expected = sorted(dict(reversed(entries)).items())
    for kit in NativeIndex, PythonIndex:
        packed = b"".join(ENTRY.pack(*entry) for entry in entries)
        assert [*ENTRY.iter_unpack(kit.sort(packed, 8 if shared else 0))] == expected
        assert kit.sort(b"", 0) == b""


@pytest.mark.parametrize("kit", [NativeIndex, PythonIndex])
def test_a_sieve_passes_all_that_it_holds_and_little_else(kit):
    rng = random.Random(3)
    held, others = ([rng.getrandbits(32) for _ in range(20_000)] for _ in range(2))
    sieve = kit.sieve(struct.pack(f"<{len(held)}I", *held))
    assert all(map(sieve.may_hold, held))
    assert sum(map(sieve.may_hold, others)) < 20


def test_names_and_running_effects_survive_growth():
    index = NativeIndex()
    for slot in range(5000):
        index.bind(EFFECT, slot % 7, b"key %d" % slot, slot)
        index.write(slot, Effect(bytes(32), slot, slot, False, True, Kind.ONCE, Status.RUNNING))
    for slot in range(0, 5000, 3):
        effect = index.read(slot)
        effect.status = Status.DONE
        index.write(slot, effect)
    assert all(index.find(EFFECT, slot % 7, b"key %d" % slot) == slot for slot in range(5000))
    assert index.find(EFFECT, 1, b"key 0") is None
    assert index.find(OWNER, 0, b"key 0") is None
    assert sorted(index.running()) == [slot for slot in range(5000) if slot % 3]
