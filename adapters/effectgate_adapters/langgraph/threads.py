"""Waiting in a pool's thread without keeping the pool's other work from starting."""

import asyncio
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import Any, NamedTuple
from weakref import ref


class Occupied(NamedTuple):
    """What the threads that are waiting for this code cannot serve meanwhile."""

    pools: tuple[ThreadPoolExecutor, ...] = ()
    event_loops: tuple[asyncio.AbstractEventLoop, ...] = ()
    homes: tuple[asyncio.AbstractEventLoop, ...] = ()  # whose default pool may have a caller


callers: ContextVar[Occupied | None] = ContextVar("effectgate_callers", default=None)


def occupied() -> Occupied:
    """By this thread and its callers."""
    pools, event_loops, homes = callers.get() or Occupied()
    # A pool's thread is started with a weak reference to the pool.
    for argument in getattr(threading.current_thread(), "_args", ())[:1]:
        if isinstance(argument, ref) and isinstance(pool := argument(), ThreadPoolExecutor):
            pools = (*pools, pool)
    with suppress(RuntimeError):
        event_loops = (*event_loops, asyncio.get_running_loop())
    return Occupied(pools, event_loops, homes)


def runs_event_loop(event_loop: asyncio.AbstractEventLoop) -> bool:
    return event_loop in occupied().event_loops


@contextmanager
def lending() -> Iterator[None]:
    """Each occupied pool has one more worker for the length of the block."""
    pools, event_loops, homes = occupied()
    defaults = [getattr(each, "_default_executor", None) for each in {*homes} - {*event_loops}]
    with ExitStack() as stack:
        for pool in {*pools, *defaults} - {None}:
            stack.callback(_resize, pool, -1)
            _resize(pool, 1)
        yield


def _resize(pool: Any, change: int) -> None:
    with pool._shutdown_lock:
        was_full = len(pool._threads) == pool._max_workers
        pool._max_workers += change
        # Each call either starts a thread or discounts one that is wrongly listed as idle.
        while was_full and not pool._shutdown and len(pool._threads) < pool._max_workers:
            pool._adjust_thread_count()


def block_on(future: Future[Any], seconds: float | None) -> None:
    with lending():
        wait([future], seconds)
