"""What a new user does first. check-package runs it in a base install, in an empty folder."""

import re
import shlex
import subprocess
import sys
import tomllib
from importlib.metadata import distribution, distributions
from importlib.resources import files
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
EFFECTGATE = [str(Path(sys.executable).with_name("effectgate"))]
UNWANTED = re.compile("grpc|protobuf|z3|psycopg|lang|agent|pydantic.ai|adk|llama|crew|mcp|openai")
FOR_DEVELOPERS = {"bench", "demo", "frameworks", "lint", "test", "verify"}
ADAPTERS = "agent-framework crewai google-adk langgraph llama-index mcp openai-agents pydantic-ai"
COMMANDS = [
    ("sidecar", "serve --gate gate.db --listen unix:gate.sock"),
    ("sidecar", "pending --gate unix:gate.sock"),
    ("inbox", "inbox --gate gate.db"),
    ("postgres", "pending --gate postgresql://127.0.0.1:1/gate"),
    ("confine", "confine --gate gate.db -- true"),
    ("mcp", "mcp --gate gate.db -- true"),
    ("mcp", "mcp init -- true"),
    ("policy", "policy prove policy.toml --tool refund --then ask"),
    ("audit", "audit keygen auditor.key"),
]
PROGRAMS = [
    *((name, f"import effectgate_adapters.{name.replace('-', '_')}") for name in ADAPTERS.split()),
    ("claude", "from effectgate_adapters.claude import guard; guard(None, None)"),
    (
        "changes",
        "harness = effectgate.Gate('gate.db').harness('agent', initial={'config/n': 1});"
        " harness.propose([{'op': 'delete', 'address': 'config/n'}])",
    ),
]
# A program gets an exception. This shows it as the command line would.
SHOWING_ERRORS = """
import sys, effectgate
try:
    exec(sys.argv[1])
except effectgate.MissingExtra as error:
    sys.exit(f"Error: {error}")
"""


def run(*words: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(words, capture_output=True, text=True, stdin=subprocess.DEVNULL)


def example() -> None:
    """The README's first program runs with no warning, on a small install."""
    names = [each.name for each in distributions()]
    assert not [name for name in names if UNWANTED.search(name.lower())], names
    assert files("effectgate").joinpath("py.typed").is_file()
    readme = (CHECKOUT / "README.md").read_text()
    Path("example.py").write_text(re.findall(r"(?ms)^```python\n(.*?)^```$", readme)[0])
    ran = run(sys.executable, "example.py")
    assert (ran.returncode, ran.stderr) == (0, ""), ran.stderr
    print("The README's example ran:", ran.stdout.strip())


def missing_extras() -> None:
    """Each feature behind an extra answers with one line, which ends with what to run."""
    Path("policy.toml").write_text('default = "ask"\n')
    run(*EFFECTGATE, "init", "--gate", "gate.db").check_returncode()
    uses = [(extra, [*EFFECTGATE, *words.split()]) for extra, words in COMMANDS]
    uses += [(extra, [sys.executable, "-c", SHOWING_ERRORS, code]) for extra, code in PROGRAMS]
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    assert {extra for extra, _ in uses} == project["optional-dependencies"].keys() - FOR_DEVELOPERS
    for extra, words in uses:
        ran = run(*words)
        line = rf"Error: .* -m pip install 'effectgate\[{extra}\]'\n"
        assert ran.returncode == 1 and re.fullmatch(line, ran.stderr), (words, ran.stderr)
    print(f"{len(uses)} uses of a missing extra named its install command.")


def advice() -> None:
    """The command that such a line gives adds the extra, and leaves this effectgate in place."""
    keygen = [*EFFECTGATE, "audit", "keygen", "auditor.key"]
    origin = distribution("effectgate").read_text("direct_url.json")
    subprocess.run([*shlex.split(run(*keygen).stderr.partition("Run: ")[2]), "-q"], check=True)
    assert origin and distribution("effectgate").read_text("direct_url.json") == origin
    run(*keygen).check_returncode()
    print("The install command worked as it was printed.")


if __name__ == "__main__":
    {"example": example, "missing-extras": missing_extras, "advice": advice}[sys.argv[1]]()
