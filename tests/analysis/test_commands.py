import json
import tempfile

import pytest
from click.testing import CliRunner

from effectgate import Gate, Policy
from effectgate.cli import main
from effectgate.sidecar.server import Server


def rule(then, when="", tool="refund", more=""):
    conditions = "".join(f"when.{each}\n" for each in when.split(";") if each)
    return f'[[rule]]\ntool = "{tool}"\nthen = "{then}"\n{conditions}{more}\n'


SMALL = rule("allow", "amount = { gt = 0, le = 500 }")
OVER_500 = ("--tool", "refund", "--when", "amount = { gt = 500 }", "--then", "ask")
LIMIT = '[[limit]]\ntool = "re*"\nper = "run"\ncalls = 5\nwindow = "2h"\n'
REQUIRE = '[[require]]\ntool = "deploy*"\nafter = "test"\nsame = ["commit"]\n'
TWO = rule("ask", more='approvers = ["kim", "lee"]\napprovals = 2\nexpires = "1h"')


@pytest.fixture
def run(tmp_path):
    """Runs a command. A word with a line break in it is saved, and passed as a file."""

    def run(*words, env=None, plain=False):
        words = list(words)
        for at, word in enumerate(words):
            if "\n" in word:
                (path := tmp_path / f"{at}.toml").write_bytes(word.encode())
                words[at] = str(path)
        result = CliRunner().invoke(
            main,
            ["policy", *words, *["--json"] * (not plain)],
            env={"EFFECTGATE_URL": None, **(env or {})},
            catch_exceptions=False,
        )
        output = result.stdout or result.stderr
        return result.exit_code, output if plain else json.loads(output)

    return run


def test_an_assertion_that_holds_is_proved_and_its_assumption_is_named(run):
    status, report = run("prove", SMALL, *OVER_500)
    assert (status, len(report["proved"])) == (0, 1)
    assert "declares it a read" in report["notes"][0]
    status, report = run("prove", SMALL, *OVER_500, "--any-kind")
    assert (status, report["findings"][0]["call"]["declared_kind"]) == (3, "read")
    pinned = '[tools]\nrefund = { kind = "once" }\n' + SMALL
    assert run("prove", pinned, *OVER_500, "--any-kind")[0] == 0


def test_the_printed_counterexample_is_released_by_a_real_gate(run, tmp_path):
    policy = SMALL + rule("allow", 'to.0.mail.glob = "*@shop.example"', "re*")
    status, report = run("prove", policy, rule("ask", "amount.gt = 500"))
    call = report["findings"][0]["call"]
    assert (status, call["args"]["amount"]) == (3, 501)
    with Gate(tmp_path / "gate.db", Policy.parse(policy)) as gate:
        assert gate.submit("r", "k", call["tool"], call["args"]).kind == "released"


def test_hundreds_of_globs_on_one_argument_are_settled(run):
    denied = "".join(rule("deny", f'to.glob = "*@d{n}.example"') for n in range(300))
    assert run("prove", SMALL + denied, *OVER_500)[0] == 0
    status, report = run("diff", SMALL + denied, SMALL + denied.replace("@d77.", "@d1."))
    assert status == 3
    assert all(each["call"]["args"]["to"].endswith("@d77.example") for each in report["findings"])


def test_a_sliver_between_two_bounds_is_found(run):
    status, shown = run("prove", rule("allow", "amount.lt = 500.001"), *OVER_500, plain=True)
    assert status == 3
    assert 'refund {"amount":500.0001}' in shown


def test_a_glob_is_not_proved_to_keep_paths_out_of_a_directory(run):
    assertion = rule("deny", 'path.under = "/etc"')
    by_glob = 'default = "deny"\n' + rule("allow", 'path.glob = "/srv/*"')
    assert run("prove", by_glob, assertion)[0] == 3
    assert (
        run("prove", 'default = "deny"\n' + rule("allow", 'path.under = "/srv"'), assertion)[0] == 0
    )


