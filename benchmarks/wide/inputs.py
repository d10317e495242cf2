"""Values, policies and single jobs, which the features and the commands are both timed on."""

import random
from collections.abc import Callable, Generator, Mapping
from operator import attrgetter
from typing import Any

from benchmarks.wide.places import Job

Calls = Generator[Any, Any, None]
ASKS = 'default = "allow"\n[[rule]]\ntool = "wire"\nthen = "ask"\n'
_OPENING = 'default = "ask"\n[[rule]]\ntool = ["log_in", "claims.integrate"]\nthen = "allow"\n'
_GUARDS = """
[[rule]]
tool = "{tool}"
when.amount = {{ gt = 0, le = 5000 }}
then = "allow"

[[rule]]
tool = "{tool}"
when.customer = {{ eq = "blocked" }}
then = "deny"

[[limit]]
tool = "{tool}"
per = "run"
calls = 1_000_000

[[limit]]
tool = "{tool}"
per = "args.customer"
sum = "amount"
max = 1_000_000_000
window = "24h"

[[limit]]
tool = "{tool}"
per = "gate"
concurrent = 1_000_000

[[require]]
tool = "{tool}"
after = "log_in"
"""


def guarded(tools: int) -> str:
    """Two conditions, three limits and a requirement on each of `tool0`, `tool1` and so on."""
    rules = [_GUARDS.format(tool=f"tool{n}") for n in range(tools)]
    return "".join([_OPENING, *rules])


def small(n: int) -> dict[str, Any]:
    return {"customer": f"c-{n % 97}", "amount": n % 900 + 1.25, "order": n}


def long_text(size: int) -> str:
    line = 'Dear "customer", your order of 3 crêpes has shipped.\n'
    return line * (size // (len(line) + 4))


def many_items(size: int) -> list[dict[str, Any]]:
    draw = random.Random(size).random
    return [
        {
            "id": n,
            "price": round(draw() * 90, 2),
            "at": [draw(), draw() / 1e6],
            "tag": {"new": True},
        }
        for n in range(size // 95)
    ]


def call(method: str, *args: object, **options: object) -> Job:
    def job(api: Any) -> Calls:
        yield attrgetter(method)(api)(*args, **options)

    return job


def expecting(check: Callable[[Any], bool], method: str, *args: object, **options: object) -> Job:
    def job(api: Any) -> Calls:
        result = yield attrgetter(method)(api)(*args, **options)
        assert check(result), f"{method} gave {result!r:.300}"

    return job


def listing(count: int, method: str, *args: object) -> Job:
    return expecting(lambda found: len(found) == count, method, *args)


def submit(kind: str, run: str, n: int, tool: str, args: Mapping[str, object] | None = None) -> Job:
    """One whose verdict has to be of this kind."""
    given = args or small(n)
    return expecting(lambda verdict: verdict.kind == kind, "submit", run, f"k{n}", tool, given)


def perform(
    run: str, n: int, tool: str, args: Mapping[str, object] | None = None, result: object = "ok"
) -> Job:
    def job(api: Any) -> Calls:
        verdict = yield api.submit(run, f"k{n}", tool, args or small(n))
        assert verdict.permit, verdict
        yield api.finish(verdict.permit, result)

    return job


def intent(n: int, base: str = "base") -> dict[str, object]:
    operations = [{"path": f"src/p{n % 50}/m{n}.py"}, {"path": f"docs/d{n}/**/*.md"}]
    return {"id": f"i{n}", "owner": f"o{n}", "base": base, "operations": operations, "lease": 3600}


def setting(n: int) -> list[dict[str, object]]:
    return [{"op": "set", "address": f"config/key{n}", "value": n}]
