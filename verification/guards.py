"""Proves on z3, through CrossHair, that each arithmetic guard equals its model for all integers."""

import inspect
import subprocess
import sys
import tempfile
from pathlib import Path

from effectgate.core import guards

CLAIM = '''
def {name}{signature}:
    """post: _ == guard_models.{name}({arguments})"""
    return {code}
'''
IMPORTS = "from effectgate.core import guards\nfrom verification import guard_models\n"
# Wrong only where the two are equal, so the checker has to find that case.
BROKEN = CLAIM.format(
    name="is_due",
    signature="(deadline: int, now: int) -> bool",
    arguments="deadline, now",
    code="deadline < now",
)


def crosshair(claims: str) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "claims.py")
        path.write_text(IMPORTS + claims, encoding="utf-8")
        command = [sys.executable, "-m", "crosshair", "check", "--report_all", str(path)]
        ran = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    return [line.partition(": ")[2] for line in ran.stdout.splitlines()]


def main() -> None:
    functions = dict(inspect.getmembers(guards, inspect.isfunction))
    claims = ""
    for name, function in functions.items():
        signature = inspect.signature(function)
        arguments = ", ".join(signature.parameters)
        code = f"guards.{name}({arguments})"
        claims += CLAIM.format(name=name, signature=signature, arguments=arguments, code=code)
    answers = crosshair(claims)
    if answers != ["info: Confirmed over all paths."] * len(functions):
        sys.exit(f"Not every guard of {list(functions)} was confirmed: {answers}")
    [refutation] = crosshair(BROKEN)
    if not refutation.startswith("error: false when calling"):
        sys.exit(f"A broken guard was not refuted: {refutation}")
    print(f"Confirmed over all paths: {', '.join(functions)}. A broken guard is refuted.")


if __name__ == "__main__":
    main()
