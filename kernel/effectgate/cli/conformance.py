"""`conformance` and `conformance probes`."""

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
from effectgate.cli.connection import Connection, connection_options, is_sidecar
from effectgate.cli.options import Seconds, answer, json_option
from effectgate.journal.postgres_url import is_postgres, shown


@click.group(invoke_without_command=True, subcommand_metavar="[probes ...]")
@connection_options(required=False)
@json_option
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
    type=Seconds(1, 86_400),
    default=30,
    show_default=True,
    help="How long that program, or a sidecar, may take over one answer.",
)
def conformance(
    connection: Connection | None,
    as_json: bool,
    report: Path | None,
    command: str | None,
    timeout: float,
) -> None:
    """Replay the model's vectors and the named scenarios on a scratch gate.

    Exits with 1 on any difference, and prints the shortest failing trace. It needs neither Lean
    nor Java, and touches no real data. A sidecar is tested in a scratch namespace, which takes an
    admin's token, and a PostgreSQL in scratch schemas.

    \b
    Examples:
      effectgate conformance --report conformance.html
      effectgate conformance --gate unix:gate.sock --token-file admin.token
      effectgate conformance --command "./my-gate --lines"
    """
    context = click.get_current_context()
    if context.invoked_subcommand is not None:
        if any(map(_was_typed, context.params)):
            raise click.UsageError(f"Put the options after '{context.invoked_subcommand}'.")
        return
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
    if command is None and connection is not None and is_sidecar(connection.url):
        note = f"Tested in scratch namespaces of the sidecar at {connection.url}."
        given = connection.sidecar_options()
        results = suite.check_sidecar(
            connection.url, given["token"], given["tls"], timeout, progress
        )
    elif command is None and connection is not None and is_postgres(connection.url):
        note = f"Tested in scratch schemas of {connection.shown}, which were then dropped."
        results = suite.check_kernel(progress, connection.url)
    elif command is None:
        note = _scratch_note(None if connection is None else connection.url)
        results = suite.check_kernel(progress)
    elif _was_typed("url"):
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
    lines += [f"Scenario {name} was {suite.NOT_RUN}." for name in results.not_run]
    lines += [*results.failures(), "", "PASSED" if results.passed else "FAILED"]
    if as_json:
        data = {"note": note, **msgspec.to_builtins(results)}
        lines = [json.dumps(data, separators=(",", ":"))]
    for line in lines:
        print(text.visible(line), flush=True)
    if report is not None:
        report.write_text(page(results), encoding="utf-8", errors="backslashreplace")
    sys.exit(0 if results.passed else 1)


@conformance.command()
@click.argument("framework", required=False)
@connection_options(required=False)
@json_option
def probes(connection: Connection | None, framework: str | None, as_json: bool) -> None:
    """Show what goes wrong in an agent framework without the gate, and whether it does with it.

    Runs five scenarios on FRAMEWORK, or on each one that is installed, with a scripted model and a
    scratch gate. Exits with 1 if a violation remains with the gate, if a legitimate effect is
    lost, or if nothing could be probed.

    \b
    Examples:
      effectgate conformance probes
      effectgate conformance probes langgraph --json
    """
    from effectgate_conformance import probes as probing
    from effectgate_conformance.probes import matrix

    url = None if connection is None else connection.url
    if url is not None and (is_sidecar(url) or is_postgres(url)):
        if _was_typed("url"):
            where = "on PostgreSQL" if is_postgres(url) else "through a sidecar"
            raise click.UsageError(f"The probes do not run {where}. Leave --gate out.")
        url = None
    note = _scratch_note(url)
    reports = [
        probing.run(name) for name in (probing.known() if framework is None else [framework])
    ]
    passed = probing.passed(reports)
    probed = ", ".join(each.framework for each in reports if each.missing is None)
    lines = [line for each in reports for line in (*matrix.lines(each), "")]
    lines += [note, f"PASSED on {probed}" if passed else "FAILED"] if probed else ["FAILED"]
    answer(as_json, {"passed": passed, "note": note, "frameworks": reports}, lines)
    sys.exit(0 if passed else 1)


def _was_typed(option: str) -> bool:
    return click.get_current_context().get_parameter_source(option) is ParameterSource.COMMANDLINE


def _check_report(report: Path) -> None:
    # A slip of the hand must not write the page over a journal.
    if report.suffix.lower() not in (".html", ".htm"):
        raise click.UsageError("The name given to --report has to end in .html.")
    if not report.parent.is_dir():
        raise click.UsageError(f"There is no folder {report.parent} for the report.")


def _scratch_note(url: str | None) -> str:
    if url is None:
        return "Tested on a scratch SQLite journal."
    # A mistyped address must not pass for tested.
    if not Path(url).is_file():
        raise NotFound(
            f"There is no gate at {shown(url)}. Give a journal's path, or leave --gate out."
        )
    return f"Tested on a scratch SQLite journal, of the same kind as {url}, which was not opened."
