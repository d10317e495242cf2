"""What the tests of shared memory run in other processes."""

import time

from api.support import LONG, Shop
from api.workers import die
from effectgate import Held


def refund_order(gate, shop, run="ticket-42"):
    with gate.run(run), gate.memory.transaction() as txn:
        order = txn.get("order:1")
        shop.refund(order["id"], order["total"])
        txn.put("note:1", "refunded")


def propose_then_die(opener, outside):
    gate = opener(lease=2)  # the next attempt waits for it to lapse
    try:
        refund_order(gate, Shop(gate, outside))
    except Held:
        die()


def hold_a_lease(opener, outside):
    with opener(lease=1) as gate, gate.memory.transaction(strategy="lease") as txn:
        txn.put("n", txn.get("n", 0) + 100)
        outside.do("holding")
        time.sleep(LONG)


def append(opener, start, writer, count):
    with opener(lease=10 * LONG) as gate:
        start.wait(LONG)
        for item in range(writer * count, (writer + 1) * count):
            gate.memory.update("list", lambda items, item=item: [*items, item], [])
