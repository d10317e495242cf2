"""What a campaign has to reach, so that it cannot pass by doing nothing."""

from collections.abc import Container

ENOUGH_SEEDS = 500


def _each(*phrases: str) -> list[str]:
    """A head before a colon goes with each item after it."""
    parts = (phrase.rpartition(": ") for phrase in phrases)
    return [f"{head} {tail}".strip() for head, _, tails in parts for tail in tails.split(", ")]


REQUIRED = _each(
    # Verdicts
    "released, running, replayed, in_doubt, performed, approved, proposed afresh",
    "released: as edited, in its turn, under a claim",
    "replayed from another run, attempt timed out, approval expired",
    "held: policy, twin",
    "hold: approved, rejected, reused, pending, expired",
    "waiting: barrier, order, admitted, taken, outside, busy",
    "refused: denied, rejected, expired, withdrawn, cancelled, group, fenced, mismatch, stale",
    "refused: revoked, unclaimed, frozen, over_limit, too_early",
    "permit: resent, handed back",
    "running to: done, failed, paused, not_performed, interrupted, lapsed",
    "doubt to: happened, did_not_happen, done",
    "commit: made, repeated, stale, retracted, phantom, leased",
    "lock: granted, leased",
    "retraction, retraction cascaded, history reclaimed",
    "intent: admitted, amended, expired, released, integrated, invalidated",
    "waiter admitted",
    "apply: made, stale, fenced",
    "undo: made, dependency, under a later add",
    "run closed, charge refunded, budget granted, requirement met",
    # Faults
    "error: at append, at commit, after commit",
    "error in: put_blobs, blobs",
    "checkpoint, state loaded, blob superseded",
    "crash: before commit, after commit",
    "request: lost, repeated, delayed",
    "reply: lost, repeated, delayed",
    "client crashes: between permit and effect, between effect and report",
    "client freezes: between permit and effect, between effect and report",
    "connection cut, client crashes, client closes, sent again, restart, overtaken, audit",
    "clock steps: back, forward",
)


def missed(reached: Container[str]) -> list[str]:
    return [situation for situation in REQUIRED if situation not in reached]
