"""Tools through which an agent changes itself. Their docstrings are written for a model."""

import functools
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from typing import Any, ParamSpec

from effectgate.changes import steps as s
from effectgate.changes.addresses import Surface, exact, is_list, surface_of
from effectgate.changes.altering import Probe
from effectgate.changes.api import Harness
from effectgate.changes.reading import read_steps
from effectgate.changes.views import Change
from effectgate.errors import (
    Conflict,
    Failed,
    InvalidValue,
    NotFound,
    Refused,
    RolledBack,
    UndoConflict,
    Unrecoverable,
)
from effectgate.values import encode_result

P = ParamSpec("P")
Data = list[dict[str, Any]]

CHANGES_PER_PAGE = 20
# Named one by one, since there is no listing every kind of file that something executes.
DATA_SUFFIXES = (".md", ".txt", ".rst", ".json", ".jsonl", ".csv")
_LISTED = (Surface.CONFIG, Surface.PROMPTS, Surface.TOOLS, Surface.MIDDLEWARE, Surface.RESOURCES)


def change_tools(
    harness: Harness,
    *,
    addresses: Iterable[str] = ("*",),
    probe: Probe | None = None,
    allow_code: bool = False,
    allow_calls: bool = False,
) -> list[Callable[..., str]]:
    """read_harness, propose_change, apply_change, list_changes and undo_change, as plain functions.

    They reach only what matches a pattern in `addresses`. `probe` runs after each apply.
    `allow_code` admits changes to code, which runs once the policy lets `harness.apply` through.
    `allow_calls` admits `call` steps, whose code runs only once a person has approved.
    """
    if not isinstance(harness, Harness):
        raise InvalidValue("change_tools takes what gate.harness gives, not gate.aio.harness.")
    limits = _Limits(harness, addresses, allow_code, allow_calls)

    def read_harness(address: str = "") -> str:
        """Read your own setup, as JSON. With no address, all but its files and listeners.

        An address is config/NAME, prompts/NAME, tools/NAME, middleware/NAME, listeners/EVENT/NAME,
        resources/NAME or files/PATH. Leave off /NAME to read a whole group, in its order.
        """
        if not address:
            return _json({each.value: limits.entries(each) for each in _LISTED})
        if address in _LISTED or is_list(address := exact(address, may_be_list=True)):
            return _json(limits.entries(address))
        limits.check_address(address)
        absent = object()
        value = harness.get(address, absent)
        return f"There is nothing at {address}." if value is absent else _json(value)

    def propose_change(steps: Data, recovery: Data | None = None) -> str:
        """Check that a change to your own setup could be undone. It changes nothing.

        steps are as for apply_change. Leave recovery out, and one is found for you. If you give
        one, it has to restore every state that the change might start from, not only today's.
        It takes the same steps, and these:
          {"op": "restore", "address": A}    the earlier value, or its absence
          {"op": "reinstate", "address": A}  also its position, file mode, link and openness
          {"op": "withdraw", "address": A}   takes off what the change appended
        In a recovery, an "if" with "before": true tests the state before the change.
        """
        change = limits.propose(steps, recovery)
        return (
            f"Recovery is {change.assurance}: {_json(change.recovery)}. Nothing has changed yet."
            " To make the change, call apply_change with the same steps."
        )

    def apply_change(steps: Data) -> str:
        """Change your own setup. All the steps take effect, in order, or none does.

        A person may be asked first, and a change that fails its health check is rolled back.
        An address A is config/NAME (any JSON), prompts/NAME (text), files/PATH (text), tools/NAME,
        middleware/NAME, listeners/EVENT/NAME or resources/NAME. Each step is one of:
          {"op": "set", "address": A, "value": V}     a file may also have "mode": 384 (octal 600)
          {"op": "delete", "address": A}
          {"op": "append", "address": A, "value": V}  text to text, or an item to a list
          {"op": "add", "address": A, "value": -2}    to a number in config
          {"op": "insert", "address": A, "position": 0, "value": V}  -1 is last
          {"op": "remove", "address": A, "position": 0}  from a list in config
          {"op": "move", "address": A, "to": B}       or "position", for middleware and listeners
          {"op": "link", "address": "files/PATH", "value": "relative/target"}
          {"op": "open", "address": "resources/NAME"}  or "close"
          {"op": "if", "address": A, "exists": true, "then": [STEPS], "else": [STEPS]}
        An "if" may have "equals": V in place of "exists". The value of a tool, middleware or
        listener is "module:function", and the same change may write files/module.py. After
        rewriting a tool's file, set the tool again. A resource is
        {"open": "module:function", "close": "module:function", "args": {}}.
        Example: [{"op": "append", "address": "prompts/system", "value": " Be brief."}]
        """
        change = harness.apply(proposed := limits.propose(steps, None), probe=probe)
        if change.state != "applied":  # a replay
            return f"Change {change.id} was applied earlier, and has since been undone."
        if change.id != proposed.id:
            return (
                f"These steps were applied earlier in this run, as change {change.id}, and were not"
                " applied again. A later change may have replaced them: see read_harness."
            )
        # Its own steps, since an approver may have edited them.
        return f"Applied change {change.id}: {_outline(change)}. undo_change takes it back."

    def list_changes(page: int = 1) -> str:
        """List the changes to your setup, newest first, each with its id, state and steps."""
        changes = [each for each in reversed(harness.changes()) if limits.covers(each)]
        if page < 1:
            raise InvalidValue("The first page is 1.")
        end = page * CHANGES_PER_PAGE
        lines = [
            f"{each.id} {each.state}: {_outline(each)}" + (f" ({each.note})" if each.note else "")
            for each in changes[end - CHANGES_PER_PAGE : end]
        ]
        more = [f"Older changes are on page {page + 1}."] if len(changes) > end else []
        return "\n".join([*lines, *more]) or "No changes."

    def undo_change(change_id: str) -> str:
        """Take back one change, by the id that apply_change or list_changes gave.

        Later changes stay. If one of them rests on it, you are told which to undo first.
        """
        change = harness.change(change_id)
        limits.check(read_steps(change.steps, harness.root))
        # No cascade: it could reach changes that are off limits, and made while this one waited.
        if harness.undo(change):
            return f"Undid change {change.id}: {_outline(change)}."
        return f"Change {change.id} is not in force, so there is nothing to undo."

    tools: list[Callable[..., str]] = [
        read_harness, propose_change, apply_change, list_changes, undo_change,
    ]  # fmt: skip
    return [_telling_errors(tool) for tool in tools]