@pytest.mark.parametrize(
    ("policy", "words", "cause"),
    [
        (SMALL, (*OVER_500, "--timeout", "0.000001"), "out of time"),
        (SMALL, (rule("ask", "amount = { gt = 5, lt = 5 }"),), "asserts nothing"),
        (rule("allow", 'to.glob = "\\U000E0001*"'), OVER_500, "alphabet"),
        (rule("allow", "amount.gt = 1e99999999"), OVER_500, "digits"),
        (
            rule("allow", 'path.glob = "/srv/./[a]"'),
            (rule("ask", 'path.under = "/etc"'),),
            "approximates",
        ),
    ],
)
def test_what_is_not_settled_is_not_proved(run, policy, words, cause):
    status, report = run("prove", policy, *words)
    assert (status, report["proved"], report["findings"]) == (4, [], [])
    assert cause in report["not_proved"][0]


def test_an_assertion_can_demand_approvers(run):
    assert run("prove", TWO, TWO)[0] == 0
    status, report = run("prove", TWO.replace('"lee"', '"lee", "sam"'), TWO)
    assert status == 3
    assert "approval by sam, kim is enough" in report["findings"][0]["message"]


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (("prove", SMALL), 2),
        (("prove", SMALL, "\n"), 1),
        (("prove", SMALL, SMALL + LIMIT), 1),
        (("prove", SMALL, "--tool", "a", "--then", "ask", "--when", "amount > 5"), 1),
        (("check", "missing.toml"), 1),
        (("check", "\n"), 1),
        (("explain", SMALL, "refund", "[1]"), 1),
    ],
)
def test_bad_input_is_an_error_and_no_result(run, words, status):
    code, error = run(*words)
    assert (code, set(error)) == (status, {"error", "message"})


@pytest.mark.parametrize(
    ("policy", "found"),
    [
        (SMALL + rule("deny", "amount.gt = 400"), []),
        (rule("ask") + TWO.replace("1h", "9d"), []),
        (rule("allow", "amount = { gt = 9, lt = 5 }"), ["dead: rule 1"]),
        (rule("deny", 'to = { eq = "a", glob = "b*" }'), ["dead: rule 1"]),
        (rule("allow", "a.gt = 1;a.b.exists = true"), ["dead: rule 1"]),
        (SMALL + SMALL, ["shadowed: rule 2"]),
        (SMALL + rule("ask", tool="re*"), ["shadowed: rule 1"]),
        (
            SMALL + rule("ask", "amount.le = 9") + rule("deny", "amount.gt = 9"),
            ["shadowed: rule 1"],
        ),
        (SMALL + SMALL.replace("allow", "deny"), ["contradictory: rule 1"]),
    ],
)
def test_check_finds_rules_that_do_nothing(run, policy, found):
    status, report = run("check", policy)
    assert [f"{each['what']}: {each['message'][:6]}" for each in report["findings"]] == found
    assert status == (3 if found else 0)


@pytest.mark.parametrize(
    ("old", "new", "what"),
    [
        (SMALL, SMALL.replace("500", "600"), "ruling"),
        (LIMIT, LIMIT.replace("5", "6"), "limit"),
        (LIMIT + LIMIT.replace("2h", "1h"), LIMIT.replace("2h", "1h"), "limit"),
        (LIMIT + LIMIT.replace("re*", "ref*"), LIMIT.replace("re*", "ref*"), "limit"),
        (LIMIT + LIMIT.replace("run", "gate"), LIMIT, "limit"),
        (REQUIRE, REQUIRE.replace("deploy*", "deploy"), "requirement ruling"),
        (REQUIRE, REQUIRE.replace('"test"', '"test*"'), "requirement"),
        (TWO, TWO.replace("approvals = 2", ""), "approvals"),
        (TWO, TWO.replace("1h", "2h"), "expiry"),
        ('expires = "1d"\n', 'expires = "2d"\n', "expiry"),
        ('[tools]\na.kind = "once"\n', '[tools]\na.kind = "idempotent"\n', "kind"),
        ("[tools]\na.parallel = false\n", "[tools]\na.parallel = true\n", "parallel"),
        ('[tools]\na.secret = ["card"]\n', '[tools]\na.secret = ["card.cvc"]\n', "secret"),
    ],
)
def test_diff_reports_a_loosening_and_not_its_reverse(run, old, new, what):
    status, report = run("diff", old, new)
    assert (status, {each["what"] for each in report["findings"]}) == (3, set(what.split()))
    assert run("diff", new, old)[0] == 0


def test_a_policy_saved_on_windows_is_the_same_policy(run):
    saved = "\ufeff" + (SMALL + TWO + LIMIT).replace("\n", "\r\n")
    assert run("diff", saved, SMALL + TWO + LIMIT)[0] == 0


