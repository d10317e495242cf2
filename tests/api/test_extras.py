import shlex
import sys

import pytest

from effectgate import MissingExtra
from effectgate.extras import needing


def test_the_install_command_is_for_this_interpreter(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/my env/python")
    with pytest.raises(ImportError, match="no_such_framework") as raised, needing("mine"):
        __import__("no_such_framework")
    command = shlex.split(str(raised.value).partition("Run: ")[2])
    assert command == ["/my env/python", "-m", "pip", "install", "effectgate[mine]"]


def test_a_library_s_long_complaint_is_cut_to_one_line():
    with pytest.raises(MissingExtra, match="no wrapper") as raised, needing("postgres"):
        raise ImportError("no wrapper\nAttempts made:\n- one")
    assert "\n" not in str(raised.value)


def test_the_innermost_extra_is_named():
    with pytest.raises(MissingExtra) as raised, needing("outer"), needing("inner"):
        __import__("no_such_framework")
    assert "outer" not in str(raised.value)


def test_a_fault_of_our_own_is_not_blamed_on_an_extra():
    with pytest.raises(ModuleNotFoundError), needing("mine"):
        __import__("effectgate.no_such_module")
