"""Scenarios for a process of their own, since a file size limit binds a whole process."""

import asyncio
import logging
import resource
import threading
from contextlib import contextmanager

import pytest

from api.support import LONG, Shop, perform
from effectgate import JournalError, Refused


@contextmanager
def no_room():
    """The kernel refuses every write past 4 KiB. Python ignores the signal that goes with it."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def full():
    return pytest.raises(JournalError, match="full")


def submit_and_decide(opener, outside):
    with opener() as gate:
        perform(gate, outside, "a", "before")
        hold = gate.submit("held", "k", "refund", {"amount": 1}).hold
        with no_room():
            for _ in range(2):
                with full():
                    perform(gate, outside, "b", "during")
            with full():
                gate.approve(hold.id, by="dana")
        assert outside.seen == ["before"]
        assert gate.pending() == [hold]
        perform(gate, outside, "a", "before")
        perform(gate, outside, "b", "during")


def whole_batch(opener, outside):
    async def submit_all(gate):
        calls = (gate.aio.submit("r", str(n), "mail", {"n": n}) for n in range(20))
        return await asyncio.gather(*calls, return_exceptions=True)

    with opener() as gate:
        with no_room():
            assert {type(answer) for answer in asyncio.run(submit_all(gate))} == {JournalError}
        for verdict in asyncio.run(submit_all(gate)):
            gate.finish(verdict.permit, outside.do(verdict.permit.key))


def result(opener, outside, space_returns):
    gate, limit = opener(), no_room()

    @gate.effect
    def pay():
        limit.__enter__()
        return outside.do("paid")

    with full(), gate.run("r"), full() as unrecorded:
        pay()
    assert "pay has run" in str(unrecorded.value)
    if not space_returns:
        with full():
            gate.close()
        return
    limit.__exit__(None, None, None)
    with gate, gate.run("r"):
        assert pay() == "paid"


def fence(opener, outside):
    retry_failed = threading.Event()
    logging.getLogger("effectgate").addFilter(lambda _: retry_failed.set())
    with opener() as gate:
        shop, limit = Shop(gate, outside), no_room()
        with full(), gate.run("r") as run:
            limit.__enter__()
        assert retry_failed.wait(LONG)
        limit.__exit__(None, None, None)
        with pytest.raises(Refused), run.step("late"):
            shop.mail("ann")
