from effectgate_conformance.vectors import Step


def verdict(code, reason="none", number=0, subject=None, call=None):
    return {"code": code, "reason": reason, "number": number, "subject": subject, "call": call}


def submit(key=0, **changes):
    return {
        "op": "submit", "run": 0, "key": key, "call": key, "attempt": 0, "ticket": 0,
        "kind": "once", "ruling": "allow", "take": True, "business": False, "parallel": False,
        "group": None, "parent": None, "seen": [], **changes,
    }  # fmt: skip


def released(key):
    return Step(0, submit(key), verdict("released", number=1, subject=[0, key], call=key))


OK = verdict("ok")
BEGIN = Step(
    0, {"op": "begin", "attempt": 0, "client": 0, "outer": None, "lease": 9, "timeout": None}, OK
)
CANCEL = Step(0, {"op": "cancel", "run": 0}, OK)
TICK = Step(0, {"op": "tick"}, OK)
TOO_LATE = Step(0, submit(0), verdict("refused", "cancelled"))
# The middle trace is the longest, and yet reaches the fence soonest.
TRACES = [
    [BEGIN, released(1), released(2), CANCEL, TOO_LATE],
    [BEGIN, CANCEL, TOO_LATE, TICK, TICK, TICK],
    [BEGIN, released(1), CANCEL, TOO_LATE],
    [BEGIN, released(1)],
]
