import os

from effectgate import Gate


def test_log_is_synced_before_a_query_whenever_the_gate_connects_again(tmp_path, monkeypatch):
    synced = []
    with Gate(tmp_path / "gate.db") as gate, Gate(tmp_path / "gate.db") as other:
        other.submit("r", "k", "refund", {})
        gate._session.engine._book.reset()  # as after a write error
        monkeypatch.setattr(os, "fsync", lambda file: synced.append(os.fstat(file).st_ino))
        assert len(gate.pending()) == 1
        assert synced == [(tmp_path / "gate.db-wal").stat().st_ino]
