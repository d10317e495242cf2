"""Secret arguments, embedded and through a sidecar. What is checked is the bytes on disk."""

import json
from hashlib import sha256
from pathlib import Path

import pytest
from click.testing import CliRunner

from effectgate import (
    Failed,
    Gate,
    Held,
    InvalidValue,
    JournalError,
    Policy,
    PolicyError,
    Refused,
    ResultNotStored,
)
from effectgate.cli import main
from postgres.switch import is_in_postgres, stored

PASSWORD, CARD = "hunter2-Zq'7\\é", 4111222233334444
ARGS = {"user": "kim", "password": PASSWORD, "card": {"number": CARD, "brand": "visa"}}
MARKS = '[tools]\n"log*" = { secret = ["password", "card.number"] }\n'
ASK, ALLOW = 'default = "ask"\n', 'default = "allow"\n'


def files(opener):
    """The journal, its log and its key, and a sidecar's own log."""
    folder = Path(opener.url.removeprefix("unix:")).parent
    return [each for each in folder.iterdir() if each.name.startswith(("gate.db", "log"))]


def on_disk(opener):
    found = [each for each in files(opener) if not each.name.endswith("-shm")]
    assert any(each.name == "gate.db-wal" or is_in_postgres(each) for each in found)
    return b"".join(stored(each) for each in found)


def assert_hidden(data):
    data = data if isinstance(data, bytes) else str(data).encode()
    assert b"[secret " in data
    assert b"hunter2" not in data
    assert str(CARD).encode() not in data


