from types import SimpleNamespace

import pytest

from effectgate import Gate
from mcp_proxy.shop import EFFECTGATE, POLICY, server_command, serving


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="package")
def processes(tmp_path_factory):
    """Shared, since each process takes a second to start."""
    folder = tmp_path_factory.mktemp("shop")
    with (
        Gate(folder / "gate.db", POLICY) as gate,
        serving(*server_command(folder), "http") as server,
        serving(
            *EFFECTGATE, "mcp", "--gate", folder / "gate.db", "--json", "--wait", "0",
            "--elicit", "--listen", "0", "--url", server,
        ) as url,
    ):  # fmt: skip
        yield SimpleNamespace(folder=folder, gate=gate, server=server, url=url)


@pytest.fixture
def shop(processes):
    for name in ("world", "tools.json"):
        (processes.folder / name).unlink(missing_ok=True)
    return processes


@pytest.fixture(params=["2026-07-28", "legacy"])
def mode(request):
    return request.param


@pytest.fixture
def args(request):
    """Arguments that no other test uses."""
    return {"to": request.node.name}
