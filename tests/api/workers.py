"""What the tests run in other processes."""

import os
import random
import signal
from contextlib import suppress

from api.support import ALLOW, LONG, Shop, eventually, perform
from effectgate import NoRun


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def charge_then_die(opener, outside):
    gate = opener(lease=1)

    @gate.effect(key=lambda order, **_: order)
    def charge(order, amount=5):
        outside.do(f"charge {order} {amount}")
        die()

    with gate.run("r"):
        charge("o-1")


def mail_slowly(opener, outside, go_on):
    with opener() as gate:

        @gate.effect
        def mail(to):
            outside.do(f"mail {to}")
            assert go_on.wait(LONG)
            return "sent by the first worker"

        with gate.run("r"):
            mail("ann")


def sleep_through_the_lease(opener, outside):
    with opener(lease=1) as gate:
        permit = gate.submit("r", "before", "mail", {"to": "ann"}).permit
        os.kill(os.getpid(), signal.SIGSTOP)
        assert gate.finish(permit, outside.do("before"))
        perform(gate, outside, "r", "after")


def resume(process):
    # Again and again, since a slow process may lose its lease before it has stopped itself.
    eventually(lambda: not process.is_alive() or _continue(process.pid))


def _continue(pid):
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGCONT)


def die_after(opener, operation, args, options):
    gate = opener()
    getattr(gate, operation)(*args, **options)
    die()


def mail_then_die(opener, outside):
    gate = opener()
    with gate.run("r"):
        Shop(gate, outside).mail("ann")
        die()


def race(opener, outside, start, number, keys, business):
    """Half of the racers go in step, to collide. The others shuffle, to interleave."""
    order = list(range(keys))
    if number % 2:
        random.Random(number).shuffle(order)
    start.wait(LONG)
    with opener(ALLOW, lease=10 * LONG) as gate:
        shop = Shop(gate, outside)
        with gate.run(f"run-{number}" if business else "shared"):
            for key in order:
                if business:
                    assert shop.charge(key) == f"charge {key} 5"
                else:
                    assert shop.mail(key) == f"mail {key}"


def _in_fork(function):
    if (child := os.fork()) == 0:
        status = 1
        try:
            function()
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


def fork_inside_a_run(opener, outside):
    with opener(ALLOW) as gate:
        shop = Shop(gate, outside)

        def child():
            try:
                shop.mail("inherited")
            except NoRun:
                outside.do("child has no run")
            with gate.run("child"):
                shop.mail("child")
                shop.charge("o-1")
            gate.close()

        with gate.run("parent"):
            shop.charge("o-1")
            _in_fork(child)
            shop.mail("parent")


def fork_with_a_permit_out(opener, outside):
    with opener(ALLOW) as gate:
        gate.submit("r", "k", "mail", {})
        _in_fork(gate.close)
        outside.do(gate.lookup("r", "k").state)


def fork_inside_a_body(opener, outside):
    with opener(ALLOW) as gate:
        parent = os.getpid()

        @gate.effect
        def split():
            if (child := os.fork()) == 0:
                return "child"
            os.waitpid(child, 0)
            return "parent"

        with gate.run("r"):
            outside.do(split())
        if os.getpid() != parent:
            os._exit(0)
