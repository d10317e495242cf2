from functools import partial

import pytest
from langchain_core.tools import tool

from effectgate import Gate
from langgraph_adapter.agents import run_as

POLICY = """
default = "allow"

[tools]
"get_*" = { kind = "read" }

[[rule]]
tool = "refund"
when.amount = { gt = 500 }
then = "ask"

[[rule]]
tool = "refund"
when.amount = { gt = 100000 }
then = "deny"

[[rule]]
tool = "ask_*"
then = "ask"
"""


@pytest.fixture
def gate(tmp_path):
    (tmp_path / "policy.toml").write_text(POLICY)
    with Gate(tmp_path / "gate.db", tmp_path / "policy.toml", patience=20) as gate:
        yield gate
        gate.verify()


@pytest.fixture(params=["invoke", "ainvoke", "stream", "astream"])
def run(request):
    return partial(run_as, request.param)


@pytest.fixture
def world():
    """What reached the outside world."""
    return []


@pytest.fixture
def tools(world):
    @tool
    def refund(amount: int, currency: str = "EUR") -> str:
        """Pay money back."""
        world.append(("refund", amount, currency))
        return f"refunded {amount}"

    @tool
    def mail(to: str) -> str:
        """Send a mail."""
        world.append(("mail", to))
        return f"mailed {to}"

    @tool
    def ask_mail(to: str) -> str:
        """Send a mail that a person has to approve."""
        return mail.func(to)

    return [refund, mail, ask_mail]
