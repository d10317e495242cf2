"""The hosts that a policy names. Nothing here connects or looks a name up."""

import pytest

from effectgate import Policy, PolicyError
from effectgate.analysis.diffing import diff
from effectgate.policy.hosts import destination


def free(text):
    return Policy.parse(f"[network]\nfree = {text!r}").document.free_hosts


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("A.test", "a.test:80 A.TEST.:443", "a.test:22 b.a.test:443 aa.test:443"),
        ("*.a.test:8443", "b.a.test:8443 c.b.a.test:8443", "a.test:8443 ba.test:8443 b.a.test:443"),
        ("10.0.0.5:*", "10.0.0.5:1 [::ffff:10.0.0.5]:2", "10.0.0.50:1"),
        ("[0::1]:80", "[::1]:80", "127.0.0.1:80"),
        ("*", "a.test:443 11.0.0.1:80 [2a00::1]:443 [64:ff9b::b00:1]:80", "a.test:25"),
    ],
)
def test_what_an_entry_covers(pattern, inside, outside):
    def is_covered(host):
        return any(each.covers(destination(host)) for each in free(pattern))

    assert all(map(is_covered, inside.split()))
    assert not any(map(is_covered, outside.split()))


def test_no_wildcard_covers_an_address_that_is_not_public():
    [anything] = free("*:*")
    four = "127.0.0.1 0.0.0.0 10.1.1.1 172.16.0.1 192.168.0.1 169.254.1.1 100.64.0.1 224.0.0.1"
    six = ":: ::1 fe80::1 fd00::1 fec0::1 ff02::1 ::ffff:127.0.0.1 64:ff9b::a00:1 2002:a00:1::"
    for host in (*four.split(), *map("[{}]".format, six.split())):
        assert not anything.covers(destination(host, 80)), host


@pytest.mark.parametrize("text", ["2130706433", "0x7f.1", "127.1", "*.a.test", "a.test:*", "a:0"])
def test_a_destination_is_one_plain_host(text):
    assert destination(text, 80) is None


@pytest.mark.parametrize(
    "text",
    ["https://a.test", "a.test/v1", "a*.test", "*.1.2.3.4", "a.test:0", "a:65536", "é.test", "", 1],
)
def test_a_malformed_host_is_an_error_that_shows_the_forms(text):
    with pytest.raises(PolicyError, match=r"\[network\]: free takes hosts such as"):
        free(text)


def test_a_misspelt_key_is_an_error():
    with pytest.raises(PolicyError, match="fre"):
        Policy.parse("network.fre = 'a.test'")


def test_the_hosts_of_matching_lines_add_up():
    policy = Policy.parse("[tools]\n'pay*'.hosts = 'a.test:1'\npay.hosts = 'b.test:2'")
    assert {*map(str, policy.hosts("pay"))} == {"a.test:1", "b.test:2"}
    assert policy.hosts("mail") == ()


def test_diff_reports_each_host_that_opens_and_none_that_closes():
    old = Policy.parse("network.free = 'm.test:1'\n[tools]\npay.hosts = 'a.test:1'")
    new = Policy.parse(
        "network.free = '*.test:1'\n[tools]\npay.hosts = 'a.test:*'\nmail.hosts = 'a.test:1'"
    )
    assert [each.message for each in diff(old, new).findings] == [
        "*.test:1 is now free",
        '"pay" can now reach a.test:*',
        '"mail" can now reach a.test:1',
    ]
    assert diff(new, old).passed
