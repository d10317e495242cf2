import shutil

import pytest
from click.testing import CliRunner

from conformance.samples import TRACES
from effectgate.cli import main
from effectgate_conformance import suite, vectors


@pytest.fixture
def data(tmp_path, monkeypatch):
    """The suite with a few small vectors and one scenario, in a folder that a test may change."""
    root = tmp_path / "suite"
    shutil.copytree(suite.DATA / "promises", root / "promises")
    for folder in "vectors", "scenarios":
        (root / folder / "effects").mkdir(parents=True)
    shutil.copy(
        suite.DATA / "scenarios/effects/cancellation_orphan.txt", root / "scenarios/effects"
    )
    vectors.write(root / "vectors/effects/small.jsonl", TRACES, source="<script>alert(1)</script>")
    monkeypatch.setattr(suite, "DATA", root)
    return root


@pytest.fixture
def conformance():
    def invoke(*words, url=None):
        words = ["conformance", *map(str, words)]
        return CliRunner().invoke(main, words, env={"EFFECTGATE_URL": url}, catch_exceptions=False)

    return invoke
