"""A SQLite journal that has lost its end. The fault campaigns cut its log at every frame."""

import shutil
import stat

import pytest

from api.support import ALLOW, Outside, perform
from effectgate import Gate, JournalDamaged, Policy


@pytest.fixture
def world(tmp_path):
    return Outside(tmp_path / "world.txt")


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "gate.db"


@pytest.fixture
def mark(tmp_path):
    return tmp_path / "gate.db-highwater"


def run(journal, world, key, **options):
    with Gate(journal, Policy.parse(ALLOW), **options) as gate:
        perform(gate, world, "r", key, args={"key": key})


@pytest.mark.parametrize("namespace", ["default", "other"])
def test_older_backup_is_refused_until_the_loss_is_accepted(journal, mark, world, namespace):
    run(journal, world, "a")
    backup = journal.read_bytes()
    run(journal, world, "b", namespace=namespace)
    journal.write_bytes(backup)
    with pytest.raises(JournalDamaged, match=r"lost its last commits.*gate\.db-highwater"):
        run(journal, world, "b")
    assert (world.seen, journal.read_bytes()) == (["a", "b"], backup)
    mark.unlink()
    run(journal, world, "a")
    run(journal, world, "c")
    assert world.seen == ["a", "b", "c"]


def test_emptied_file_is_not_taken_for_a_new_gate(journal, world):
    run(journal, world, "a")
    journal.write_bytes(b"")
    (link := journal.with_name("link.db")).symlink_to(journal)
    for path in journal, link:
        with pytest.raises(JournalDamaged):
            run(path, world, "a")
    assert world.seen == ["a"]


def test_deleted_journal_makes_way_for_a_new_gate(journal, world):
    run(journal, world, "a")
    run(journal, world, "b", namespace="other")
    journal.unlink()
    run(journal, world, "a")
    assert world.seen == ["a", "b", "a"]


def test_copy_without_the_mark_opens_and_gets_its_own(journal, world):
    run(journal, world, "a")
    run(shutil.copy(journal, journal.with_name("copy.db")), world, "a")
    assert world.seen == ["a"]
    assert stat.S_IMODE(journal.with_name("copy.db-highwater").stat().st_mode) == 0o600


@pytest.mark.parametrize("content", [b"", bytes(16), b"\xff" * 40])
def test_mark_that_a_power_cut_left_blank_or_torn_raises_no_alarm(journal, mark, world, content):
    run(journal, world, "a")
    mark.write_bytes(content)
    run(journal, world, "a")
    assert world.seen == ["a"]
