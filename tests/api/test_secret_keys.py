"""A key is stored, so it must not let a guess at a secret argument be checked."""

import pytest

from api.support import ALLOW
from api.test_secrets import on_disk
from effectgate import Gate, Held, Policy, Repeated
from effectgate.journal.records import call_digest

MARKS = '\n[tools]\nunlock.secret = ["pin"]\n'
ASK = 'default = "ask"'


def unlocking(gate, done):
    @gate.effect
    def unlock(pin):
        done.append(pin)

    return unlock


def key_of(gate, run):
    [effect] = gate.timeline(run).effects
    return effect.key


@pytest.mark.parametrize("in_transaction", [False, True])
def test_knowing_the_secret_does_not_give_the_key(open_gate, opener, in_transaction, tmp_path):
    with Gate(tmp_path / "guess.sqlite", Policy.parse(ALLOW)) as own, own.run("r"):
        unlocking(own, [])(tmp_path.name)
        guess = key_of(own, "r").partition("#")[2]
    gate, done = open_gate(ALLOW + MARKS), []
    unlock = unlocking(gate, done)
    with gate.run("r"):
        if in_transaction:
            with gate.memory.transaction() as txn:
                txn.put("tries", txn.get("tries", 0) + 1)
                unlock(tmp_path.name)
        else:
            unlock(tmp_path.name)
    with gate.run("r"):
        unlock(tmp_path.name)
    assert done == [tmp_path.name]
    call = call_digest("unlock", b'{"pin":"%b"}' % tmp_path.name.encode())
    stored = on_disk(opener)
    assert key_of(gate, "r").encode() in stored
    assert [each for each in (guess, call[:16].hex()) if each.encode() in stored] == []


def test_calls_that_differ_only_in_their_secret_are_two(open_gate):
    gate, done = open_gate(ALLOW + MARKS), []
    unlock = unlocking(gate, done)
    with pytest.raises(Repeated), gate.run("r"):
        for pin in "1111", "2222", "1111":
            unlock(pin)
    assert done == ["1111", "2222"]


def test_a_call_recorded_under_an_unkeyed_hash_keeps_its_result_and_its_approval(open_gate):
    gate, done = open_gate(ALLOW), []
    unlock = unlocking(gate, done)
    with gate.run("ran"):
        unlock("1111")
    open_gate(ASK)
    with pytest.raises(Held) as held, gate.run("held"):
        unlock("2222")
    gate.approve(held.value.hold.id, by="dana")
    open_gate(ASK + MARKS)
    for run, pin in ("ran", "1111"), ("held", "2222"):
        with gate.run(run):
            unlock(pin)
    assert done == ["1111", "2222"]