def command(opener, *words):
    token = getattr(opener, "tokens", {}).get("default")
    env = {"EFFECTGATE_URL": opener.url, "EFFECTGATE_TOKEN": token}
    result = CliRunner().invoke(main, words, env=env, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_the_body_gets_the_secret_and_nothing_else_does(open_gate, opener):
    gate, got = open_gate(ASK + MARKS), []

    @gate.effect
    def login(user: str, password: str, card: dict) -> dict:
        got.append({"user": user, "password": password, "card": card})
        return {"said": f"welcome, {password}!", password: [card["number"], 1.5]}

    with pytest.raises(Held) as held, gate.run("r"):
        login(**ARGS)
    assert_hidden(repr(held.value))
    assert_hidden(command(opener, "pending", "--full"))
    assert_hidden(command(opener, "approve", held.value.hold.id, "--set", "user=lee", "--json"))
    for _ in range(2):
        with gate.run("r"):
            assert login(**ARGS) == {"said": f"welcome, {PASSWORD}!", PASSWORD: [CARD, 1.5]}
    assert got == [ARGS | {"user": "lee"}]
    assert_hidden(command(opener, "show", "r", "--full") + command(opener, "show", "r", "--json"))
    assert_hidden(gate.timeline("r"))
    assert_hidden(on_disk(opener))
    assert gate.verify().effects == 1


def test_an_approval_binds_the_secret(open_gate, opener):
    gate = open_gate(ASK + MARKS)
    hold = gate.submit("r", "k", "login", ARGS).hold
    gate.approve(hold.id, by="dana")
    other = gate.submit("r", "k", "login", ARGS | {"password": "hunter2-other"})
    assert (other.kind, other.reason) == ("refused", "mismatch")
    assert_hidden(other)
    marker_only = gate.submit("r", "k", "login", hold.args)
    assert (marker_only.kind, marker_only.reason) == ("refused", "secret")
    permit = gate.submit("r", "k", "login", ARGS).permit
    assert (permit.args, permit.edited) == (ARGS, False)
    assert_hidden(on_disk(opener))


def test_an_edit_cannot_change_move_or_add_a_secret(open_gate, opener):
    gate = open_gate(ASK + MARKS)
    hold = gate.submit("r", "k", "login", ARGS | {"card": {}}).hold
    for change in (
        {"password": "hunter2-new"},
        {"password": PASSWORD},
        {"password": None},
        {"user": hold.args["password"]},
        {"card": {"number": CARD}},
    ):
        with pytest.raises(InvalidValue, match="cannot add, change, move or remove"):
            gate.approve(hold.id, by="dana", args=hold.args | change)
    assert gate.lookup_hold(hold.id).state == "pending"
    assert_hidden(on_disk(opener))


def test_an_edit_that_waits_for_a_second_approver_stays_sealed(tmp_path):
    path, rule = tmp_path / "gate.db", '[[rule]]\ntool = "login"\nthen = "ask"\napprovals = 2'
    with Gate(path, Policy.parse(MARKS + rule)) as gate:
        hold = gate.submit("r", "k", "login", ARGS).hold
        for by in "dana", "sam":
            gate.approve(hold.id, by=by, args=hold.args | {"user": "lee"})
        assert gate.submit("r", "k", "login", ARGS).permit.args == ARGS | {"user": "lee"}
        gate.verify()
    assert_hidden(stored(path))


def test_a_refused_marker_spends_nothing_of_a_limit(open_gate):
    gate = open_gate(ASK + MARKS + '[[limit]]\ntool = "login"\nper = "run"\ncalls = 1')
    hold = gate.submit("r", "k", "login", ARGS).hold
    gate.approve(hold.id, by="dana")
    assert gate.submit("r", "k", "login", hold.args).reason == "secret"
    assert gate.submit("r", "k", "login", ARGS).permit.args == ARGS
    gate.verify()


def test_an_error_that_quotes_the_secret_is_stored_without_it(open_gate, opener):
    gate = open_gate(ALLOW + MARKS)

    @gate.effect
    def login(password):
        raise ValueError(f"bad {password!r} in {json.dumps(password)} or {password.encode()}")

    with pytest.raises(ValueError, match="hunter2"), gate.run("r"):
        login(PASSWORD)
    with pytest.raises(Failed, match="ValueError: bad") as failed, gate.run("r"):
        login(PASSWORD)
    assert_hidden(repr(failed.value))
    assert_hidden(on_disk(opener))


def test_groups_waits_and_odd_shapes_are_sealed_too(open_gate, opener):
    gate = open_gate(ASK + MARKS)
    calls = [
        ("a", "login", ARGS),
        ("b", "mail", {"to": "kim"}),
        ("c", "login", {"card": json.dumps({"number": CARD})}),
        ("d", "login", {"card": [{"number": CARD}], "password": {"old": PASSWORD}}),
    ]
    assert [each.kind for each in gate.submit_group("r", calls)] == ["held"] * 4
    assert gate.submit("r", "a", "login", ARGS, wait=0.02).kind == "held"
    assert [each.kind for each in gate.submit_many("r", calls)] == ["held"] * 4
    assert_hidden(gate.pending())
    assert_hidden(on_disk(opener))


def test_a_key_made_of_the_secret_is_refused(open_gate, opener):
    gate, ran = open_gate(ALLOW + MARKS), []

    @gate.effect(key=lambda password: password)
    def login(password):
        ran.append(password)

    for password in PASSWORD, "123":
        with pytest.raises(Refused, match="key contains a secret") as refused, gate.run("r"):
            login(password)
        assert_hidden(refused.value)
    assert ran == []
    assert b"hunter2" not in on_disk(opener)


def test_no_key_lets_a_guess_be_checked(open_gate, opener):
    gate = open_gate(ALLOW + MARKS)

    def guess_checks_out(tool):
        call = sha256(b'%b\0{"password":"1234","user":"kim"}' % tool).digest()
        disk = on_disk(opener)
        return call in disk or sha256(call).hexdigest()[:32].encode() in disk

    def body(user, password):
        return None

    with gate.run("r"):
        gate.effect(name="login", key=lambda user, **_: user)(body)("kim", "1234")
        gate.effect(name="logon")(body)("kim", "1234")
    assert (guess_checks_out(b"login"), guess_checks_out(b"logon")) == (False, False)


@pytest.mark.parametrize(("before", "after"), [("", MARKS), (MARKS, "")], ids=["starts", "stops"])
def test_a_change_of_marking_never_runs_a_call_twice(open_gate, before, after):
    gate, args = open_gate(ASK + before), {"password": "changing-marks"}
    waiting = gate.submit("waits", "k", "login", args).hold
    gate.set_policy(Policy.parse(ALLOW + before))
    gate.finish(gate.submit("ran", "k", "login", args).permit, "ok")
    gate.finish(gate.submit("first", "order-1", "login", args, business=True).permit, "ok")
    gate.fail(gate.submit("doubt", "k", "login", args).permit, TimeoutError())

    gate.set_policy(Policy.parse(ALLOW + after))
    gate.approve(waiting.id, by="dana")
    assert gate.submit("waits", "k", "login", args).permit.args == args
    assert gate.submit("ran", "k", "login", args).result == "ok"
    assert gate.submit("second", "order-1", "login", args, business=True).result == "ok"
    assert gate.submit("doubt", "new key", "login", args).hold.twin_of == ("doubt", "k")
    gate.verify()


def test_twins_admitted_on_either_side_of_a_change_do_not_both_run(open_gate):
    gate, args = open_gate(ALLOW), {"password": "changing-marks"}
    gate.submit_group("r", [("a", "login", args)])
    gate.set_policy(Policy.parse(ALLOW + MARKS))
    gate.submit_group("r", [("b", "login", args)])
    gate.fail(gate.submit("r", "a", "login", args).permit, TimeoutError())
    assert gate.submit("r", "b", "login", args).reason == "secret"


def test_a_rule_is_never_passed_by_a_marker(open_gate):
    gate, args = open_gate(ALLOW + MARKS), {"password": "forbidden"}
    gate.submit_group("r", [("k", "login", args)])
    rule = '[[rule]]\ntool = "login"\nwhen.password = { eq = "forbidden" }\nthen = "deny"'
    gate.set_policy(Policy.parse(ALLOW + rule))
    assert gate.submit("r", "k", "login", args).kind == "refused"


@pytest.mark.parametrize(
    "part",
    [
        '[[rule]]\ntool = "*"\nwhen.password = { eq = "x" }\nthen = "deny"',
        '[[rule]]\ntool = "*in"\nwhen.password.old = { exists = false }\nthen = "allow"',
        '[[limit]]\ntool = "login"\nper = "args.card"\ncalls = 1',
        '[[limit]]\ntool = "login"\nper = "run"\nsum = "card.number"\nmax = 1',
        '[[require]]\ntool = "deploy"\nafter = "login"\nsame = ["password"]',
    ],
)
def test_a_policy_cannot_read_a_secret(part):
    with pytest.raises(PolicyError, match=r" 1 reads \S+, which is secret for 'log\*'"):
        Policy.parse(MARKS + part)


def test_a_policy_can_read_what_is_beside_a_secret_and_whether_it_is_there(open_gate):
    gate = open_gate(
        ASK + MARKS + '[[rule]]\ntool = "login"\nwhen.password = { exists = true }\n'
        'when.card.brand = { eq = "visa" }\nthen = "allow"\n'
        '[[rule]]\ntool = "set_*"\nwhen.password = { eq = "" }\nthen = "deny"'
    )
    assert gate.submit("r", "a", "login", ARGS).kind == "released"
    assert gate.submit("r", "b", "login", ARGS | {"password": None}).kind == "held"


def test_what_another_process_reports_is_not_kept(tmp_path):
    path = tmp_path / "gate.db"
    with Gate(path, Policy.parse(ALLOW + MARKS)) as gate, Gate(path) as other:
        other.finish(gate.submit("r", "a", "login", ARGS).permit, PASSWORD)
        other.fail(gate.submit("s", "a", "login", ARGS).permit, PASSWORD)
        with pytest.raises(ResultNotStored):
            _ = gate.submit("r", "a", "login", ARGS).result
        assert "not kept" in gate.submit("s", "a", "login", ARGS).error
    assert_hidden(stored(path))


@pytest.mark.parametrize(
    ("harm", "complaint"),
    [
        (Path.unlink, "cannot be read"),
        (lambda key: key.write_bytes(bytes(32)), "not the key of this journal"),
        (lambda key: key.chmod(0o644), "mode to 600"),
    ],
)
def test_without_its_key_the_gate_releases_no_call_with_secrets(tmp_path, harm, complaint):
    path, key = tmp_path / "gate.db", tmp_path / "gate.db-secret-key"
    with Gate(path, Policy.parse(ALLOW + MARKS)) as gate:
        gate.finish(gate.submit("r", "k", "login", ARGS).permit)
    assert key.stat().st_mode & 0o777 == 0o600
    assert key.read_bytes() not in stored(path)
    harm(key)
    with Gate(path, Policy.parse(ALLOW + MARKS + "# stored anew")) as gate:
        with pytest.raises(JournalError, match=complaint):
            gate.submit("r", "twin", "login", ARGS)
        assert gate.submit("r", "other", "mail", {}).kind == "released"
        assert gate.verify().effects == 2


def test_a_gate_without_secrets_has_no_key(tmp_path):
    Gate(tmp_path / "gate.db", Policy.parse(ALLOW + "# no secret")).close()
    assert {each.name for each in tmp_path.iterdir()} - {"gate.db-highwater"} == {"gate.db"}


def test_a_secret_that_is_escaped_or_quoted_twice_stays_off_the_disk(open_gate, opener):
    gate = open_gate(ALLOW + MARKS)
    for at, password in enumerate([PASSWORD, 'ä"hunter2', "'hunter2\U0001f511"]):
        body = json.dumps({"password": password})
        echoes = [ascii(password), repr(body), json.dumps(body), repr(f'"{password}"')]
        permit = gate.submit("r", f"k{at}", "login", {"password": password}).permit
        gate.finish(permit, echoes)
    assert_hidden(on_disk(opener))
