import threading
from contextvars import copy_context

from api.support import LONG, perform
from effectgate import NoRun, Repeated


def test_threads_racing_on_the_same_keys_perform_each_once(gate, shop, outside, threads):
    def agent(name):
        with gate.run(name):
            return [shop.charge(order) for order in range(40)]

    expected = [f"charge {order} 5" for order in range(40)]
    assert list(threads.map(agent, "abcdefgh")) == [expected] * 8
    assert outside.seen == expected


def test_each_thread_gets_its_own_verdicts(gate, threads):
    def agent(run):
        calls = [(f"{run}{n}", "mail", {"n": n}) for n in range(ord(run) % 4 + 1)]
        permits = [verdict.permit for verdict in gate.submit_many(run, calls)]
        return [(permit.key, permit.tool, permit.args) for permit in permits] == calls

    assert all(threads.map(agent, map(chr, range(200, 400))))


def test_step_carries_the_run_into_a_thread(gate, shop, outside, threads):
    with gate.run("r") as run:
        assert isinstance(threads.submit(shop.mail, "lost").exception(LONG), NoRun)

        def carried():
            with run.step("thread"):
                shop.mail("ann")

        threads.submit(carried).result(LONG)
    assert outside.seen == ["mail ann"]


def test_identical_call_beside_one_in_progress_raises(gate, outside, threads):
    @gate.effect
    def pay():
        outside.do("pay")
        return type(threads.submit(context.run, pay).exception(LONG)) is Repeated

    with gate.run("r"):
        context = copy_context()
        assert pay()
    assert outside.seen == ["pay"]


def test_attempt_that_leaves_a_call_running_has_not_ended_cleanly(gate, outside, threads):
    started, go_on = threading.Event(), threading.Event()

    @gate.effect
    def pay():
        started.set()
        assert go_on.wait(LONG)

    with gate.run("r"):
        late = threads.submit(copy_context().run, pay)
        assert started.wait(LONG)
    go_on.set()
    late.result(LONG)
    assert perform(gate, outside, "r", "new id", "pay").reason == "twin"
