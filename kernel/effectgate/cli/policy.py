"""`policy check`, `prove`, `diff`, `explain`, `replay` and `schema`."""

import json
from collections.abc import Iterator
from importlib import resources

import click
from msgspec import structs

from effectgate import InvalidValue, Policy, PolicyError, Replay, analysis
from effectgate.analysis.encoding import DEFAULT_SECONDS
from effectgate.changes.staging import APPLY, UNDO
from effectgate.cli import shapes, text
from effectgate.cli.connection import Connection, connection_options
from effectgate.cli.options import Console, Seconds, answer, json_option, on_gate, read_json
from effectgate.client.deciding import load_policy
from effectgate.policy.judging import CUSTOM_CHANGE

# Apart from 1, so that CI can tell a finding from a file that was not read.
_FOUND, _NOT_PROVED = 3, 4
_RULINGS = click.Choice(["allow", "ask", "deny"])
_ANSWERS = {True: "holds", False: "does not hold", None: "cannot be evaluated"}

timeout_option = click.option(
    "--timeout",
    "seconds",
    type=Seconds(0.000_001, 86_400),
    default=DEFAULT_SECONDS,
    help="For each question to z3. Default: 10.",
)


@click.group()
def policy() -> None:
    """Check a policy, prove things of it, and see what a change would do.

    \b
    Example:
      effectgate policy check policy.toml
    """


@policy.command()
@click.argument("path", metavar="POLICY")
@timeout_option
@connection_options(required=False)
@json_option
def check(path: str, seconds: float, connection: Connection | None, as_json: bool) -> None:
    """Find dead, shadowed and contradictory rules.

    With a gate, also find names that match no tool that is registered or was ever called. Exits
    with 3 on a finding, or else with 4 if something is not proved.

    \b
    Example:
      effectgate policy check policy.toml --gate gate.db
    """
    tools = None
    if connection is not None:
        with connection.open() as gate:
            tools = {*gate.called_tools(), *gate.tools.registered(), APPLY, UNDO, CUSTOM_CHANGE}
    _conclude(as_json, analysis.check(load_policy(path), tools, seconds=seconds))


@policy.command()
@click.argument("path", metavar="POLICY")
@click.argument("assertions", required=False)
@click.option("--tool", "tools", multiple=True, metavar="GLOB", help="Of one assertion.")
@click.option("--when", multiple=True, metavar="TOML", help="Such as 'amount = { gt = 500 }'.")
@click.option("--then", type=_RULINGS, help="ask means: held for a person, or denied.")
@click.option("--any-kind", is_flag=True, help="Also cover tools that their authors declare reads.")
@timeout_option
@json_option
def prove(
    path: str,
    assertions: str | None,
    tools: tuple[str, ...],
    when: tuple[str, ...],
    then: str | None,
    any_kind: bool,
    seconds: float,
    as_json: bool,
) -> None:
    """Prove assertions for all arguments, or print a call that breaks one.

    An assertion is written as a rule: in the file ASSERTIONS, or with options. Exits with 3 if one
    is broken, or else with 4 if one is not proved.

    \b
    Examples:
      effectgate policy prove policy.toml assertions.toml
      effectgate policy prove policy.toml --tool refund --when 'amount.gt = 500' --then ask
    """
    if assertions is not None and not (tools or when or then):
        claims = Policy.load(assertions)
    elif assertions is None and tools and then:
        claims = _assertion(tools, when, then)
    else:
        raise click.UsageError("Give either a file of ASSERTIONS, or --tool and --then.")
    report = analysis.prove(load_policy(path), claims, any_kind=any_kind, seconds=seconds)
    _conclude(as_json, report)


def _assertion(tools: tuple[str, ...], when: tuple[str, ...], then: str) -> Policy:
    if any("\n" in each for each in when):
        raise click.UsageError("--when takes one line. Repeat it for several conditions.")
    lines = ["[[rule]]", f"tool = {json.dumps(tools, ensure_ascii=False)}", f'then = "{then}"']
    lines += (f"when.{each.removeprefix('when.')}" for each in when)
    try:
        return Policy.parse("\n".join(lines), "the assertion")
    except PolicyError as error:
        raise PolicyError(f"{error}. A condition is: --when 'amount = {{ gt = 500 }}'") from None


@policy.command()
@click.argument("old")
@click.argument("new")
@timeout_option
@json_option
def diff(old: str, new: str, seconds: float, as_json: bool) -> None:
    """Print what the policy NEW lets through and OLD did not.

    That is calls with a looser ruling or kind, and loosened limits, approvals, requirements and
    secrets. Exits with 3 if there are any, or else with 4 if something is not proved.

    \b
    Example:
      effectgate policy diff policy.toml draft.toml
    """
    _conclude(as_json, analysis.diff(Policy.load(old), load_policy(new), seconds=seconds))


