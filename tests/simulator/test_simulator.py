import ast
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
SIMULATOR = ROOT / "verification" / "simulator"


def simulator(*words, **environment):
    return subprocess.run(
        [sys.executable, "-m", "verification.simulator", *words],
        cwd=ROOT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )


def test_500_seeds_keep_every_promise_and_reach_every_verdict_and_fault():
    done = simulator("--seeds", "500")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.startswith("500 seeds from 0,")


def test_seeds_that_do_next_to_nothing_fail_for_what_they_never_reach():
    done = simulator("--seeds", "500", "--steps", "1")
    assert done.returncode == 1
    assert "Never reached:" in done.stdout and done.stdout.endswith(": 0 failed\n")


def test_checker_catches_each_planted_bug():
    done = simulator("--planted")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.endswith("10 of 10 planted bugs caught\n")


def test_seed_gives_the_same_trace_in_any_process():
    words = "--seed", "5", "--steps", "600"
    first, second = (simulator(*words, PYTHONHASHSEED=hashes).stdout for hashes in "12")
    assert first == second
    assert first.count("submit call(") > 100 and first.endswith("every promise was kept\n")


def test_failure_in_a_campaign_is_replayed_by_its_seed_alone():
    script = (
        "from verification.simulator import campaign, planted;"
        "[bug] = (bug for bug in planted.BUGS if bug.name == 'premise-checked-once');"
        "print(campaign.failure_of(campaign.hunt(bug, range(2000), 70)))"
    )
    failure = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    seed = failure.split()[1].rstrip(":")
    done = simulator("--seed", seed, "--steps", "70", "--bug", "premise-checked-once")
    assert done.returncode == 1
    assert "premises_hold_at_release" in failure and done.stdout.endswith(failure)


def test_checker_imports_nothing_of_the_product():
    sources = [*SIMULATOR.glob("checker/*.py"), SIMULATOR / "history.py", SIMULATOR / "rules.py"]
    imported = set()
    for node in (node for source in sources for node in ast.walk(ast.parse(source.read_text()))):
        if isinstance(node, ast.Import):
            imported.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            imported.update(f"{node.module}.{alias.name}" for alias in node.names)
    own = tuple(f"verification.simulator.{name}" for name in ("checker", "history", "rules"))
    foreign = {name.partition(".")[0] for name in imported if not name.startswith(own)}
    assert foreign and foreign <= sys.stdlib_module_names
