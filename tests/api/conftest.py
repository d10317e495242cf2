"""Every gate of these tests comes from `opener`. Another backend is another opener."""

from contextlib import ExitStack

import pytest

from api.fixtures import native, outside, spawn, threads  # noqa: F401
from api.support import ASK_REFUNDS, Opener, Shop


@pytest.fixture
def opener(tmp_path, native):  # noqa: F811
    """`open_gate` for a subprocess: it pickles, and leaves closing to its caller."""
    return Opener(str(tmp_path / "gate.db"), native)


@pytest.fixture
def open_gate(opener):
    """`open_gate(policy=None, **options)` opens this test's gate once more."""
    with ExitStack() as gates:
        yield lambda policy=None, **options: gates.enter_context(opener(policy, **options))


@pytest.fixture
def gate(open_gate):
    return open_gate(ASK_REFUNDS)


@pytest.fixture
def shop(gate, outside):  # noqa: F811
    return Shop(gate, outside)
