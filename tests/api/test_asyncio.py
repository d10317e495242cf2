import asyncio
import gc
import inspect
import time
from itertools import count

import pytest

from api.support import ALLOW, LONG
from effectgate import Gate, Held, InDoubt, Misuse


def test_every_operation_has_an_awaited_form(gate):
    contexts = {"run", "within", "effect", "current_attempt"}
    names = {name for name in dir(Gate) if not name.startswith("_")} - contexts - {"claims"}
    assert {"submit", "approve", "close"} <= names
    for name in names:
        blocking, awaited = (inspect.signature(getattr(each, name)) for each in (gate, gate.aio))
        assert list(blocking.parameters) == list(awaited.parameters)


def test_call_is_held_approved_and_performed_once(gate, outside):
    @gate.effect
    async def refund(amount):
        return outside.do(f"refund {amount}")

    async def agent(**options):
        async with gate.run("r", **options):
            return await refund(1)

    async def main():
        with pytest.raises(Held):
            await agent()
        waiting = asyncio.create_task(agent(wait=LONG))
        [hold] = await gate.aio.pending()
        await gate.aio.approve(hold.id, by="dana")
        return [await waiting, await agent()]

    assert asyncio.run(main()) == ["refund 1"] * 2
    assert outside.seen == ["refund 1"]


def test_concurrent_tasks_keep_their_own_runs_and_results(gate, outside):
    @gate.effect
    async def mail(to):
        await asyncio.sleep(0)
        return outside.do(to)

    async def agent(name):
        async with gate.run(name):
            return await mail(name)

    async def main():
        return await asyncio.gather(*map(agent, names))

    names = [str(n) for n in range(128)]
    assert asyncio.run(main()) == names
    assert sorted(outside.seen) == sorted(names)
    assert [effect.result for effect in gate.timeline("77").effects] == ["77"]


def test_one_callers_mistake_does_not_fail_the_others(gate):
    async def main():
        calls = gate.aio.approve("nothing", by="dana"), gate.aio.submit("r", "k", "mail", {})
        return await asyncio.gather(*calls, return_exceptions=True)

    mistake, verdict = asyncio.run(main())
    assert isinstance(mistake, Misuse)
    assert verdict.kind == "released"


class CancelledAt:
    """Awaits a coroutine, and cancels the task at its nth suspension."""

    def __init__(self, coroutine, nth, after_reply):
        self._steps, self._nth, self._after_reply = coroutine.__await__(), nth, after_reply

    def __await__(self):
        task, resume = asyncio.current_task(), self._steps.__next__
        for suspension in count():
            try:
                future = resume()
            except StopIteration:
                return
            if suspension == self._nth and self._after_reply and future is not None:
                future.add_done_callback(lambda _: task.cancel())
            elif suspension == self._nth:
                task.cancel()
            try:
                yield future
                resume = self._steps.__next__
            except asyncio.CancelledError as error:
                resume = lambda error=error: self._steps.throw(error)  # noqa: E731


@pytest.mark.parametrize("after_reply", [False, True], ids=["before reply", "after reply"])
def test_cancellation_at_any_await_loses_no_approval_and_repeats_nothing(
    gate, outside, after_reply
):
    @gate.effect
    async def refund(amount):
        outside.do(amount)
        await asyncio.sleep(0)
        return "done"

    async def agent(nth):
        async with gate.run(f"r{nth}"):
            return await refund(nth)

    async def cancelled(nth):
        await CancelledAt(agent(nth), nth, after_reply)

    async def main():
        endings = []
        for nth in count():
            with pytest.raises(Held) as held:
                await agent(nth)
            await gate.aio.approve(held.value.hold.id, by="dana")
            await asyncio.wait([task := asyncio.create_task(cancelled(nth))])
            if not task.cancelled():
                task.result()
                break
            try:
                endings.append(await agent(nth))
            except InDoubt:
                endings.append("in doubt")
        return endings

    # Entering, admission, the body, recording, leaving.
    assert asyncio.run(main()) == ["done", "done", "in doubt", "done", "done"]
    assert outside.seen == list("012345")


def test_blocked_loop_causes_no_doubt(open_gate):
    lease = 2
    gate, onlooker = open_gate(ALLOW, lease=lease), open_gate()

    @gate.effect
    async def crunch():
        time.sleep(1.25 * lease)
        return [effect.state for effect in onlooker.timeline("r").effects]

    async def main():
        async with gate.run("r"):
            return await crunch()

    assert asyncio.run(main()) == ["running"]


def test_abandoned_task_does_not_disturb_the_run_in_which_it_is_collected(gate, shop, outside):
    @gate.effect
    async def hang():
        started.set_result(None)
        await asyncio.Future()

    async def agent():
        async with gate.run("abandoned") as run, run.step("step"):
            await hang()

    gc.disable()
    try:
        loop = asyncio.new_event_loop()
        started = loop.create_future()
        loop.create_task(agent())  # noqa: RUF006
        loop.run_until_complete(started)
        loop.close()
        with gate.run("r"):
            gc.collect()
            shop.mail("ann")
    finally:
        gc.enable()
    assert [effect.tool for effect in gate.timeline("r").effects] == ["mail"]


def test_one_run_object_cannot_be_entered_by_two_tasks(gate):
    run = gate.run("r")

    async def enter():
        async with run:
            await gate.aio.pending()

    async def main():
        return await asyncio.gather(enter(), enter(), return_exceptions=True)

    first, second = asyncio.run(main())
    assert first is None
    assert isinstance(second, Misuse)
    actions = [event.action for event in gate.timeline("r").events]
    assert actions.count("enter") == actions.count("leave")
