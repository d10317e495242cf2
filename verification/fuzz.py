"""Coverage-guided fuzzing of the C decoders under ASan and UBSan, then a check against Python."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import click
import msgspec

from effectgate.core import commands as c
from effectgate.core.index import Index
from effectgate.core.state import State
from effectgate.core.step import step
from effectgate.core.table import Gauge, Kind, Outcome, Ruling
from effectgate.journal import records
from effectgate.journal.machine import pay_for_new
from effectgate.journal.native import NativeIndex
from effectgate.journal.python_index import PythonIndex

NATIVE = Path(__file__).parents[1] / "native"
SANITIZERS = ["-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
WARNINGS = ["-Wall", "-Wextra", "-Wconversion", "-Werror"]


def submit(key: str, call: int) -> c.Submit:
    flags = True, False, False
    return c.Submit("a", key, "t", bytes([call]) * 32, 1, 1, Kind.ONCE, Ruling.ALLOW, *flags, None, None, ())  # fmt: skip  # noqa: E501


REPORT = c.Report("a", "a", 1, Outcome.DONE, bytes(32))
FIRST_COMMANDS: dict[str, c.Command] = {"submit": submit("é鍵🔑" * 4, 1), "report": REPORT}


def seed_inputs(first: c.Command) -> list[bytes]:
    many: list[c.Command] = [submit(str(n), n) for n in range(2, 80)]
    many[1] = submit("charged", 99)._replace(charges=(c.Charge("b", Gauge.TOTAL, True, 1, 9, 5),))
    rest = b"".join(records.pack(records.tagged(command)) for command in [*many, REPORT])
    return [records.pack(first), records.pack(first) + rest]


def prelude(index: Index) -> State:
    """As in native/fuzz.c."""
    state = State(index)
    for command in c.Enter("a", None), c.Begin(1, 1, None, 1, None), submit("a", 255):
        step(state, command)
    return state


def compare_with_python(commands: bytes) -> int:
    """Whatever C applies, Python must decode and apply alike. Returns how many C applied."""
    index, python = NativeIndex(), prelude(PythonIndex())
    pay = partial(pay_for_new, prelude(index))
    verdict, offset = bytearray(records.VERDICT.size), 0
    while (ran := index.run(commands, offset, python.record, verdict, 0, pay))[0]:
        expected = step(python, records.unpack_command(msgspec.Raw(commands[offset : ran[1]])))
        slot, offset = expected.subject, ran[1]
        given = records.unpack_verdict(bytes(verdict), 0), index.read(slot)
        if given != (expected, python.index.read(slot)):
            raise click.ClickException(f"C and Python differ on {commands.hex()}")
    return python.record - 3


def fuzz(name: str, seconds: int, folder: Path) -> None:
    tag, corpus, target = records.TAGS[type(FIRST_COMMANDS[name])], folder / name, folder / "target"
    sources = [str(NATIVE / source) for source in ("fuzz.c", "batch.c", "index.c", "shelf.c")]
    compiler = ["clang", "-g", "-O1", f"-DTAG={tag}", *SANITIZERS, *WARNINGS, *sources]
    subprocess.run([*compiler, "-o", target], check=True)
    corpus.mkdir()
    for number, data in enumerate(seed_inputs(FIRST_COMMANDS[name])):
        (corpus / str(number)).write_bytes(data)
    options = [f"-max_total_time={seconds}", "-seed=1", "-use_value_profile=1"]
    ran = subprocess.run([target, *options, corpus], stderr=subprocess.PIPE, text=True, check=False)
    if ran.returncode:
        raise click.ClickException(ran.stderr[-6000:])
    inputs = [bytes([0x92, tag]) + path.read_bytes() for path in corpus.iterdir()]
    applied = sum(map(compare_with_python, inputs))
    if not applied:
        raise click.ClickException(f"No input got through the {name} decoder.")
    print(f"{name}: {ran.stderr.splitlines()[-1]}, no finding.", end=" ")
    print(f"Python agrees on the {applied} commands that C applies in {len(inputs)} inputs.")


@click.command()
@click.option("--seconds", default=600, help="For each decoder.")
def main(seconds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name in FIRST_COMMANDS:
            fuzz(name, seconds, Path(folder))


if __name__ == "__main__":
    main()
