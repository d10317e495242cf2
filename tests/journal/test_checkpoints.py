import pytest
from click.testing import CliRunner

from api.support import perform
from effectgate import Gate, JournalDamaged, JournalError, Policy
from effectgate.cli import main
from effectgate.journal import follower
from effectgate.journal.checkpoint import base, names, shelf
from effectgate.journal.store import open_store
from journal.support import write_story

ALLOW = Policy.parse('default = "allow"')


@pytest.fixture
def often(monkeypatch):
    """A checkpoint every few commits, in a trie of several levels."""
    monkeypatch.setattr(follower, "CHECKPOINT_WORK", 40)
    monkeypatch.setattr(follower, "_BYTES_PER_WORK", 10**9)
    monkeypatch.setattr(names, "_PAGE_NAMES", 4)
    monkeypatch.setattr(names, "_NODE_NAMES", 32)


def command(path, *words):
    return CliRunner().invoke(main, [*words, "--gate", str(path)], catch_exceptions=False)


def book_of(gate):
    return gate._session.engine._book


def pay(gate, outside, run, numbers):
    calls = [(f"order-{n}", "pay", {"order": n}, None, n % 2 == 0) for n in numbers]
    verdicts = gate.submit_many(run, calls)
    for number, verdict in zip(numbers, verdicts, strict=True):
        if verdict.kind == "released":
            outside.append(number)
            gate.finish(verdict.permit, number)
    return verdicts


@pytest.mark.parametrize("sieved", [10**6, 0], ids=["with sieves", "past their budget"])
def test_no_old_key_runs_again(path, often, monkeypatch, sieved):
    monkeypatch.setattr(names, "_SIEVED_NAMES", sieved)
    paid, batches = [], [range(n, n + 8) for n in range(0, 320, 8)]
    with Gate(path, ALLOW) as gate:
        for batch in batches:
            pay(gate, paid, f"run-{batch[0] % 3}", batch)
        assert max(book_of(gate).base.manifest.trie) >= 64  # the third level
    with Gate(path) as gate:
        for batch in batches:
            assert [v.result for v in pay(gate, paid, f"run-{batch[0] % 3}", batch)] == [*batch]
        pay(gate, paid, "another run", range(0, 320, 2))
        assert gate.verify().effects == 320
    assert paid == [*range(320)]


def test_idle_runs_leave_memory_and_come_back(path, often):
    with Gate(path, ALLOW) as gate:
        for number in range(60):
            with gate.run(f"run-{number}", parent="all"):
                pay(gate, [], f"run-{number}", [number])
        state = book_of(gate).state
        assert len(state.runs) + len(state.attempts) < 10
        gate.cancel("all")
        assert gate.submit("run-7", "new", "pay", {}).reason == "cancelled"
        assert gate.lookup("run-7", "order-7").result == 7


def test_opening_replays_only_what_came_after_the_checkpoint(path):
    with Gate(path, ALLOW) as gate:
        pay(gate, [], "r", range(300))
    with Gate(path) as gate:
        assert book_of(gate).state.record - book_of(gate).base.manifest.record == 1


