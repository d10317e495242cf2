import pytest

from effectgate.core.table import Ruling
from effectgate.errors import PolicyError
from effectgate.policy import Policy
from effectgate.policy.reading import MAX_POLICY_BYTES

RULE = '[[rule]]\ntool = "t"\nthen = "deny"\n'


def error_of(text):
    with pytest.raises(PolicyError) as caught:
        Policy.parse(text, "p.toml")
    message = str(caught.value)
    assert message.startswith("p.toml: ")
    assert len(message) < 500
    return message


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("wen.x.eq = 1", 'unknown key "wen"; the nearest is "when"'),
        ("when.x.gte = 1", 'unknown operator "gte"; the nearest is "ge"'),
        ('when.x = { notin = ["a"] }', 'the nearest is "not_in"'),
        ("when.amount = 5", "when.amount = { eq = 5 }"),
        ("when.eq = 5", "when.eq = { eq = 5 }"),
        ('when.to = ["a"]', 'when.to = { in = ["a"] }'),
        ('when.user.tier = "gold"', 'when.user.tier = { eq = "gold" }'),
        ("when.x = {}", "when.x = { exists = true }"),
        ("when = {}", "when holds no condition"),
        ('when = "x > 1"', "when.amount = { le = 500 }"),
        ('when."a.b".exists = true', "drop the quotes: when.a.b"),
        ('when."items[0]".eq = 1', "when.items.0"),
        ('when.items."*".eq = 1', "when.items.0"),
        ('when.x.gt = "500"', "gt takes a number"),
        ("when.x.gt = true", "gt takes a number"),
        ("when.x.gt = nan", "finite"),
        ("when.x.in = [1, -inf]", "finite"),
        ("when.x.eq = 2026-01-01", "quoted text"),
        ("when.x.ne = [1, 2]", "not_in = [1, 2]"),
        ('when.x.in = "abc"', 'in = ["abc"]'),
        ("when.x.not_in = []", "empty list"),
        ("when.x.in = [1, true]", "one type"),
        ("when.x.in = [{ a = 1 }]", "not a table"),
        ("when.x.exists = 1", "true or false"),
        ("when.x.glob = 1", "takes a glob"),
        ('when.x.glob = "*.{pem,key}"', "a list of globs"),
        ('when.x.glob = "[^a]"', "[!x]"),
        ('when.x.under = "~/.ssh"', "plain directory"),
        ('when.x.under = "/srv/*"', "plain directory"),
        ('when.x.under = ""', "plain directory"),
        ('reason = "a\\nb"', "one line"),
        ('default = "deny"', "move default to the top"),
        (f"when{'.a' * 101}.eq = 1", "at most 100 parts"),
    ],
)
def test_a_mistake_in_a_rule_names_the_rule_and_the_remedy(line, advice):
    message = error_of(RULE + RULE + line)
    assert message.startswith("p.toml: rule 2: ")
    assert advice in message


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ('defualt = "ask"', 'the nearest is "default"'),
        ('default = "Allow"', 'the nearest is "allow"'),
        ('default = "disallow"', 'the nearest is "deny"'),
        ("default = []", "unknown word"),
        ("[[rules]]", 'the nearest is "rule"'),
        ("[rule]", "[[rule]]"),
        ("[[tools]]", "write [tools]"),
        ('[[rule]]\nname = "big"\nthen = "deny"', 'rule 1 ("big"): tool is missing'),
        ('[[rule]]\ntool = "t"', "then is missing"),
        ('[[rule]]\ntool = []\nthen = "deny"', "empty list"),
        ('[[rule]]\ntool = "a, b"\nthen = "deny"', 'tool = ["a", "b"]'),
        ('[[rule]]\ntool = "t"\nthen = "dney"', 'the nearest is "deny"'),
        ('[tools]\nt = "read"', '{ kind = "read" }'),
        ('[tools]\nt.kind = "raed"', '[tools] "t": kind: unknown word "raed"'),
        ("[tools]\nt.paralel = true", 'the nearest is "parallel"'),
        ('[tools]\nt.parallel = "false"', "true or false"),
        ('[tools]\ngit.log = { kind = "read" }', 'quote a name that has a dot: "git.log"'),
        ('[tools]\nexpires = "1d"', "move expires to the top"),
        ("\ndefault = ask", "line 2"),
        ('default = "\ud800"', "not valid TOML"),
        ("x = 1e99999999999999999999", "out of range"),
        pytest.param("x = " + "9" * 5000, "not valid TOML", id="long integer"),
        pytest.param("x = " + "[" * 100_000, "too deeply", id="deep list"),
        pytest.param("a." * 400_000 + "a = 1", "too deeply", id="deep key"),
        pytest.param("#" + "é" * (MAX_POLICY_BYTES // 2), "1 MiB", id="too large"),
    ],
)
def test_a_mistake_elsewhere_names_the_cause(text, advice):
    assert advice in error_of(text)


def test_holds_last_seven_days_unless_the_policy_says_otherwise():
    assert Policy.parse("").hold_seconds == 604_800
    for written, seconds in {"0.5s": 0.5, "2m": 120, "36h": 129_600, "3650d": 315_360_000}.items():
        assert Policy.parse(f'expires = "{written}"').hold_seconds == seconds


@pytest.mark.parametrize("value", ["7", '"7"', '"0s"', '"-1d"', '"1w"', '"3651d"', '"1h30m"'])
def test_a_bad_expiry_is_refused(value):
    assert "s, m, h or d" in error_of(f"expires = {value}")


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_file_loads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    text = RULE + 'when.city.eq = "Zürich"\n'
    (tmp_path / "p.toml").write_text(text, encoding=encoding, newline=newline)
    policy = Policy.load(tmp_path / "p.toml")
    assert policy.text == text
    assert policy.judge("t", '{"city":"Zürich"}'.encode(), None).ruling is Ruling.DENY


@pytest.mark.parametrize(
    ("create", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.mkdir(), "directory"),
        (lambda path: path.write_text(RULE, encoding="utf-16"), "save it as UTF-8"),
        (lambda path: path.write_text("default ="), "not valid TOML"),
        (lambda path: path.write_text("#" * (MAX_POLICY_BYTES + 1)), "1 MiB"),
    ],
)
def test_an_unreadable_file_is_named(tmp_path, create, cause):
    path = tmp_path / "p.toml"
    create(path)
    with pytest.raises(PolicyError, match=cause) as caught:
        Policy.load(path)
    assert str(caught.value).startswith(f"{path}: ")
