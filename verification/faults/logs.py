"""A killed gate's write-ahead log, cut or damaged at every frame."""

import shutil
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from random import Random

from effectgate import Gate, JournalDamaged
from effectgate.journal import highwater
from verification.faults.diary import Broken, Diary
from verification.faults.kills import expect_exit, fork
from verification.faults.workload import POLICY, Workload

# From SQLite's file format.
_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24
# Where the log stands when the process dies.
_HISTORIES = "the whole journal", "since a clean close", "partly folded in", "begun again"


def _work(path: Path, diary: Diary, stories: int, history: str) -> None:
    gate = Gate(path, POLICY)
    workload = Workload(gate, gate, diary)
    for number in range(stories):
        if number == stories // 2 and history == "since a clean close":
            gate.close()
            gate = Gate(path)
            workload = Workload(gate, gate, diary)
        elif number == stories * 2 // 3 and history == "begun again":
            _fold(path)
        workload.tell(number)
    if history == "partly folded in":
        # A reader keeps the log from being begun again.
        reader = sqlite3.connect(path)
        reader.executescript("begin; select count(*) from journal")
        workload.tell(stories)
        _fold(path)
        workload.tell(stories + 1)


def _fold(path: Path) -> None:
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("pragma wal_checkpoint(passive)")


def _damaged(log: bytes, random: Random) -> Iterator[tuple[str, bytes]]:
    frame = _FRAME_HEADER_BYTES + int.from_bytes(log[8:12])
    starts = [0, *range(_HEADER_BYTES, len(log), frame)]
    for start, end in zip(starts, [*starts[1:], len(log)], strict=True):
        yield f"cut at byte {start}", log[:start]
        at = random.randrange(start + 1, end)
        yield f"cut at byte {at}", log[:at]
        at = random.randrange(start, end)
        yield f"byte {at} flipped", log[:at] + bytes([log[at] ^ 0xFF]) + log[at + 1 :]


def _outcome(original: Path, copy: Path, log: bytes, without: tuple[str, ...]) -> str:
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(original, copy, ignore=shutil.ignore_patterns(*without))
    (copy / "gate.db-wal").write_bytes(log)
    for _ in range(2):  # a report must not clear the way for the next try
        try:
            gate = Gate(copy / "gate.db", POLICY, patience=0)
        except JournalDamaged:
            continue
        with gate:
            Workload(gate, gate, Diary(copy / "diary")).check()
            gate.verify()
        return "harmless"
    return "reported"


def campaign(folder: Path, stories: int, seed: int, *, unguarded: bool = False) -> str:
    """With `unguarded` the high-water file is deleted each time, and the campaign has to fail."""
    random, outcomes = Random(seed), Counter[str]()
    without = (f"*{highwater.SUFFIX}",) if unguarded else ()
    for number, history in enumerate(_HISTORIES):
        (original := folder / str(number)).mkdir()
        work = partial(_work, original / "gate.db", Diary(original / "diary"), stories, history)
        expect_exit(fork(work), 0, "the workload")
        log = (original / "gate.db-wal").read_bytes()
        if _outcome(original, folder / "copy", log, without) != "harmless":
            raise Broken(f"a whole log ({history}) was reported as damaged")
        for damage, damaged in _damaged(log, random):
            try:
                outcomes[_outcome(original, folder / "copy", damaged, without)] += 1
            except Broken as error:
                raise Broken(f"log ({history}), {damage}: it opened, and {error}") from None
    return (
        f"{outcomes.total():,} damaged logs, from {outcomes.total() // 3 - len(_HISTORIES):,}"
        f" frames: {outcomes['reported']:,} reported on opening, {outcomes['harmless']:,} lost"
        " nothing acknowledged, none skipped"
    )
