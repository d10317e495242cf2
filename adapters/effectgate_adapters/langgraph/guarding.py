"""guard: each invocation of a graph is one attempt at the run that its thread id names."""

from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, cast
from uuid import uuid4

from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import StateSnapshot

from effectgate import Gate, Misuse
from effectgate_adapters._steps import Step, Steps, ask, drive, drive_async
from effectgate_adapters.langgraph.entering import enter
from effectgate_adapters.langgraph.invocation import CONFIG_KEY, NESTED, Invocation, invocation_of
from effectgate_adapters.langgraph.shapes import gated_tools_node

Graph = TypeVar("Graph", bound=CompiledStateGraph[Any, Any, Any, Any])


def guard(graph: Graph, gate: Gate, *, allow_unnamed: bool = False) -> Graph:
    """A copy of an agent that has GateMiddleware, to invoke in its place.

    It records decisions, writes checkpoints before each step, and releases nothing to an invocation
    that has ended. `allow_unnamed` accepts an approval that names neither its interrupt nor its
    hold, at the risk that one sent twice approves the next call unseen.
    """
    if isinstance(graph, GuardedGraph):
        raise Misuse("This graph is guarded already.")
    node = gated_tools_node(graph, gate)
    attributes = {name: value for name, value in vars(graph).items() if name != "__orig_class__"}
    watched = graph.nodes["tools"].copy({"bound": _WatchedTools(node)})
    attributes["nodes"] = {**graph.nodes, "tools": watched}
    return cast(Graph, GuardedGraph(guarded=_Settings(gate, node, allow_unnamed), **attributes))


@dataclass(frozen=True)
class _Settings:
    gate: Gate
    node: ToolNode
    allow_unnamed: bool


class _WatchedTools(Runnable[Any, Any]):
    """Sees a tool task end even when other middleware answers it and the gate never hears of it."""

    def __init__(self, node: ToolNode) -> None:
        self._node, self.name = node, node.name

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        with invocation_of(config or {}).tasks.running(config or {}):
            return self._node.invoke(input, config, **kwargs)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        with invocation_of(config or {}).tasks.running(config or {}):
            return await self._node.ainvoke(input, config, **kwargs)


class GuardedGraph(CompiledStateGraph[Any, Any, Any, Any]):
    """LangGraph's invoke, batch and event streams all go through these two methods."""

    def __init__(self, *, guarded: _Settings, **attributes: Any) -> None:
        super().__init__(**attributes)
        self.guarded = guarded  # under the parameter's name, which is how `copy` passes it on

    def stream(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> Iterator[Any]:
        invocation, chunks = drive(self._open(config)), None
        try:
            input, config, options = drive(self._prepare(invocation, input, config, options))
            chunks = cast(Generator[Any, None, None], super().stream(input, config, **options))
            # Not `yield from`: closing LangGraph's stream waits for its tasks, so fence first.
            for chunk in chunks:  # noqa: UP028
                yield chunk
        finally:
            try:
                drive(invocation.fence())
            finally:
                if chunks is not None:
                    chunks.close()

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> AsyncIterator[Any]:
        invocation, chunks = await drive_async(self._open(config)), None
        try:
            prepared = self._prepare(invocation, input, config, options)
            input, config, options = await drive_async(prepared)
            chunks = cast(AsyncGenerator[Any, None], super().astream(input, config, **options))
            async for chunk in chunks:
                yield chunk
        finally:
            try:
                await drive_async(invocation.fence())
            finally:
                if chunks is not None:
                    await chunks.aclose()

    def _configurable(self, config: RunnableConfig | None) -> dict[str, Any]:
        """The graph's own options, then those of an enclosing runnable, then the caller's."""
        layers = self.config or {}, ensure_config(), config or {}
        return {k: v for layer in layers for k, v in (layer.get("configurable") or {}).items()}

    def _open(self, config: RunnableConfig | None) -> Steps[Invocation]:
        gate, options = self.guarded.gate, self._configurable(config)
        if "__pregel_task_id" in options:
            raise Misuse(NESTED)
        can_pause = self._resolve_checkpointer({"configurable": options}) is not None
        thread = options.get("thread_id")
        if thread is None and can_pause:
            raise Misuse(
                'The thread id names the run. Pass config={"configurable": {"thread_id": ...}}.'
            )
        run = f"langgraph-{uuid4()}" if thread is None else str(thread)
        attempt = yield from ask(gate.open_attempt, run)
        return Invocation(gate, attempt, self.guarded.node.tools_by_name, can_pause)

    def _prepare(
        self,
        invocation: Invocation,
        input: Any,
        config: RunnableConfig | None,
        options: dict[str, Any],
    ) -> Steps[tuple[Any, RunnableConfig, dict[str, Any]]]:
        config = (config or {}).copy()
        config["configurable"] = {**self._configurable(config), CONFIG_KEY: invocation}
        if invocation.can_pause:
            # Otherwise a crash can lose the model's message, and with it the keys of its calls.
            options = {**options, "durability": "sync"}
            unnamed = self.guarded.allow_unnamed
            input = yield from enter(invocation, input, config, self._read_state, unnamed)
        return input, config, options

    def _read_state(self, config: RunnableConfig) -> Steps[StateSnapshot]:
        snapshot: StateSnapshot = yield Step(
            partial(self.get_state, config), partial(self.aget_state, config)
        )
        return snapshot
