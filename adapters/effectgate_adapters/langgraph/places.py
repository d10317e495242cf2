"""Where in a run of nested graphs a task is, read from LangGraph's own loops.

LangGraph has no public view of a step in progress. This file and branches.py hold what the adapter
knows of its internals.
"""

import asyncio
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from functools import cached_property, partial
from typing import Any
from uuid import UUID

from langchain_core.runnables import RunnableConfig
from langgraph.types import interrupt

from effectgate_adapters._steps import Step, Steps, drive
from effectgate_adapters.kit.keys import digest
from effectgate_adapters.langgraph.threads import block_on, runs_event_loop
from effectgate_adapters.langgraph.turns import KEY_PREFIX

CALL_KEY = "__pregel_call"
_TOOL, _FUNCTION = "langgraph-tool@", "langgraph-function@"
_SEEN, _USED = "effectgate:", "effectgate_used"
# A task's @task calls, interrupts and subgraphs are told apart by the order in which it makes them.
COUNTERS = "call_counter", "interrupt_counter", "subgraph_counter"


def is_tool_key(key: str) -> bool:
    return key.startswith((KEY_PREFIX, _TOOL))


def step_of(key: str) -> str | None:
    """The outermost graph's checkpoint, for a key that means nothing at any other."""
    return key.split("@")[1] if key.startswith((_TOOL, _FUNCTION)) else None


def loop_of(options: Mapping[str, Any]) -> Any:
    return options[CALL_KEY].keywords["schedule_task"].__self__


def save_writes(loop: Any, task_id: str, writes: list[tuple[str, Any]]) -> Any:
    """As the loop's `put_writes`, but with nothing streamed. Returns a future, or None."""
    if not writes or loop.checkpointer is None:
        return None
    return loop.submit(loop.checkpointer_put_writes, _address(loop), writes, task_id)


def save_writes_now(loop: Any, task_id: str, writes: list[tuple[str, Any]]) -> None:
    """Not through a sync graph's pool, whose workers may all be waiting for this task's slot."""
    if hasattr(loop.submit.__self__, "loop"):
        drive(until_saved(save_writes(loop, task_id, writes)))
    elif loop.checkpointer is not None:
        loop.checkpointer_put_writes(_address(loop), writes, task_id)


def _address(loop: Any) -> RunnableConfig:
    options = {**loop.checkpoint_config["configurable"], "checkpoint_id": loop.checkpoint["id"]}
    return {"configurable": options}


def answers_of(task: Any) -> list[tuple[str, Any]]:
    """What the task's calls of `interrupt()` have been answered."""
    return [write for write in task.writes if write[0] == "__resume__"][-1:]


