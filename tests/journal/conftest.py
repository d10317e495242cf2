import pytest

from api.fixtures import native, outside, spawn, threads  # noqa: F401
from api.support import ASK_REFUNDS
from effectgate import Gate, Policy


@pytest.fixture
def path(tmp_path, native):  # noqa: F811
    return tmp_path / "gate.db"


@pytest.fixture
def gate(path):
    with Gate(path, Policy.parse(ASK_REFUNDS)) as gate:
        yield gate
