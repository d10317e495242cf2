"""The variables that the agent's command starts with."""

import os
import site
from collections.abc import Iterable

from effectgate.confine.survey import Credentials
from effectgate.confine.view import HOME, SOCKETS
from effectgate.errors import InvalidValue

PROXY = "127.0.0.1", 3128
_KEPT = {"PATH", "LANG", "LANGUAGE", "TZ", "TERM", "COLORTERM", "NO_COLOR", "USER", "LOGNAME"}
_KEPT |= {"VIRTUAL_ENV", "PYTHONUNBUFFERED", "EFFECTGATE_NATIVE"}
_PROXY_NAMES = ("http_proxy", "https_proxy", "all_proxy")


def gate_paths(count: int) -> list[str]:
    return [str(SOCKETS / f"gate-{number}.sock") for number in range(count)]


def inherited(given: Iterable[str], credentials: Credentials) -> dict[str, str]:
    """Each of `given` is NAME, for its value here, or NAME=VALUE."""
    variables = {k: v for k, v in os.environ.items() if k in _KEPT or k.startswith("LC_")}
    variables["HOME"] = str(HOME)
    if site.ENABLE_USER_SITE:
        variables["PYTHONUSERBASE"] = site.getuserbase()
    for each in given:
        name, has_value, value = each.partition("=")
        if not name or not (has_value or name in os.environ):
            raise InvalidValue(f"--env {name!r}: no such variable is set. Write NAME=VALUE.")
        if name in connections("", 0):
            raise InvalidValue(f"--env {name}: `confine` sets that variable itself.")
        variables[name] = value if has_value else os.environ[name]
        if credentials.are_in(os.fsencode(variables[name])):
            raise InvalidValue(
                f"--env {name} holds another's token or the gate's password. Drop it."
            )
    return variables


def connections(token: str, sidecars: int) -> dict[str, str]:
    proxy = "http://{}:{}".format(*PROXY)
    return {
        "EFFECTGATE_URL": ",".join(f"unix:{path}" for path in gate_paths(sidecars)),
        "EFFECTGATE_TOKEN": token,
        "NODE_USE_ENV_PROXY": "1",
        **{name: proxy for each in _PROXY_NAMES for name in (each, each.upper())},
    }
