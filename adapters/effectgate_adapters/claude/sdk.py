"""The hooks as callbacks in the Claude Agent SDK's options."""

from __future__ import annotations

import asyncio
from collections.abc import Collection
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import msgspec

from effectgate import Gate
from effectgate.extras import needing
from effectgate_adapters.claude.events import Event, halt, read_event
from effectgate_adapters.claude.hooks import Hooks

if TYPE_CHECKING:
    from claude_agent_sdk import CanUseTool, ClaudeAgentOptions, PermissionResult
    from claude_agent_sdk.types import HookEvent, HookJSONOutput, ToolPermissionContext

_EVENTS: tuple[HookEvent, ...] = (
    "PreToolUse", "PostToolUse", "PostToolUseFailure", "Stop", "SubagentStop",
)  # fmt: skip
_MARGIN_SECONDS = 10  # so that our timeout, which says why, comes before Claude's


def guard(
    options: ClaudeAgentOptions,
    gate: Gate,
    *,
    run: str | None = None,
    wait: float = 0,
    lease: float = 3600,
    timeout: float = 20,
    ungated: Collection[str] = (),
) -> ClaudeAgentOptions:
    """A copy of `options` whose tool calls pass the gate. The keywords are those of `Hooks`.

    A call is blocked if the gate has not answered `timeout` seconds after `wait`.
    """
    with needing("claude"):
        from claude_agent_sdk import HookMatcher

    hooks = Hooks(gate, run=run, wait=wait, lease=lease, ungated=ungated)
    callbacks = _Callbacks(hooks, wait + timeout, options.can_use_tool)
    matchers = dict(options.hooks or {})
    for name in _EVENTS:
        ours = HookMatcher(
            hooks=[callbacks.on_event],
            timeout=wait + timeout + _MARGIN_SECONDS,
            on_failure="block" if name == "PreToolUse" else None,
        )
        matchers[name] = [*matchers.get(name, ()), ours]
    prompt = callbacks.on_prompt if options.can_use_tool else None
    return replace(options, hooks=matchers, can_use_tool=prompt)


class _Callbacks:
    def __init__(self, hooks: Hooks, seconds: float, prompt: CanUseTool | None) -> None:
        self._hooks, self._seconds, self._prompt = hooks, seconds, prompt
        self._calls: dict[str | None, Event] = {}  # a prompt is not told its session

    async def on_event(self, given: Any, _: str | None, __: object) -> HookJSONOutput:
        try:
            event = read_event(given)
            self._calls.pop(event.tool_use_id, None)
            async with asyncio.timeout(self._seconds):
                output = await self._hooks.answer(event)
        except Exception as error:
            reason = f"effectgate could not ask its gate: {error!r}"
            is_before = given.get("hook_event_name") == "PreToolUse"
            output = halt(reason) if is_before else {"continue": False, "stopReason": reason}
        else:
            decision = output.get("hookSpecificOutput", {}).get("permissionDecision")
            if self._prompt and event.hook_event_name == "PreToolUse" and decision != "deny":
                self._calls[event.tool_use_id] = event
        if "continue" in output:
            output["continue_"] = output.pop("continue")
        return cast("HookJSONOutput", output)

    async def on_prompt(
        self, tool: str, args: dict[str, Any], context: ToolPermissionContext
    ) -> PermissionResult:
        """No hook follows a denial here, so the permit is handed back now."""
        from claude_agent_sdk import PermissionResultAllow, PermissionResultDeny

        assert self._prompt is not None
        event = self._calls.pop(context.tool_use_id, None)
        result = await self._prompt(tool, deepcopy(args), context)
        if event is None or tool in self._hooks.ungated:
            return result
        if isinstance(result, PermissionResultAllow):
            if result.updated_input not in (None, args):
                why = (
                    f"its input was changed to {result.updated_input!r}. Make a new call with that"
                )
            elif not await self._hooks.is_still_wanted(event):
                why = "its run was cancelled, or its permit lapsed, while the prompt was open"
            else:
                return result
            result = PermissionResultDeny(message=f"{tool} was not executed: {why}.")
        await self._hooks.answer(msgspec.structs.replace(event, hook_event_name="PermissionDenied"))
        return result
