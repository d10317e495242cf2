import threading

from effectgate import Gate, Policy
from effectgate.engine import audit


def test_calls_are_served_while_an_audit_reads_the_journal(tmp_path, monkeypatch):
    kinds = []

    def submit_meanwhile(*_):
        caller = threading.Thread(target=lambda: kinds.append(gate.submit("r", "k", "t", {}).kind))
        caller.start()
        caller.join(timeout=30)
        return not caller.is_alive()

    monkeypatch.setattr(audit, "_agrees_with_policy", submit_meanwhile)
    with Gate(tmp_path / "gate.db", Policy.parse('default = "allow"')) as gate:
        assert gate.verify().records == 1
    assert kinds == ["released"]
