"""What a call is charged under a policy's limits and requirements."""

import json
import math
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from hashlib import sha256
from json.encoder import encode_basestring_ascii as _quoted
from typing import Any, NamedTuple

import msgspec

from effectgate.core.commands import Charge
from effectgate.core.table import Gauge
from effectgate.policy.conditions import compile_path
from effectgate.policy.globs import GlobIndex
from effectgate.policy.model import Document, Limit, Measure, Requirement
from effectgate.policy.reading import MAX_BOUND, SUM_PLACES
from effectgate.policy.wording import show_limit, show_path, show_requirement
from effectgate.values.numbers import canonical_text

_NUMBERS = (int, Decimal)  # compared with type(): true is not 1
_exact_json = msgspec.json.Encoder(decimal_format="number").encode
_new = tuple.__new__  # a third of the cost of a NamedTuple's own


class Unchargeable(Exception):
    """The arguments lack what a limit or a requirement reads. Its text is a reason to deny."""


def microseconds(seconds: float) -> int:
    return max(1, round(seconds * 1_000_000))


def _digest(*parts: object) -> str:
    """Buckets are in the hash chain, which cannot be erased, so they hold no argument."""
    return sha256(json.dumps(parts).encode()).hexdigest()[:32]


class Meter:
    """One limit. Its bucket leaves out its bound, name and place, so those can be edited."""

    def __init__(self, limit: Limit) -> None:
        self.limit = limit
        self.reads_arguments = limit.amount is not None or isinstance(limit.per, tuple)
        self.is_divisible = limit.per == "run" and limit.measure is not Measure.CONCURRENT
        self.places = SUM_PLACES if limit.measure is Measure.SUM else 0
        self._unit: int = 10**self.places
        self._per = compile_path(limit.per) if isinstance(limit.per, tuple) else None
        self._amount = None if limit.amount is None else compile_path(limit.amount)
        window = 0 if limit.window_seconds is None else microseconds(limit.window_seconds)
        tools = sorted(set(limit.continues or limit.tools))
        self.bucket = _digest(tools, limit.per, limit.measure, limit.amount, window)
        self._charge = Charge(
            self.bucket,
            Gauge.CONCURRENT if limit.measure is Measure.CONCURRENT else Gauge.TOTAL,
            per_run=limit.per == "run",
            bound=self.units(limit.bound),
            window=window,
        )

    def units(self, amount: int | Decimal) -> int:
        """Rounded up. Whatever is over every bound is as good as any other such amount."""
        if type(amount) is int and amount <= MAX_BOUND:
            return amount * self._unit
        return math.ceil(Fraction(min(amount, MAX_BOUND + 1)) * self._unit)

    def quantity(self, units: int) -> Decimal:
        return Decimal(canonical_text(Decimal(f"{units}e-{self.places}")))

    def account(self, arguments: Any) -> Charge:
        """A charge of one unit to the bucket that these arguments fall in."""
        if self._per is None:
            return self._charge
        value = self._per(arguments)
        # A tool may well take "9" for 9, so another spelling must not open another budget.
        if type(value) in _NUMBERS:
            value = canonical_text(Decimal(value))
        if type(value) not in (str, bool):
            raise self._lacks(tuple(self.limit.per), "text, a number, true or false")
        # As `_digest(bucket, value)`, which takes three times as long.
        spelled = _quoted(value) if type(value) is str else json.dumps(value)
        digest = sha256(f'["{self._charge.bucket}", {spelled}]'.encode()).hexdigest()[:32]
        return _new(Charge, (digest, *self._charge[1:]))

    def charge(self, arguments: Any) -> Charge:
        charge = self._charge if self._per is None else self.account(arguments)
        if self._amount is None:
            return charge
        amount = self._amount(arguments)
        if type(amount) not in _NUMBERS or amount < 0:
            raise self._lacks(self.limit.amount or (), "a number of 0 or more")
        bucket, gauge, per_run, _, bound, window = charge
        return _new(Charge, (bucket, gauge, per_run, self.units(amount), bound, window))

    def _lacks(self, path: tuple[str, ...], what: str) -> Unchargeable:
        return Unchargeable(f"{show_limit(self.limit)}, which needs {show_path(path)} to be {what}")


class Milestone:
    """One side of a requirement: the mark that a call leaves, or the look for that mark."""

    def __init__(self, requirement: Requirement, gauge: Gauge) -> None:
        self.requirement, self.gauge = requirement, gauge
        self.reads_arguments = bool(requirement.same)
        self._same = [(path, compile_path(path)) for path in sorted(requirement.same)]
        self._name = _digest(sorted(set(requirement.after)), sorted(requirement.same))

    def charge(self, arguments: Any) -> Charge | None:
        values = []
        for path, find in self._same:
            if (value := find(arguments)) is None or value is ...:
                if self.gauge is Gauge.MARK:
                    return None
                shown = show_requirement(self.requirement)
                raise Unchargeable(f"{shown}, which needs the argument {show_path(path)}")
            values.append(value)
        return Charge(_digest(self._name, _exact_json(values).decode()), self.gauge, per_run=True)


class Item(NamedTuple):
    charge: Charge
    source: Meter | Milestone


class Tariff:
    """A policy's limits and requirements, by tool."""

    def __init__(self, document: Document) -> None:
        self.meters = [Meter(limit) for limit in document.limits]
        sources: list[tuple[tuple[str, ...], Meter | Milestone]]
        sources = [(meter.limit.tools, meter) for meter in self.meters]
        for each in document.requirements:
            sources.append((each.tools, Milestone(each, Gauge.AFTER)))
            sources.append((each.after, Milestone(each, Gauge.MARK)))
        self._sources = [source for _, source in sources]
        self._places = GlobIndex(
            (pattern, place) for place, (tools, _) in enumerate(sources) for pattern in tools
        )

    def sources(self, tool: str) -> list[Meter | Milestone]:
        places = {*self._places.by_name(tool), *self._places.by_wildcard(tool)}
        return [self._sources[place] for place in sorted(places)]


def itemise(sources: Sequence[Meter | Milestone], arguments: Any) -> list[Item]:
    """Limits that differ only in their bound share a bucket, which is charged once."""
    items: dict[tuple[str, Gauge], Item] = {}
    for source in sources:
        if (charge := source.charge(arguments)) is not None:
            known = items.get(charge[:2])
            if known is None or charge.bound < known.charge.bound:
                items[charge[:2]] = Item(charge, source)
    return list(items.values())


def charges_of(sources: Sequence[Meter | Milestone], arguments: Any) -> tuple[Charge, ...]:
    if len(sources) == 1:
        return (charge,) if (charge := sources[0].charge(arguments)) else ()
    return tuple([item.charge for item in itemise(sources, arguments)])