class _Limits:
    def __init__(
        self, harness: Harness, addresses: Iterable[str], allow_code: bool, allow_calls: bool
    ) -> None:
        self._harness, self._patterns = harness, list(addresses)
        self._allow_code, self._allow_calls = allow_code, allow_calls
        if isinstance(addresses, str) or not all(map(_is_pattern, self._patterns)):
            raise InvalidValue('addresses is a list of patterns, as in ["prompts/*", "config/x"].')

    def _matches(self, address: str) -> bool:
        return any(fnmatchcase(address, pattern) for pattern in self._patterns)

    def entries(self, group: str) -> dict[str, Any]:
        found = self._harness.get(group)
        return {name: value for name, value in found.items() if self._matches(f"{group}/{name}")}

    def covers(self, change: Change) -> bool:
        return all(map(self._matches, s.named(read_steps(change.steps, self._harness.root))))

    def check_address(self, address: str) -> None:
        if not self._matches(address):
            raise InvalidValue(f"{address} is off limits. You may use {_json(self._patterns)}.")

    def check(self, steps: list[s.Step]) -> None:
        for step in s.walk(steps):
            if isinstance(step, s.Call) and not self._allow_calls:
                raise InvalidValue("You may not use call steps. Write it with the other steps.")
            # A whole list, in a recovery, stands for the entries that its change names.
            for address in (each for each in s.addresses_of(step) if not is_list(each)):
                self.check_address(address)
                if not self._allow_code and _may_bring_code(step, address):
                    raise InvalidValue(
                        f"You may not change code, and that step on {address} could. You may change"
                        f" config, prompts and plain files ending in {', '.join(DATA_SUFFIXES)}."
                    )

    def propose(self, steps: Data, recovery: Data | None) -> Change:
        root = self._harness.root
        self.check(read_steps(steps, root))
        self.check(read_steps(recovery or [], root, is_recovery=True))
        return self._harness.propose(steps, recovery)


def _is_pattern(pattern: object) -> bool:
    return isinstance(pattern, str) and any(
        fnmatchcase(surface, pattern.partition("/")[0]) and ("/" in pattern or "*" in pattern)
        for surface in Surface
    )


def _may_bring_code(step: s.Step, address: str) -> bool:
    if surface_of(address) is not Surface.FILES:
        return surface_of(address) not in (Surface.CONFIG, Surface.PROMPTS)
    is_executable = isinstance(step, s.Set) and bool((step.mode or 0) & 0o111)
    return is_executable or isinstance(step, s.Link) or not address.endswith(DATA_SUFFIXES)


def _telling_errors(tool: Callable[P, str]) -> Callable[P, str]:
    """Only those that a model can act on. A hold, a doubt or a cancelled run has to stop it."""

    @functools.wraps(tool)
    def told(*args: P.args, **kwargs: P.kwargs) -> str:
        try:
            return tool(*args, **kwargs)
        except RolledBack as error:
            return f"RolledBack: {error}\nYour setup is as it was. Correct the change first."
        except UndoConflict as error:
            advice = f"Call undo_change on {error.change} first" if error.change else "Ask a person"
            return f"UndoConflict: {error}\n{advice}. undo_change has no cascade."
        except (Unrecoverable, InvalidValue, NotFound, Conflict, Refused, Failed) as error:
            if isinstance(error, Refused) and error.reason in ("fenced", "cancelled"):
                raise
            return f"{type(error).__name__}: {error}"

    return told


def _json(value: object) -> str:
    return encode_result(value).decode()


def _outline(change: Change) -> str:
    return ", ".join(
        f"{step['op']} {step.get('address') or step['function']['code']}" for step in change.steps
    )
