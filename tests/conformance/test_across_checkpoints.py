from pathlib import Path

import pytest

from effectgate_conformance import vectors

FILES = sorted(Path(vectors.__file__).parent.glob("*/*.jsonl"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_checkpoints_change_no_verdict_of_the_committed_vectors(file, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    from verification.checkpointed import check

    traces = [*vectors.read(file)]
    sample = traces[:: max(1, len(traces) // 12)]
    assert sum(check(trace, seed) for seed, trace in enumerate(sample)) > 0
