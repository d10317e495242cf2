"""Judges calls. Whatever does not depend on the arguments is worked out once per tool."""

import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

from effectgate.core.commands import Charge
from effectgate.core.table import Kind, Ruling
from effectgate.errors import PolicyError
from effectgate.policy.charging import (
    Item,
    Meter,
    Milestone,
    Tariff,
    Unchargeable,
    charges_of,
    itemise,
)
from effectgate.policy.conditions import Test, compile_condition
from effectgate.policy.globs import GlobIndex
from effectgate.policy.hosts import Host
from effectgate.policy.indexing import MIN_INDEXED_RULES, Pick, RuleIndex
from effectgate.policy.model import Document, Rule
from effectgate.policy.quorum import Quorum
from effectgate.policy.reading import MAX_POLICY_BYTES, read_document
from effectgate.policy.wording import show_path, show_rule
from effectgate.values import decode_exact

MAX_CACHED_TOOLS = 4096


# Nothing is proved of a change with custom steps, so no policy can spare it a person.
CUSTOM_CHANGE = "harness.apply_custom"


class Judgement(NamedTuple):
    kind: Kind
    ruling: Ruling
    parallel: bool
    reason: str


class _CompiledRule(NamedTuple):
    ruling: Ruling
    reason: str
    # Each test comes with the name of the argument that it reads.
    tests: tuple[tuple[Test, str], ...]
    rule: Rule


class _Terms(NamedTuple):
    """What a tool is subject to besides a ruling."""

    sources: list[Meter | Milestone]
    reads_arguments: bool
    asking: list[_CompiledRule]  # its ask rules, if any has approvers, approvals or an expiry


_Plan = Judgement | Callable[[Any], Judgement]  # of the decoded arguments


