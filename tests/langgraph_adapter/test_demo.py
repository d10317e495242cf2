import re
import subprocess
import sys
from pathlib import Path

DEMO = Path(__file__).parents[2] / "examples" / "demo.py"


def test_demo_shows_the_leak_and_the_double_charge_only_without_the_gate(tmp_path):
    output = subprocess.check_output([sys.executable, DEMO], cwd=tmp_path, text=True)
    assert re.findall(r"(with|without) the gate: +(.*?)(?: \(.*)?$", output, re.MULTILINE) == [
        ("without", 'mailed "We refunded you $900"'),
        ("with", "nothing"),
        ("without", "charged $40, charged $40"),
        ("with", "charged $40"),
    ]
    assert list(tmp_path.iterdir()) == []
