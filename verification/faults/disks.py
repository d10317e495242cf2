"""A real file system that fills up or turns read-only. It needs a mount namespace of its own."""

import itertools
import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from random import Random

from effectgate import Gate, JournalDamaged, JournalError
from verification.faults.diary import Broken, Diary, summary
from verification.faults.kills import expect_exit, fork
from verification.faults.workload import POLICY, Workload

_PAGE_BYTES = 4096


@contextmanager
def _tmpfs(place: Path) -> Iterator[Path]:
    place.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", place], check=True)
    try:
        yield place
    finally:
        subprocess.run(["umount", "--lazy", place], check=True)


@contextmanager
def _read_only(disk: Path) -> Iterator[None]:
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    yield
    subprocess.run(["mount", "-o", "remount,rw", disk], check=True)


@contextmanager
def _full(disk: Path, spare_pages: int) -> Iterator[None]:
    with (disk / "ballast").open("wb") as ballast:
        free = os.statvfs(disk)
        os.posix_fallocate(
            ballast.fileno(), 0, free.f_bavail * free.f_frsize - spare_pages * _PAGE_BYTES
        )
    yield
    (disk / "ballast").unlink()


def _expect_refusal(what: str, action: Callable[[], object]) -> None:
    try:
        action()
    except JournalDamaged as error:
        raise Broken(f"{what}: it was taken for damage: {error}") from None
    except JournalError:
        return
    raise Broken(f"{what}: there was no error")


def _tell(workload: Workload, numbers: range) -> None:
    for number in numbers:
        workload.tell(number)


def _open_and_tell(path: Path, diary: Diary, numbers: range) -> None:
    gate = Gate(path, POLICY, patience=0)
    _tell(Workload(gate, gate, diary), numbers)


def _fill_up(disk: Path, diary: Diary, first: int, spare_pages: int, *, is_open: bool) -> None:
    """The disk fills at whichever write comes then: of a row, of a checkpoint, or of opening."""
    path, numbers = disk / "gate.db", range(first, first + 1000)
    if not is_open:
        with _full(disk, spare_pages):
            _expect_refusal("a full disk", partial(_open_and_tell, path, diary, numbers))
        return
    start = diary.size
    with Gate(path, POLICY, patience=0) as gate:
        workload = Workload(gate, gate, diary)
        with _full(disk, spare_pages):
            _expect_refusal("a full disk", partial(_tell, workload, numbers))
        _tell(workload, numbers[:10])
        workload.check(start)


def _turn_read_only(disk: Path, diary: Diary, first: int) -> None:
    with Gate(disk / "gate.db", POLICY, patience=0) as gate:
        workload = Workload(gate, gate, diary)
        _tell(workload, range(first, first + 5))
        # Linux will not remount while a file is open for writing. A fork closes the gate's.
        expect_exit(fork(lambda: None), 0, "an idle child")
        with _read_only(disk):
            _nothing_happens(diary, [partial(workload.tell, first + n) for n in range(5, 10)])
        _tell(workload, range(first, first + 10))


def _nothing_happens(diary: Diary, actions: list[partial[None]]) -> None:
    size = diary.size
    for action in actions:
        _expect_refusal("a read-only disk", action)
    if diary.size != size:
        raise Broken(f"on a read-only disk: {diary.events(size)}")


def campaign(folder: Path, count: int, seed: int) -> str:
    diary, random, firsts = Diary(folder / "diary"), Random(seed), itertools.count(0, 1000)
    with _tmpfs(folder / "disk") as disk:
        path = disk / "gate.db"

        def check(start: int) -> None:
            with Gate(path, POLICY, patience=0) as gate:
                Workload(gate, gate, diary).check(start)
                gate.verify()

        for turn in range(count):
            start, pages, is_open = diary.size, random.randrange(120), turn % 4 > 0
            fill = partial(_fill_up, disk, diary, next(firsts), pages, is_open=is_open)
            expect_exit(fork(fill), 0, f"full disk {turn}")
            check(start)
        expect_exit(fork(partial(_turn_read_only, disk, diary, next(firsts))), 0, "read-only disk")
        for _ in "after a clean close", "after a crash":
            first = next(firsts)
            work = partial(_open_and_tell, path, diary, range(first, first + 5))
            with _read_only(disk):
                _nothing_happens(diary, [work])
            expect_exit(fork(work), 0, "the workload")
        events = diary.events()
        check(0)
    return f"{count} full disks, 3 read-only: {summary(events)}"
