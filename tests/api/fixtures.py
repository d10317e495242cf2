"""Fixtures that do not depend on how a gate is reached."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from api.support import Outside, processes
from effectgate.journal.native import IS_BUILT


def choose_path(path, monkeypatch):
    is_native = path == "c"
    if is_native and not IS_BUILT:
        pytest.skip("the C path is not built")
    monkeypatch.setenv("EFFECTGATE_NATIVE", str(int(is_native)))
    return is_native


@pytest.fixture(params=["c", "python"])
def native(request, monkeypatch):
    return choose_path(request.param, monkeypatch)


@pytest.fixture
def outside(tmp_path):
    return Outside(tmp_path / "outside.txt")


@pytest.fixture
def threads():
    with ThreadPoolExecutor(16) as pool:
        yield pool


@pytest.fixture
def spawn():
    """Starts a function in a process of its own, which does not outlive the test."""
    started = []

    def start(function, *args):
        process = processes.Process(target=function, args=args)
        process.start()
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.join()
