"""Finds what a new policy lets through that an old one did not."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from effectgate.analysis import approvals
from effectgate.analysis.encoding import DEFAULT_SECONDS, Space, deadline_in
from effectgate.analysis.examples import Example, Outcome, Probe, names, title
from effectgate.analysis.reports import Finding, Report
from effectgate.analysis.terms import Term, any_of, both, no
from effectgate.core.table import Ruling
from effectgate.policy import Policy
from effectgate.policy.globs import is_wild
from effectgate.policy.hosts import Host
from effectgate.policy.model import Limit, Requirement, Rule
from effectgate.policy.wording import show, show_limit, show_path, show_requirement

MAX_EXAMPLES = 20


def diff(old: Policy, new: Policy, *, seconds: float = DEFAULT_SECONDS) -> Report:
    """Each question has `seconds` to itself."""
    report = Report()
    with report.question("calls"):
        calls = _Calls(old, new, seconds, report)
        for compare in (calls.rulings, calls.settings, calls.people, calls.expiry):
            with report.question(compare.__name__):
                compare()
    for limit in old.document.limits:
        with report.question(show_limit(limit)):
            _limit(limit, new.document.limits, seconds, report)
    for requirement in old.document.requirements:
        with report.question(show_requirement(requirement)):
            _requirement(requirement, new.document.requirements, seconds, report)
    with report.question("secrets"):
        _secrets(old, new, seconds, report)
    with report.question("hosts"):
        _hosts(old, new, seconds, report)
    if report.passed:
        report.proved.append("the new policy loosens nothing")
    return report


class _Calls:
    def __init__(self, old: Policy, new: Policy, seconds: float, report: Report) -> None:
        self.old, self.new, self.seconds, self.report = old, new, seconds, report
        self.space = Space(old.document, new.document)
        self.was, self.now = self.space.answer(old.document), self.space.answer(new.document)
        self.both_ask = both(self.was.rules(Ruling.ASK), self.now.rules(Ruling.ASK))

    def _find(self, claims: Iterable[Term], confirm: Callable[[Example], object]) -> Example | None:
        return self.space.find(claims, confirm, deadline_in(self.seconds))

    def _add(self, what: str, message: str, call: Example) -> None:
        now, was = (Outcome.of(call.judged_by(policy)) for policy in (self.new, self.old))
        self.report.findings.append(Finding(what, message, call, now, was))

    def rulings(self) -> None:
        """One call for each pair of an old and a new cause."""
        old, new = self.old, self.new
        claims = [f"(< {self.now.ruling} {self.was.ruling})"]
        while call := self._find(
            claims, lambda call: call.judged_by(new).ruling < call.judged_by(old).ruling
        ):
            if len(claims) > MAX_EXAMPLES:
                self.report.notes.append(f"Only the first {MAX_EXAMPLES} looser rulings are shown.")
                return
            was, now = call.judged_by(old).ruling, call.judged_by(new).ruling
            self._add("ruling", f"{was.name.lower()} -> {now.name.lower()}", call)
            alike = self.was.rules(was), self.now.rules(now)
            claims.append(no(both(*alike, self._cause(old, call), self._cause(new, call))))

    def _cause(self, policy: Policy, call: Example) -> Term:
        rules = policy.document.rules
        matching = [r for r in rules if names(r.tools, call.tool) and Probe(r).matches(call)]
        if not matching:
            return no(any_of(map(self.space.matches, rules)))
        return self.space.matches(max(matching, key=lambda rule: rule.ruling))

    def settings(self) -> None:
        for setting in ("kind", "parallel"):
            self._setting(setting)

    def _setting(self, setting: str) -> None:
        def values(call: Example) -> list[int]:
            return [getattr(call.judged_by(policy), setting) for policy in (self.old, self.new)]

        was, now = getattr(self.was, setting), getattr(self.now, setting)
        claims = [f"(> {now} {was})", no(self.now.rules(Ruling.DENY))]
        entries = (*self.old.document.tools, *self.new.document.tools)
        for _ in range(MAX_EXAMPLES):
            if not (call := self._find(claims, lambda call: values(call)[0] < values(call)[1])):
                return
            before, after = (getattr(each, "name", str(each)).lower() for each in values(call))
            self._add(setting, f"{before} -> {after}", call)
            alike = (
                match if names([entry.pattern], call.tool) else no(match)
                for entry in entries
                for match in [self.space.tool.matches([entry.pattern])]
            )
            claims.append(no(both(*alike)))

    def people(self) -> None:
        kept = {replace(rule, number=0) for rule in self.new.document.rules}
        for rule in filter(approvals.names_people, self.old.document.rules):
            if replace(rule, number=0) not in kept:
                self._people_of(rule)

    def _people_of(self, rule: Rule) -> None:
        demanded = approvals.is_demanded(self.space, self.new.document, rule)
        if call := self._find(
            [self.both_ask, self.space.matches(rule), no(demanded)],
            lambda call: Probe(rule).matches(call) and approvals.too_few(self.new, call, rule),
        ):
            people = ", ".join(approvals.too_few(self.new, call, rule))
            took = f"{rule.approvals} of {', '.join(rule.approvers) or 'anyone'}"
            old = title("old rule", rule.number, rule.name)
            self._add("approvals", f"{old} took {took}; now approval by {people} is enough", call)

    def expiry(self) -> None:
        old, new = self.old.document, self.new.document

        def lasts(call: Example) -> list[float]:
            return [approvals.hold_seconds(policy, call) for policy in (self.old, self.new)]

        claims = [self.both_ask]
        for span in sorted({old.hold_seconds, *(r.hold_seconds or 0 for r in old.rules)} - {0}):
            was, now = (approvals.expires_within(self.space, each, span) for each in (old, new))
            if call := self._find([*claims, was, no(now)], lambda c: lasts(c)[0] < lasts(c)[1]):
                before, after = lasts(call)
                self._add("expiry", f"a hold lasts {after:,.10g} s, not {before:,.10g} s", call)
            claims.append(no(was))


def _outside(inner: tuple[str, ...], outer: tuple[str, ...], seconds: float) -> str | None:
    """A tool that matches `inner` and not `outer`."""
    if set(inner) <= set(outer):
        return None
    if exact := [each for each in inner if not is_wild(each) and not names(outer, each)]:
        return exact[0]
    space = Space(tools=inner + outer)
    call = space.find(
        [space.tool.matches(inner), no(space.tool.matches(outer))],
        lambda call: names(inner, call.tool) and not names(outer, call.tool),
        deadline_in(seconds),
    )
    return call.tool if call else None


def _limit(old: Limit, limits: tuple[Limit, ...], seconds: float, report: Report) -> None:
    alike = [new for new in limits if (new.measure, new.amount) == (old.measure, old.amount)]
    window = old.window_seconds or float("inf")
    as_tight = [
        new
        for new in alike
        if new.per in (old.per, "gate")
        and new.bound <= old.bound
        and (new.window_seconds or float("inf")) >= window
    ]
    # Looked for first, since asking z3 about each pair of limits is quadratic.
    same = [new for new in as_tight if _account(new) == _account(old)]
    if any({*new.tools} >= {*old.tools} for new in same):
        return
    if any(_outside(old.tools, new.tools, seconds) is None for new in same):
        return
    if all(_outside(old.tools, new.tools, seconds) is not None for new in as_tight):
        near = [show_limit(new) for new in alike if {*new.tools} & {*old.tools}]
        now = f"; there is now {near[0]}" if near else ""
        message = f"no new limit is as tight as {show_limit(old)}{now}"
        report.findings.append(Finding("limit", message))
    else:
        message = (
            f"what was spent under the old {show_limit(old)} is forgotten, because its tools, per"
            " or window changed; to carry it over, keep the old limit beside the new one, or for"
            " other tools alone give the new one continues"
        )
        report.findings.append(Finding("limit", message))


def _account(limit: Limit) -> object:
    return {*(limit.continues or limit.tools)}, limit.per, limit.window_seconds


def _terms(requirement: Requirement) -> object:
    return requirement.tools, requirement.after, requirement.same


def _requirement(
    old: Requirement, requirements: tuple[Requirement, ...], seconds: float, report: Report
) -> None:
    if any(_terms(new) == _terms(old) for new in requirements):
        return
    bound = tuple(
        pattern
        for new in requirements
        if {*new.same} >= {*old.same} and _outside(new.after, old.after, seconds) is None
        for pattern in new.tools
    )
    if tool := _outside(old.tools, bound, seconds):
        message = f"{show(tool)} is no longer bound by the old {show_requirement(old)}"
        report.findings.append(Finding("requirement", message))


def _secrets(old: Policy, new: Policy, seconds: float, report: Report) -> None:
    for entry in old.document.tools:
        for path in entry.secret:
            hiding = tuple(
                each.pattern
                for each in new.document.tools
                if any(path[: len(secret)] == secret for secret in each.secret)
            )
            if tool := _outside((entry.pattern,), hiding, seconds):
                message = f"{show_path(path)} of {show(tool)} is no longer secret"
                report.findings.append(Finding("secret", message))


def _hosts(old: Policy, new: Policy, seconds: float, report: Report) -> None:
    def is_among(host: Host, patterns: tuple[Host, ...]) -> bool:
        return any(pattern.covers(host) for pattern in patterns)

    was_free = old.document.free_hosts
    for host in new.document.free_hosts:
        if not is_among(host, was_free):
            report.findings.append(Finding("host", f"{host} is now free"))
    for entry in new.document.tools:
        for host in (host for host in entry.hosts if not is_among(host, was_free)):
            had = tuple(each.pattern for each in old.document.tools if is_among(host, each.hosts))
            if tool := _outside((entry.pattern,), had, seconds):
                report.findings.append(Finding("host", f"{show(tool)} can now reach {host}"))