def _conclude(as_json: bool, report: analysis.Report) -> None:
    answer(as_json, {"passed": report.passed, **structs.asdict(report)}, _report(report))
    if not report.passed:
        click.get_current_context().exit(_FOUND if report.findings else _NOT_PROVED)


def _report(report: analysis.Report) -> Iterator[str]:
    for finding in report.findings:
        yield f"{finding.what}: {finding.message}"
        if finding.call:
            yield f"  {_call(finding.call)}"
        if finding.old_outcome:
            yield f"  was: {_outcome(finding.old_outcome)}"
        if finding.outcome:
            yield f"  {'now' if finding.old_outcome else 'gets'}: {_outcome(finding.outcome)}"
    yield from (f"not proved: {each}" for each in report.not_proved)
    yield from (f"proved: {each}" for each in report.proved)
    yield from (f"note: {each}" for each in report.notes)


def _call(call: analysis.Example) -> str:
    declared = f", if its author declares it {call.declared_kind}" if call.declared_kind else ""
    return f"{text.name(call.tool)} {bytes(call.args).decode()}{declared}"


def _outcome(outcome: analysis.Outcome) -> str:
    return f"{outcome.ruling}, by {outcome.reason}"


@policy.command()
@click.argument("path", metavar="POLICY")
@click.argument("tool")
@click.argument("args", default="{}")
@click.option(
    "--kind", type=click.Choice(["once", "idempotent", "read"]), help="What its author declares."
)
@click.option("--expect", type=_RULINGS, help="Exit with 3 if the ruling is another.")
@json_option
def explain(
    path: str, tool: str, args: str, kind: str | None, expect: str | None, as_json: bool
) -> None:
    """Say which rule decides a call, and why the others do not.

    ARGS is a JSON object, @FILE, or - for standard input.

    \b
    Example:
      effectgate policy explain policy.toml refund '{"amount": 900}'
    """
    if not isinstance(arguments := read_json("ARGS", args), dict):
        raise InvalidValue('ARGS must be a JSON object, such as {"amount": 900}')
    explanation = analysis.explain(load_policy(path), tool, arguments, kind)
    answer(as_json, explanation, _explanation(explanation))
    if expect not in (None, explanation.outcome.ruling):
        click.get_current_context().exit(_FOUND)


def _explanation(explanation: analysis.Explanation) -> Iterator[str]:
    yield _outcome(explanation.outcome)
    yield f"kind: {explanation.outcome.kind}"
    for rule in explanation.rules:
        does = "matches" if rule.matches else "does not match"
        does = "decides" if rule.number == explanation.decided_by else does
        name = f" {text.quoted(rule.name)}" if rule.name else ""
        yield f"rule {rule.number}{name} ({rule.then}) {does}"
        yield from (f"  {condition}: {_ANSWERS[holds]}" for condition, holds in rule.conditions)
    yield from (f"subject to: {term}" for term in explanation.terms)


@policy.command()
@click.argument("draft")
@on_gate
def replay(console: Console, draft: str) -> None:
    """Show which recorded calls the policy DRAFT would have judged otherwise.

    Nothing is stored. Exits with 3 if there are any, or else with 4 if a call could not be judged.

    \b
    Example:
      effectgate policy replay draft.toml --gate gate.db
    """
    result = console.gate.replay(draft)
    listed = [shapes.rerun(each) for each in result.listed]
    console.answer(structs.asdict(result) | {"listed": listed}, _replay(result))
    if result.changes or result.unjudged:
        click.get_current_context().exit(_FOUND if result.changes else _NOT_PROVED)


def _replay(result: Replay) -> Iterator[str]:
    for each in result.listed:
        where = f"{text.name(each.tool)} in run {text.name(each.run)} (record {each.record})"
        yield f"{each.was} -> {each.would_be}: {where}, by {each.reason}"
        lines = text.arguments(each.args_json, full=False) if each.args_json else ["(too long)"]
        yield from text.indented(lines)
    changed = sum(result.changes.values())
    if changed > len(result.listed):
        yield f"... and {changed - len(result.listed):,} more."
    yield f"The draft changes {changed:,} of {text.count(result.calls, 'recorded call')}."
    yield from (f"  {change}: {count:,}" for change, count in sorted(result.changes.items()))
    if result.unjudged:
        yield f"{text.count(result.unjudged, 'call')} not judged: erased or secret arguments."
    yield "Budgets, approvers and the order of calls are not replayed."


@policy.command()
@json_option
def schema(as_json: bool) -> None:
    """Print the JSON Schema of a policy file, for editors.

    \b
    Example:
      effectgate policy schema
    """
    source = resources.files(analysis).joinpath("policy.schema.json").read_text("utf-8")
    answer(as_json, json.loads(source), source.splitlines())
