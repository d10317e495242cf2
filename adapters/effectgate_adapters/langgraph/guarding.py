"""guard: each invocation of a graph is one attempt at the run that its thread id names."""

from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar, cast
from uuid import uuid4

from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import merge_configs
from langchain_core.tools import BaseTool
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.types import StateSnapshot

from effectgate import Gate, Misuse
from effectgate_adapters._steps import Step, Steps, ask, drive, drive_async
from effectgate_adapters.kit.concealing import Concealer
from effectgate_adapters.langgraph.barrier import Barrier
from effectgate_adapters.langgraph.branches import SUBMIT_KEY, watching
from effectgate_adapters.langgraph.entering import enter
from effectgate_adapters.langgraph.functions import Functions
from effectgate_adapters.langgraph.invocation import CONFIG_KEY, Invocation
from effectgate_adapters.langgraph.middleware import GateMiddleware
from effectgate_adapters.langgraph.recalling import Recall, recalling
from effectgate_adapters.langgraph.shapes import gated_tools_node
from effectgate_adapters.langgraph.store import GateStore
from effectgate_adapters.langgraph.tripwire import Tripwire

Graph = TypeVar("Graph", bound=Pregel[Any, Any, Any, Any])
_NESTED = (
    "A guarded graph cannot run inside another graph or as a tool. Guard only the outermost graph:"
    " the ones inside it inherit its guard."
)
_END = object()


def guard(
    graph: Graph,
    gate: Gate,
    *,
    allow_unnamed: bool = False,
    ungated: Iterable[str] = (),
    approver: Gate | None = None,
) -> Graph:
    """A copy of the outermost compiled graph or entrypoint, to invoke in its place.

    It records decisions, keeps effects back while a branch pauses, and releases nothing to an
    invocation that has ended. `ungated` names the tools that may run without a permit. Decisions
    are recorded through `approver`, if given. `allow_unnamed` accepts an approval that names
    neither its interrupt nor its hold, at the risk that one sent twice approves the next unseen.
    """
    if not isinstance(graph, Pregel):
        raise Misuse("guard takes a compiled graph or an entrypoint. Call .compile() first.")
    if isinstance(graph, GuardedGraph):
        raise Misuse("This graph is guarded already.")
    if not isinstance(gate, Gate) or not isinstance(approver, Gate | None):
        raise Misuse("guard takes a Gate as its gate, and as its approver.")
    names = frozenset(ungated)
    if isinstance(ungated, str) or not all(isinstance(name, str) for name in names):
        raise Misuse('ungated is a list of the names of tools, as in ungated=["search"].')
    for _, inner in graph.get_subgraphs(recurse=True):
        if isinstance(inner, GuardedGraph):
            raise Misuse(_NESTED)
        if isinstance(inner, Pregel):
            gated_tools_node(inner.nodes, gate, GateMiddleware)
    is_agent = gated_tools_node(graph.nodes, gate, GateMiddleware) is not None
    nodes = [node.bound for node in graph.nodes.values() if isinstance(node.bound, ToolNode)]
    tools = {name: tool for node in nodes for name, tool in node.tools_by_name.items()}
    settings = _Settings(gate, approver or gate, tools, is_agent, names, allow_unnamed)
    attributes = {name: value for name, value in vars(graph).items() if name != "__orig_class__"}
    if isinstance(graph.store, GateStore):
        if graph.store.gate is not gate:
            raise Misuse("guard and GateStore were given different gates. Give both the same.")
        if isinstance(graph.checkpointer, BaseCheckpointSaver):
            attributes["checkpointer"] = recalling(graph.checkpointer)
    return cast(Graph, _guarded_class(type(graph))(guarded=settings, **attributes))


@dataclass(frozen=True)
class _Settings:
    gate: Gate
    approver: Gate
    tools: Mapping[str, BaseTool]
    is_agent: bool
    ungated: frozenset[str]
    allow_unnamed: bool


@cache
def _guarded_class(base: type) -> type:
    return GuardedGraph if base is Pregel else type("GuardedGraph", (GuardedGraph, base), {})


class GuardedGraph(Pregel[Any, Any, Any, Any]):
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
            functions = Functions(invocation)
            while True:
                with functions.within():  # not around the yield, where the caller's code runs
                    chunk = next(chunks, _END)
                if invocation.fatal is not None:
                    raise invocation.fatal
                if chunk is _END:
                    return
                yield chunk
        finally:
            try:  # closing LangGraph's stream waits for its tasks, so fence first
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
            functions = Functions(invocation)
            while True:
                with functions.within():
                    chunk = await anext(chunks, _END)
                if invocation.fatal is not None:
                    raise invocation.fatal
                if chunk is _END:
                    return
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
            raise Misuse(_NESTED)
        can_pause = self._resolve_checkpointer({"configurable": options}) is not None
        thread = options.get("thread_id")
        if thread is None and can_pause:
            raise Misuse(
                'The thread id names the run. Pass config={"configurable": {"thread_id": ...}}.'
            )
        run = f"langgraph-{uuid4()}" if thread is None else str(thread)
        yield from (conceal := Concealer(gate, run)).learn()
        attempt = yield from ask(gate.open_attempt, run)
        guarded, barrier = self.guarded, Barrier(gate.patience)
        recall = Recall() if isinstance(self.store, GateStore) else None
        return Invocation(
            gate, guarded.approver, attempt, guarded.tools, guarded.is_agent, can_pause, barrier,
            recall, conceal,
        )  # fmt: skip

    def _prepare(
        self,
        invocation: Invocation,
        input: Any,
        config: RunnableConfig | None,
        options: dict[str, Any],
    ) -> Steps[tuple[Any, RunnableConfig, dict[str, Any]]]:
        config = (config or {}).copy()
        ours = {CONFIG_KEY: invocation, SUBMIT_KEY: watching(invocation.barrier)}
        config["configurable"] = {**self._configurable(config), **ours}
        tripwire = Tripwire(invocation, self.guarded.ungated)
        given: RunnableConfig = {"callbacks": config.get("callbacks")}
        config["callbacks"] = merge_configs(given, {"callbacks": [tripwire]})["callbacks"]
        if invocation.can_pause:
            # Keys come from checkpoints, so an effect waits for them. "exit" would write none.
            if options.get("durability") == "exit" or options.get("checkpoint_during") is False:
                options = {**options, "durability": "async", "checkpoint_during": None}
            unnamed = self.guarded.allow_unnamed
            input = yield from enter(invocation, input, config, self._read_state, unnamed)
        return input, config, options

    def _read_state(self, config: RunnableConfig) -> Steps[StateSnapshot]:
        snapshot: StateSnapshot = yield Step(
            partial(self.get_state, config), partial(self.aget_state, config)
        )
        return snapshot
