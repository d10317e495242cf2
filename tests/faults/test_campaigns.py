"""A slice of each fault campaign, and planted faults that its checker has to find."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def python(*words):
    return subprocess.run([sys.executable, *words], cwd=ROOT, capture_output=True, text=True)


def campaign(words, status=0):
    result = python("-m", "verification.faults", *words.split())
    assert result.returncode == status, result.stderr
    return result.stderr if status else result.stdout


def test_nothing_acknowledged_is_lost_to_a_kill():
    assert "12 kills" in campaign("kills --count 12")


def test_log_that_is_cut_or_damaged_is_reported_or_has_lost_nothing():
    assert "none skipped" in campaign("logs --stories 3")


def test_without_the_high_water_mark_a_cut_log_loses_effects():
    assert "it opened, and the gate has lost" in campaign("logs --stories 2 --unguarded", status=1)


def test_full_or_read_only_disk_releases_nothing_and_loses_nothing():
    if subprocess.run(["unshare", "--map-root-user", "--mount", "true"]).returncode:
        pytest.skip("needs user namespaces")
    assert "4 full disks, 3 read-only" in campaign("disks --count 4")


def test_three_sidecars_survive_kills_restarts_and_cuts():
    assert "4 faults" in campaign("cluster --count 4 --seed 84")


SENT = ["effect", "r", "mail-1", "a"]
HISTORIES = {
    "ran twice": [SENT, SENT],
    "not what it did": [SENT, ["result", "r", "mail-1", "b"]],
    "without approval": [["approving", "other"], ["effect", "r", "refund-1", "a"]],
    "after r was cancelled": [["cancelled", "r", "", "mail-0"], SENT],
}
CHECK = """
import json, sys
from verification.faults.diary import Event, check_order
check_order(Event(*each) for each in json.loads(sys.argv[1]))
"""


@pytest.mark.parametrize("finding", HISTORIES)
def test_checker_finds_a_broken_promise(finding):
    assert python("-c", CHECK, json.dumps(HISTORIES[finding][:1])).returncode == 0
    assert finding in python("-c", CHECK, json.dumps(HISTORIES[finding])).stderr