def test_explain_names_the_deciding_rule_and_escapes_text(run):
    policy = SMALL + rule("deny", 'to.eq = "\\u202e"')
    status, shown = run(
        "explain", policy, "refund", '{"amount": 5}', "--expect", "allow", plain=True
    )
    assert status == 3
    assert shown.endswith('rule 2 (deny) decides\n  to = "\\u202e": cannot be evaluated\n')
    status, told = run("explain", policy, "refund", '{"amount": 5, "to": "kim"}')
    assert (status, told["decided_by"], told["outcome"]["ruling"]) == (0, 1, "allow")


@pytest.fixture(params=["embedded", "sidecar"])
def history(request, tmp_path):
    """The environment that reaches a gate with some calls behind it."""
    path, policy = tmp_path / "gate.db", Policy.parse(SMALL)
    with Gate(path, policy) as gate:
        for amount in (20, 300, 900, 900):
            gate.submit(f"r{amount}", "k", "refund", {"amount": amount})
        gate.submit("look", "k", "search", {}, kind="read")
        gate.tools.register({"delete_account": {}})
    if request.param == "embedded":
        yield {"EFFECTGATE_URL": str(path)}
        return
    with (
        tempfile.TemporaryDirectory(prefix="eg") as folder,
        Server(path, f"unix:{folder}/gate.sock", {"default": policy}) as server,
    ):
        token = server.tokens.create("ana", "auditor", "default")
        yield {"EFFECTGATE_URL": server.url, "EFFECTGATE_TOKEN": token}


def test_replay_counts_each_call_once_and_stores_nothing(run, history):
    status, result = run("replay", rule("allow", "amount.gt = 100"), env=history)
    assert (status, result["calls"]) == (3, 4)
    assert result["changes"] == {"allow -> ask": 1, "ask -> allow": 1}
    assert [each["args"] for each in result["listed"]] == [{"amount": 20}, {"amount": 900}]
    status, shown = run("replay", SMALL, env=history, plain=True)
    assert status == 0
    assert "changes 0 of 4 recorded calls" in shown


def test_check_with_a_gate_finds_a_misspelt_deny_rule(run, history):
    assert run("check", SMALL + rule("deny", tool="delete_*"), env=history)[0] == 0
    status, report = run("check", SMALL + rule("deny", tool="delete_acount"), env=history)
    [finding] = report["findings"]
    assert (status, finding["what"]) == (3, "unknown tool")
    assert 'the nearest is "delete_account"' in finding["message"]


def test_replay_does_not_judge_the_stand_in_for_a_secret(run, tmp_path):
    policy = Policy.parse('[tools]\npay.secret = ["card"]')
    with Gate(tmp_path / "gate.db", policy) as gate:
        gate.submit("r", "k", "pay", {"card": "4111"})
    draft = rule("deny", 'card.glob = "4*"', "pay")
    status, result = run("replay", draft, "--gate", str(tmp_path / "gate.db"))
    assert (status, result["unjudged"], result["changes"]) == (4, 1, {})


@pytest.mark.parametrize("edit", [("2h", "4h"), ("re*", "r*"), ('"run"', '"gate"')])
def test_an_edit_that_resets_what_was_spent_is_a_loosening(run, edit):
    status, report = run("diff", LIMIT, LIMIT.replace(*edit))
    assert (status, report["proved"]) == (3, [])
    assert "is forgotten" in report["findings"][0]["message"]
    assert run("diff", LIMIT, LIMIT + LIMIT.replace(*edit))[0] == 0


def test_a_limit_that_continues_is_looser_only_if_it_covers_fewer_tools(run):
    for tools, status in ("r*", 0), ("refund", 3):
        edited = LIMIT.replace("re*", tools) + '\ncontinues = "re*"\n'
        assert run("diff", LIMIT, edited)[0] == status


def test_a_broken_assertion_names_a_requirement_that_also_applies(run):
    policy = 'default = "allow"\n' + REQUIRE
    status, report = run("prove", policy, "--tool", "deploy", "--then", "ask")
    assert status == 3
    assert "is also subject to require" in report["notes"][0]
    assert run("prove", policy, "--tool", "mail", "--then", "ask")[1]["notes"] == []
