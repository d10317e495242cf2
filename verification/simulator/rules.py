"""The two policies that a simulation switches between, as text and as the checker reads them."""

from verification.simulator.history import Args

SECOND = 1_000_000
HOLD_TIME = 7 * SECOND
PAY_WINDOW, MOST_PAID = 6 * SECOND, 110
MOST_MAILS, MOST_SYNCS = 3, 1
APPROVALS = {"wire": 2}
KINDS = {"look": "read", "sync": "idempotent"}
_ALLOWED = ["look", "sync", "note", "mail", "test", "deploy", "edit", "alter"]

LAX = f"""
default = "ask"
expires = "{HOLD_TIME // SECOND}s"
tools = {{ look = {{ kind = "read" }}, sync = {{ kind = "idempotent" }} }}

[[rule]]
tool = {_ALLOWED}
then = "allow"

[[rule]]
tool = ["pay", "ship"]
when.amount = {{ le = 50 }}
then = "allow"

[[rule]]
tool = ["pay", "ship"]
when.amount = {{ gt = 90 }}
then = "deny"

[[rule]]
tool = "wire"
then = "ask"
approvals = {APPROVALS["wire"]}

[[limit]]
tool = "pay"
per = "gate"
sum = "amount"
max = {MOST_PAID}
window = "{PAY_WINDOW // SECOND}s"

[[limit]]
name = "mails"
tool = "mail"
per = "run"
calls = {MOST_MAILS}

[[limit]]
tool = "sync"
per = "gate"
concurrent = {MOST_SYNCS}

[[require]]
tool = "deploy"
after = "test"
"""
STRICT = LAX.replace("gt = 90", "gt = 60")


def ruling(policy: str, tool: str, args: Args) -> str:
    if tool not in ("pay", "ship"):
        return "allow" if tool in _ALLOWED else "ask"
    if args["amount"] > (60 if policy == STRICT else 90):
        return "deny"
    return "allow" if args["amount"] <= 50 else "ask"
