"""`conformance`."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import msgspec
from click.core import ParameterSource

from effectgate import NotFound
from effectgate.cli import text


@click.command()
@click.option(
    "--gate",
    "url",
    metavar="PATH",
    envvar="EFFECTGATE_URL",
    show_envvar=True,
    help="The kind of gate to test. Its journal is never opened.",
)
# Every command takes it. This one has a scratch namespace, whichever is named.
@click.option("--namespace", hidden=True, expose_value=False)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, errors included.")
@click.option(
    "--report",
    metavar="FILE.html",
    type=click.Path(dir_okay=False, writable=True, readable=False, path_type=Path),
    help="Also write the results as one page.",
)
@click.option(
    "--command",
    metavar='"PROGRAM ARGS"',
    help="Test this program instead, through the line protocol.",
)
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.IntRange(1, 86_400),
    default=30,
    show_default=True,
    help="How long that program may take over one answer.",
)
def conformance(
    url: str | None, as_json: bool, report: Path | None, command: str | None, timeout: int
) -> None:
    """Replay the model's vectors and the named scenarios on a scratch gate.

    Exits with 1 on any difference, and prints the shortest failing trace. It needs neither Lean
    nor Java, and touches no real data.

    \b
    Examples:
      effectgate conformance --report conformance.html
      effectgate conformance --command "./my-gate --lines"
    """
    # Imported here, so that no other command loads the suite.
    from effectgate_conformance import suite
    from effectgate_conformance.report import page

    @contextmanager
    def progress(label: str, total: int) -> Iterator[Callable[[int], object]]:
        with click.progressbar(
            length=total, label=text.visible(label), file=sys.stderr, hidden=as_json, width=20
        ) as bar:
            yield bar.update

    if report is not None:
        _check_report(report)
    if command is None:
        note = _scratch_note(url)
        results = suite.check_kernel(progress)
    elif click.get_current_context().get_parameter_source("url") is ParameterSource.COMMANDLINE:
        raise click.UsageError("Give either --gate or --command.")
    else:
        note = "Scenarios need the Gate API, so a program is given the vectors only."
        results = suite.check_program(command, timeout, progress)

    lines = [note]
    for name in results.implementations:
        files = [each for each in results.vectors if each.implementation == name]
        played = [each for each in results.scenarios if each.implementation == name]
        traces, steps = sum(each.traces for each in files), sum(each.steps for each in files)
        good = traces - sum(each.failed_traces for each in files)
        line = f"On {name}: {good:,} of {text.count(traces, 'trace')} ({steps:,} steps)"
        if played:
            good = sum(not each.difference for each in played)
            line += f" and {good} of {text.count(len(played), 'scenario')}"
        lines.append(f"{line} agree.")
    lines += [*results.failures(), "", "PASSED" if results.passed else "FAILED"]
    if as_json:
        data = {"note": note, **msgspec.to_builtins(results)}
        lines = [json.dumps(data, separators=(",", ":"))]
    for line in lines:
        print(text.visible(line), flush=True)
    if report is not None:
        report.write_text(page(results), encoding="utf-8", errors="backslashreplace")
    sys.exit(0 if results.passed else 1)


def _check_report(report: Path) -> None:
    # A slip of the hand must not write the page over a journal.
    if report.suffix.lower() not in (".html", ".htm"):
        raise click.UsageError("The name given to --report has to end in .html.")
    if not report.parent.is_dir():
        raise click.UsageError(f"There is no folder {report.parent} for the report.")


def _scratch_note(url: str | None) -> str:
    if url is None:
        return "Tested on a scratch SQLite journal."
    # A server's address, or a mistyped one, must not pass for tested.
    if not Path(url).is_file():
        raise NotFound(f"There is no gate at {url}. Give a journal's path, or leave --gate out.")
    return f"Tested on a scratch SQLite journal, of the same kind as {url}, which was not opened."