class Policy:
    """A checked policy. Its judgements depend on `text` and the call, and on nothing else."""

    def __init__(self, text: str, document: Document) -> None:
        self.text = text
        self.document = document
        self.hold_seconds = document.hold_seconds
        self.hold_time = round(document.hold_seconds * 1_000_000)  # in the journal's microseconds
        self._entries = GlobIndex((entry.pattern, entry) for entry in document.tools)
        strictest_first = sorted(document.rules, key=lambda rule: -rule.ruling)
        self._rules = [_compile_rule(rule) for rule in strictest_first]
        self._index = RuleIndex(strictest_first)
        self._ranks = GlobIndex(
            (pattern, rank) for rank, rule in enumerate(strictest_first) for pattern in rule.tools
        )
        self._plans: dict[Kind | None, dict[str, _Plan]] = {kind: {} for kind in (None, *Kind)}
        self.tariff = Tariff(document)
        self.has_terms = bool(document.limits or document.requirements) or any(
            map(_has_terms, document.rules)
        )
        self._terms = lru_cache(MAX_CACHED_TOOLS)(self._terms_of)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        try:
            with Path(path).open(encoding="utf-8-sig") as file:
                text = file.read(MAX_POLICY_BYTES + 1)
        except UnicodeDecodeError:
            raise PolicyError(f"{path}: the policy is not UTF-8 text; save it as UTF-8") from None
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise PolicyError(f"{path}: cannot read the policy file: {cause}") from None
        return cls.parse(text, str(path))

    @classmethod
    def parse(cls, text: str, source: str = "policy") -> Self:
        """`source` names the text in errors. The empty text asks about everything but reads."""
        return cls(text, read_document(text, source))

    def judge(self, tool: str, args: bytes, kind: Kind | None) -> Judgement:
        """Judge a call. `args` is a canonical JSON object, and `kind` the tool author's word."""
        if self.has_terms:
            return self.assess(tool, args, kind)[0]
        plan = self._plans[kind].get(tool) or self._remember_plan(tool, kind)
        return plan if isinstance(plan, Judgement) else plan(decode_exact(args))

    def hosts(self, tool: str) -> tuple[Host, ...]:
        """Where a permit for the tool lets a confined agent connect."""
        entries = (*self._entries.by_name(tool), *self._entries.by_wildcard(tool))
        return tuple(host for entry in entries for host in entry.hosts)

    def items(self, tool: str, args: bytes) -> list[Item]:
        """What releasing a call is charged. Nothing if that is unknown: `judge` then denies it."""
        sources, reads_arguments, _ = self._terms(tool)
        try:
            return itemise(sources, decode_exact(args) if reads_arguments else None)
        except Unchargeable:
            return []

    def quorum(self, tool: str, *versions: bytes) -> Quorum:
        """What the ask rules demand that match any of these versions of a call's arguments."""
        asking = self._terms(tool).asking
        return self._quorum(asking, [decode_exact(args) for args in versions] if asking else [])

    def _quorum(self, asking: list[_CompiledRule], calls: list[Any]) -> Quorum:
        matching = (
            each.rule
            for each in asking
            if any(all(test(call) is not False for test, _ in each.tests) for call in calls)
        )
        return Quorum(matching, self.hold_seconds)

    def assess(
        self, tool: str, args: bytes, kind: Kind | None
    ) -> tuple[Judgement, tuple[Charge, ...], int]:
        """With the submit's charges, and how long its hold lasts if not as long as any other."""
        plan = self._plans[kind].get(tool) or self._remember_plan(tool, kind)
        sources, reads_arguments, asking = self._terms(tool)
        arguments = decode_exact(args) if reads_arguments or asking or callable(plan) else None
        judgement = plan if isinstance(plan, Judgement) else plan(arguments)
        try:
            charges = charges_of(sources, arguments) if sources else ()
        except Unchargeable as lack:
            charges = ()
            if judgement.ruling is not Ruling.DENY:
                judgement = judgement._replace(ruling=Ruling.DENY, reason=str(lack))
        return judgement, charges, self._quorum(asking, [arguments]).hold_time if asking else 0

    def terms(self, tool: str, args: bytes) -> tuple[tuple[Charge, ...], int]:
        return self.assess(tool, args, None)[1:]

    def _terms_of(self, tool: str) -> _Terms:
        sources = self.tariff.sources(tool)
        asking = [each for each in self._rules_of(tool) if each.ruling is Ruling.ASK]
        if not any(_has_terms(each.rule) for each in asking):
            asking = []
        return _Terms(sources, any(source.reads_arguments for source in sources), asking)

    def _rules_of(self, tool: str) -> list[_CompiledRule]:
        ranks = sorted({*self._ranks.by_name(tool), *self._ranks.by_wildcard(tool)})
        return [self._rules[rank] for rank in ranks]

    def _remember_plan(self, tool: str, kind: Kind | None) -> _Plan:
        plans = self._plans[kind]
        # Models invent tool names. Emptying the cache bounds it with no bookkeeping on a hit.
        if len(plans) >= MAX_CACHED_TOOLS:
            plans.clear()
        plan = plans[tool] = self._plan(tool, kind)
        return plan

    def _plan(self, tool: str, declared: Kind | None) -> _Plan:
        kind, parallel = self._settings(tool, declared)
        if tool == CUSTOM_CHANGE:
            kind, ruling = Kind.ONCE, max(self.document.default, Ruling.ASK)
            otherwise = Judgement(kind, ruling, parallel, "custom steps are tested, not proved")
        elif kind is Kind.READ:
            otherwise = Judgement(kind, Ruling.ALLOW, parallel, "reads are allowed")
        else:
            otherwise = Judgement(kind, self.document.default, parallel, "the policy's default")
        rules = self._rules_of(tool)
        if tool == CUSTOM_CHANGE:
            rules = [rule._replace(ruling=max(rule.ruling, Ruling.ASK)) for rule in rules]
        if always := next((rule for rule in rules if not rule.tests), None):
            otherwise = Judgement(kind, always.ruling, parallel, always.reason)
            rules = [rule for rule in rules if rule.ruling > always.ruling]
        is_indexed = len(rules) >= MIN_INDEXED_RULES and tool != CUSTOM_CHANGE
        pick = self._index.among(rule.rule for rule in rules) if is_indexed else None
        return _by_arguments(rules, otherwise, pick) if rules else otherwise

    def _settings(self, tool: str, declared: Kind | None) -> tuple[Kind, bool]:
        # Each setting is settled alone, so that naming a tool to make it parallel does not undo
        # the kind that a pattern gives it. The least value is the strictest.
        kind, parallel = Kind(declared or Kind.ONCE), False
        for entries in (self._entries.by_wildcard(tool), self._entries.by_name(tool)):
            kind = min((e.kind for e in entries if e.kind is not None), default=kind)
            parallel = min(
                (e.parallel for e in entries if e.parallel is not None), default=parallel
            )
        return kind, parallel


def _compile_rule(rule: Rule) -> _CompiledRule:
    tests = tuple((compile_condition(c), show_path(c.path)) for c in rule.conditions)
    return _CompiledRule(rule.ruling, show_rule(rule), tests, rule)


def _has_terms(rule: Rule) -> bool:
    return bool(rule.approvers or rule.approvals > 1 or rule.hold_seconds)


def _by_arguments(rules: list[_CompiledRule], otherwise: Judgement, pick: Pick | None) -> _Plan:
    """Judges by the first of `rules` that matches. They come strictest first."""
    kind, _, parallel, _ = otherwise
    steps = [(rule.tests, Judgement(kind, rule.ruling, parallel, rule.reason)) for rule in rules]

    def judge(arguments: Any) -> Judgement:
        # A match for want of an answer stands, unless an equal rule gives a plainer reason.
        cautious: Judgement | None = None
        for tests, judgement in steps if pick is None else [steps[at] for at in pick(arguments)]:
            if cautious and judgement.ruling is not cautious.ruling:
                break
            unclear = None
            for test, argument in tests:
                holds = test(arguments)
                if holds is False:
                    break
                if holds is None:
                    unclear = unclear or argument
            else:
                if unclear is None:
                    return judgement
                if cautious is None and judgement.ruling is not Ruling.ALLOW:
                    reason = f"{judgement.reason}, because {unclear} could not be evaluated"
                    cautious = Judgement(kind, judgement.ruling, parallel, reason)
        return cautious or otherwise

    return judge
