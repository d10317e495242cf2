"""100 recorded runs of a real model, with the agent and the approver in different processes."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from api.support import importing
from effectgate import Gate
from langgraph_adapter.airline import PHASES, load, read_lines, recorded_writes


@pytest.fixture
def replay(data_dir, tmp_path):
    """Returns the recorded writes, and those that reached the world, run by run."""

    def replay(kills):
        recording = data_dir / "tau-airline.jsonl"
        command = [sys.executable, "-m", "langgraph_adapter.airline", recording, tmp_path]
        path = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
        subprocess.run([*command, str(kills)], check=True, env=importing(path))
        runs = load(recording)
        replies = {run: [call["reply"] for call in calls] for run, calls in runs.items()}
        assert len(runs) == 100
        assert dict(read_lines(tmp_path / "ended")) == replies
        # Each write was put to a person once, and no deliberate repeat was taken for a twin.
        assert list(dict(read_lines(tmp_path / "holds")).values()) == [None] * 121
        with Gate(tmp_path / "gate.db") as gate:
            assert gate.verify().effects == 572
        order = list(runs)
        written = sorted(read_lines(tmp_path / "world"), key=lambda write: order.index(write[0]))
        return recorded_writes(runs), written

    return replay


def test_recorded_runs_make_exactly_their_writes_in_order(replay, capsys):
    recorded, written = replay(kills=0)
    with capsys.disabled():
        print(f"\n100 runs: {len(written)} writes of {len(recorded)} recorded")
    assert len(written) == 121
    assert written == recorded


def test_kills_repeat_no_write_and_leave_each_missing_one_in_doubt(replay, tmp_path, capsys):
    recorded, written = replay(kills=200)
    kills, doubts = read_lines(tmp_path / "kills"), read_lines(tmp_path / "doubts")
    missing = [write for write in recorded if write not in written]
    twice = len(written) - len({(run, turn) for run, turn, *_ in written})
    with capsys.disabled():
        print(
            f"\n{len(kills)} kills over {len(PHASES)} phases: {len(written)} writes, {twice} twice,"
            f" {len(missing)} missing, {len(doubts)} listed as in doubt"
        )
    phases = Counter(phase for *_, phase in kills)
    assert written == [write for write in recorded if write not in missing]
    assert [write for write in missing if write not in doubts] == []
    # Only a kill between the permit and the write may lose one.
    assert len(missing) == phases["after release"] + phases["before write"]
    assert (phases.total(), set(phases)) == (200, set(PHASES))
