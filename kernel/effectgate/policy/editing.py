"""Refuses a policy edit that would hand out a fresh budget unasked."""

import json

from effectgate.errors import PolicyError
from effectgate.policy.charging import Meter, Tariff
from effectgate.policy.secrets import may_meet
from effectgate.policy.wording import show_limit


def check_spending_is_kept(before: Tariff, after: Tariff) -> None:
    """Adding or removing a limit is plain to see. Starting an edited one from zero is not."""
    known = {meter.bucket for meter in before.meters}
    kept: dict[str, Meter] = {}
    for new in after.meters:
        first = kept.setdefault(new.bucket, new)
        if set(first.limit.tools) != set(new.limit.tools):
            raise PolicyError(
                f"limits {first.limit.number} and {new.limit.number} would share what is spent,"
                " though their tools differ; remove one of them, or its continues"
            )
    replaced = {name for meter in after.meters for name in meter.limit.replaces}
    fresh = [meter for meter in after.meters if meter.bucket not in known]
    for old in before.meters:
        if old.bucket not in kept and _id(old) not in replaced:
            for new in fresh:
                if _is_edit(old, new):
                    raise PolicyError(_advice(old, new))


def _id(meter: Meter) -> str:
    """Names one form of a limit, so a `replaces` left in the file lets no later edit through."""
    return meter.bucket[:8]


def _is_edit(old: Meter, new: Meter) -> bool:
    a, b = old.limit, new.limit
    if a.name is not None and a.name == b.name:
        return True
    return a.measure is b.measure and any(may_meet(x, y) for x in a.tools for y in b.tools)


def _advice(old: Meter, new: Meter) -> str:
    a, b = old.limit, new.limit
    counting = [(each.per, each.measure, each.amount, each.window_seconds) for each in (a, b)]
    keep = "keep the earlier limit beside it for as long as that should count"
    if counting[0] == counting[1]:
        keep = f"give it continues = {json.dumps(a.continues or a.tools, ensure_ascii=False)}"
    return (
        f"The policy was not stored: limit {b.number} would start from zero, and forget what is"
        f" spent of {show_limit(a)}. To go on counting, {keep}. To start afresh, give it"
        f' replaces = "{_id(old)}".'
    )
