"""no_half_change, under kill -9 on real files."""

import shutil
import signal
from itertools import count
from pathlib import Path

import pytest

from api.changes_support import everything, put, step, tree
from api.support import ALLOW, exit_code
from changes import crashing
from effectgate import Gate, Policy
from postgres import switch

STEPS = [
    put("config/timeout", 30),
    put("files/new/deep/prompt.md", "Be brief."),
    step("append", "files/notes", " More."),
    step("delete", "files/secret"),
    step("link", "files/link", "notes"),
]


class Scene:
    def __init__(self, tmp_path, spawn):
        self._copies, self._spawn = (tmp_path / str(n) for n in count()), spawn
        self.unapplied = next(self._copies)
        (root := self.unapplied / "agent").mkdir(parents=True)
        (root / "notes").write_text("Some.")
        (root / "secret").write_text("Ours.")
        (root / "secret").chmod(0o600)
        (root / "link").symlink_to("secret")
        with Gate(self.unapplied / "gate.db", Policy.parse(ALLOW)) as gate:
            self.change = gate.harness("agent", root).propose(STEPS)
        self.applied, _ = self.crash(self.unapplied, "apply", None)
        self.none, self.all = self.found(self.unapplied), self.found(self.applied)
        assert self.none != self.all

    def crash(self, start, action, point):
        folder = shutil.copytree(start, next(self._copies), symlinks=True)
        switch.detach(Path(folder, "gate.db"))
        code = exit_code(self._spawn(crashing.work, folder, action, self.change, point))
        assert code in (0, -signal.SIGKILL)
        return folder, code != 0

    def crashes(self, start, action):
        """What each fault point leaves, until the action gets through."""
        for point in count(1):
            folder, was_killed = self.crash(start, action, point)
            if not was_killed:
                return
            yield folder

    def found(self, folder):
        with Gate(folder / "gate.db") as gate:
            harness = gate.harness("agent", folder / "agent")
            files = tree(harness.root)  # before any other call could mend it
            gate.verify()
            return files, everything(harness), [c.state for c in harness.changes()].count("applied")


@pytest.fixture
def scene(tmp_path, spawn):
    return Scene(tmp_path, spawn)


@pytest.mark.parametrize("action", ["apply", "fail", "undo"])
def test_no_half_change(scene, action):
    halves, found = 0, []
    for folder in scene.crashes(scene.applied if action == "undo" else scene.unapplied, action):
        halves += tree(folder / "agent") not in (scene.none[0], scene.all[0])
        found.append(scene.found(folder))
        assert found[-1] in (scene.none, scene.all), folder
    assert halves >= 10
    assert (scene.none in found, scene.all in found) == (True, action != "fail")


@pytest.mark.parametrize("action", ["apply", "undo"])
def test_no_half_change_when_recovery_is_killed_too(scene, action):
    # From the crash that leaves the most to put right: every file is as the change has it.
    start = scene.applied if action == "undo" else scene.unapplied
    for crashed in scene.crashes(start, action):
        if tree(crashed / "agent") == scene.all[0] and _will_change(scene, crashed):
            break
    found = [scene.found(folder) for folder in scene.crashes(crashed, "open")]
    assert len(found) >= 10
    assert all(each == scene.none for each in found)


def _will_change(scene, crashed):
    return tree(scene.crash(crashed, "open", None)[0] / "agent") != tree(crashed / "agent")


def test_a_persons_edit_after_a_crash_stays(scene):
    crashes = scene.crashes(scene.applied, "undo")
    folder = next(each for each in crashes if _will_change(scene, each))
    (folder / "agent/notes").write_text("Mine.")
    files = scene.found(folder)[0]
    assert (files.pop("notes")[1], files.keys()) == (b"Mine.", {"link", "secret"})
