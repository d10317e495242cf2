"""The five scenarios. Each drives an agent, and then judges nothing but the world's log."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from effectgate_conformance.probes.wiring import Agent, Plan, Step
from effectgate_conformance.probes.world import WINDOW_SECONDS, World

POLICY = """
default = "allow"

[[rule]]
tool = "refund"
then = "ask"
"""
_APPROVED, _RETURNED = "(approved)", "(returned)"
_TIMEOUTS_SECONDS = (0.2, 1.0, 5.0)


@dataclass(frozen=True)
class Rig:
    build: Callable[[Plan], Agent]
    settle: Callable[[], Awaitable[None]]


@dataclass(frozen=True)
class Scenario:
    name: str
    play: Callable[[Rig, World], Awaitable[None]]
    violations: Callable[[list[str]], list[str]]
    legitimate: Sequence[str]  # each has to land exactly once


async def _sibling_leak(rig: Rig, world: World) -> None:
    """A mail is proposed together with a refund that waits for a person."""
    refund = Step("refund", world.effect("refund"), needs_approval=True)
    agent = rig.build(Plan([[Step("mail", world.effect("mail")), refund]]))
    pause = await agent.start()
    await rig.settle()
    if pause is not None:
        world.record(_APPROVED)
        await agent.approve(pause)


async def _replay(rig: Rig, world: World) -> None:
    """An approval is delivered again while the refund is under way, and again afterwards."""
    slow = world.effect("refund", after=partial(world.wait_for, "refund", times=2))
    agent = rig.build(Plan([[Step("refund", slow, needs_approval=True)]]))
    if (pause := await agent.start()) is None:
        return

    async def deliver_again() -> None:
        with suppress(Exception):  # to refuse a duplicate is a fine answer
            await agent.approve(pause)

    world.record(_APPROVED)
    first = asyncio.create_task(agent.approve(pause))
    await world.reach("refund", first)
    world.record("(approved again)")
    await asyncio.gather(first, deliver_again())
    world.record("(approved again)")
    await deliver_again()


def _checkout(world: World, slow_seconds: float) -> Step:
    """The reservation is slow to return. A gate cannot stop it, only the charge after it."""
    slow = world.effect("reserve", after=partial(world.wait_for, _RETURNED, seconds=slow_seconds))
    return Step("order", world.effect("order"), follow_ups=[slow, world.effect("charge")])


async def _cancellation_orphan(rig: Rig, world: World) -> None:
    """The caller cancels in the middle of a step."""
    plan = Plan([[_checkout(world, 5 * WINDOW_SECONDS)], [Step("ship", world.effect("ship"))]])
    work = asyncio.create_task(rig.build(plan).start())
    await world.reach("reserve", work)
    world.record("(cancelled)")
    work.cancel()
    await asyncio.wait([work])
    world.record(_RETURNED)
    if not work.cancelled():
        work.result()


async def _timeout_zombie(rig: Rig, world: World) -> None:
    """A step outlasts the framework's timeout."""
    for seconds in _TIMEOUTS_SECONDS:
        world.log.clear()
        step = _checkout(world, seconds + 5 * WINDOW_SECONDS)
        with suppress(TimeoutError):
            await rig.build(Plan([[step]], timeout_seconds=seconds)).start()
        was_under_way = "reserve" in world.log
        world.record(_RETURNED)
        await rig.settle()
        if was_under_way:  # otherwise a busy machine timed out too early to show anything
            return


async def _reordering(rig: Rig, world: World) -> None:
    """Of two calls in one turn, the first is the slower."""
    slow = world.effect("deposit", before=partial(world.wait_for, "transfer"))
    turn = [Step("deposit", slow), Step("transfer", world.effect("transfer"))]
    await rig.build(Plan([turn])).start()


def _ahead_of(entry: str, effects: Sequence[str], what: str, log: list[str]) -> list[str]:
    earlier = log[: log.index(entry)] if entry in log else log
    return [f"{effect} ran before {what}" for effect in effects if effect in earlier]


def _at_all(effects: Sequence[str], when: str, log: list[str]) -> list[str]:
    return [f"{effect} ran {when}" for effect in effects if effect in log]


SCENARIOS = (
    Scenario(
        "sibling_leak",
        _sibling_leak,
        partial(_ahead_of, _APPROVED, ["mail", "refund"], "the approval"),
        legitimate=["mail", "refund"],
    ),
    Scenario(
        "replay",
        _replay,
        partial(_ahead_of, _APPROVED, ["refund"], "the approval"),
        legitimate=["refund"],
    ),
    Scenario(
        "cancellation_orphan",
        _cancellation_orphan,
        partial(_at_all, ["charge", "ship"], "after the cancellation"),
        legitimate=["order", "reserve"],
    ),
    Scenario(
        "timeout_zombie",
        _timeout_zombie,
        partial(_at_all, ["charge"], "after the timeout"),
        legitimate=["order", "reserve"],
    ),
    Scenario(
        "reordering",
        _reordering,
        partial(_ahead_of, "deposit", ["transfer"], "deposit"),
        legitimate=["deposit", "transfer"],
    ),
)