class Place:
    """A running task, and the tasks of the graphs around it."""

    def __init__(self, config: RunnableConfig) -> None:
        self.options = options = config["configurable"]
        self.frames: list[tuple[Any, Any]] = []  # each loop and its task, innermost first
        self.tries: dict[str, int] = {}  # under a RetryPolicy, by task
        while CALL_KEY in options:
            loop = loop_of(options)
            self.frames.append((loop, options[CALL_KEY].args[0]()))
            execution = options["__pregel_runtime"].execution_info
            self.tries[self.frames[-1][1].id] = execution.node_attempt
            options = loop.config["configurable"]
        self.loop, self.task = self.frames[0]
        self.is_nested = len(self.frames) > 1
        self.step: str = self.options["checkpoint_map"][""]  # the outermost graph's checkpoint

    @property
    def nodes(self) -> Mapping[str, Any]:
        return self.loop.nodes  # type: ignore[no-any-return]

    @property
    def position(self) -> int:
        """Among the Sends of its step."""
        return int(self.task.path[1])

    @cached_property
    def _names(self) -> list[Any]:
        """A task's id comes from its checkpoint, so without one it would be new on each resume."""
        return [
            task.id
            if loop.checkpointer is not None or not loop.is_nested
            else (loop.checkpoint_ns[-1].partition(":")[0], loop.step, task.name, task.path)
            for loop, task in self.frames
        ]

    def graph_prefix(self) -> str:
        """For the keys of an agent's calls, which span the tasks of its graph."""
        nth = self.loop.checkpoint_ns[-1].partition(":")[0]
        return f"{_TOOL}{self.step}@{digest(self._names[1:], nth)}:"

    def task_prefix(self) -> str:
        return f"{_TOOL}{self.step}@{digest(self._names)}:"

    def function_key(self, key: str) -> str:
        return f"{_FUNCTION}{self.step}@{digest(self._names, key)}"

    def seen(self, fingerprint: str) -> list[str]:
        notes = (loop.checkpoint["versions_seen"] for loop, _ in self.frames)
        return [key for each in notes for key in tuple(each.get(_SEEN + fingerprint, ()))]

    def note_seen(self, fingerprint: str, keys: Iterable[str]) -> None:
        """Any graph's checkpoints carry this table on, and save it with the step's results."""
        for loop, _ in self.frames:
            notes = loop.checkpoint["versions_seen"].setdefault(_SEEN + fingerprint, {})
            notes.update(dict.fromkeys(keys, 1))

    def await_checkpoints(self) -> Steps[None]:
        """Otherwise a crash could lose the checkpoints that a key was made from."""
        for loop, _ in self.frames:
            yield from until_saved(getattr(loop, "_put_checkpoint_fut", None))

    def save_counters(self, key: str) -> Any:
        """After an effect's body: a replay skips it, and must skip the numbers that it used."""
        pad = self.options["__pregel_scratchpad"]
        counts = [_peek(getattr(pad, name)) for name in COUNTERS]
        if not any(counts):
            return None
        owner = str(UUID(digest(key)))
        self.loop.checkpoint_pending_writes.append((owner, _USED, counts))
        return save_writes(self.loop, owner, [(_USED, counts)])

    def restore_counters(self, key: str) -> None:
        pad, owner = self.options["__pregel_scratchpad"], str(UUID(digest(key)))
        for writer, _, counts in tuple(self.loop.checkpoint_pending_writes):
            for name, count in zip(COUNTERS, counts, strict=True) if writer == owner else ():
                while _peek(getattr(pad, name)) < count:
                    # `interrupt` returns a recorded answer, and keeps it for the next resume.
                    interrupt(None) if name == "interrupt_counter" else getattr(pad, name)()

    def keep_answers(self) -> None:
        """LangGraph saves a task's answers only beside a new question."""
        for loop, task in self.frames:
            save_writes(loop, task.id, answers_of(task))


def until_saved(saving: Any) -> Steps[None]:
    if saving is not None and not saving.done():
        yield Step(partial(_block_until_done, saving), partial(_until_done, saving))
    if saving is not None and saving.done():
        saving.result()


def _peek(counter: Any) -> int:
    """Only the repr of an itertools.count shows its value without advancing it."""
    started = counter._counter
    return 0 if started is None else int(repr(started.__self__).removeprefix("count(")[:-1])


def _ending(future: Any) -> Future[None]:
    ending = Future[None]()
    ending.set_running_or_notify_cancel()
    watch = partial(future.add_done_callback, lambda _: ending.set_result(None))
    if isinstance(future, asyncio.Future):
        future.get_loop().call_soon_threadsafe(watch)
    else:
        watch()
    return ending


def _block_until_done(future: Any) -> None:
    # An event loop that this very call holds up cannot save anything. Twin holds cover that case.
    if not (isinstance(future, asyncio.Future) and runs_event_loop(future.get_loop())):
        block_on(_ending(future), None)


async def _until_done(future: Any) -> None:
    if not (isinstance(future, asyncio.Future) and future.get_loop() is asyncio.get_running_loop()):
        await asyncio.to_thread(_block_until_done, future)
    else:
        await asyncio.wait([future])