def test_gates_that_lag_behind_each_others_checkpoints_agree(path, often):
    paid = []
    with Gate(path, ALLOW) as first, Gate(path) as second, Gate(path) as sleeper:
        for number in range(60):
            pay(first if number % 7 < 4 else second, paid, "r", [number // 2 * 2])
            pay(second, paid, "r", [number])
        pay(sleeper, paid, "r", range(60))
        sleeper.verify()
    assert sorted(paid) == [*range(60)]


def test_a_read_whose_checkpoint_is_replaced_under_it_is_made_again(path, often, monkeypatch):
    with Gate(path, ALLOW) as writer:
        permit = writer.submit("r", "k", "pay", {}).permit
        pay(writer, [], "other", range(10))
        with Gate(path) as reader:
            book = book_of(reader)
            catch_up = book.catch_up

            def overtaken(*, lock):
                monkeypatch.setattr(book, "catch_up", catch_up)
                catch_up(lock=lock)
                writer.finish(permit, "late")
                pay(writer, [], "other", range(10, 20))

            monkeypatch.setattr(book, "catch_up", overtaken)
            assert reader.lookup("r", "k").result == "late"


def test_a_checkpoint_that_cannot_be_written_loses_nothing(path, often, monkeypatch):
    paid = []
    with Gate(path, ALLOW) as gate:
        pay(gate, paid, "r", range(10))
        with monkeypatch.context() as broken:
            broken.setattr(type(book_of(gate).store), "delete_blobs", lambda *_: 1 / 0)
            with pytest.raises(JournalError):
                pay(gate, paid, "r", range(10, 60))
        pay(gate, paid, "r", range(60))
        gate.verify()
    assert paid == [*range(60)]


def test_a_full_namespace_refuses(path, often, monkeypatch):
    monkeypatch.setattr(shelf, "MAX_NUMBER", 40)
    with Gate(path, ALLOW) as gate, pytest.raises(JournalError, match="another namespace"):
        pay(gate, [], "r", range(50))


def test_a_total_with_no_window_keeps_no_entry_for_what_is_done(path, often):
    limit = 'default = "allow"\n[[limit]]\ntool = "pay"\nper = "gate"\ncalls = 40'
    paid = []
    with Gate(path, Policy.parse(limit)) as gate:
        for number in range(45):
            pay(gate, paid, "r", [number])
        gate.spending()
        [account] = book_of(gate).state.accounts.values()
        assert (account.spent, len(paid)) == (40, 40)
        assert len(account.entries) < 5


def _spoil(path, change):
    store = open_store(path, "default", create=False)
    store.begin()
    change(store)
    store.commit()
    store.disconnect()


def _empty_every_page_of_names(store):
    """Well formed and with good checksums, and it forgets every key."""
    segments = [each for level in base.latest(store).trie.values() for each in level]
    store.put_blobs(
        shelf.seal(s.first + 1 + page, b"") for s in segments for page in range(1 << s.page_bits)
    )


def _garble(store):
    blobs = store.blobs(shelf.FIRST_NUMBER, 10**6)
    store.put_blobs((number, bytes([blob[0] ^ 1]) + blob[1:]) for number, blob in blobs)


def _change_the_manifest(store):
    changed = base.latest(store)._replace(trie={})
    store.put_blobs([shelf.seal(shelf.LATEST, base.records.pack(changed))])


ACCIDENTS = {
    "garbled": _garble,
    "missing": lambda store: store.delete_blobs(store.blob_numbers(shelf.FIRST_NUMBER, 10**6)),
    "no pointer": lambda store: store.delete_blobs([shelf.LATEST]),
    "another manifest": _change_the_manifest,
}


@pytest.mark.parametrize("damage", [*ACCIDENTS, "forged"])
def test_a_damaged_checkpoint_is_reported_and_can_be_rebuilt(gate, path, outside, often, damage):
    write_story(gate, outside)
    gate.close()
    assert command(path, "audit", "verify").exit_code == 0
    _spoil(path, ACCIDENTS.get(damage, _empty_every_page_of_names))
    before = outside.seen
    if damage in ACCIDENTS:
        with pytest.raises(JournalDamaged, match="checkpoint --rebuild"), Gate(path) as again:
            perform(again, outside, "r", "done", args={"to": "ann"})
    audited = command(path, "audit", "verify")
    assert (audited.exit_code, "checkpoint --rebuild" in audited.stderr) == (1, True)
    assert command(path, "checkpoint", "--rebuild").exit_code == 0
    with Gate(path) as again:
        assert again.submit("r", "done", "mail", {"to": "ann"}).kind == "replayed"
        again.verify()
    assert outside.seen == before


def test_a_checkpoint_of_a_state_that_the_records_do_not_give_is_caught(gate, path):
    gate.cancel("r")
    book = book_of(gate)
    book.catch_up(lock=True)
    book.state.runs["r"].cancelled = False
    book.checkpoint()
    book.commit()
    with pytest.raises(JournalDamaged, match="checkpoint that the records do not give"):
        gate.verify()


def test_an_export_with_checkpoints_verifies_by_itself(gate, path, outside, often, tmp_path):
    write_story(gate, outside)
    file = str(tmp_path / "journal.jsonl")
    assert command(path, "audit", "export", file).exit_code == 0
    assert '\\"checkpoint\\"' in (tmp_path / "journal.jsonl").read_text()
    assert CliRunner().invoke(main, ["audit", "verify", file]).exit_code == 0
