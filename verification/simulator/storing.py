"""Work on shared memory, and on a harness's cells."""

from effectgate.client import reporting, sharing
from effectgate.client.deciding import ask
from effectgate.client.session import Steps, new_id
from effectgate.client.work import LevelName, Strategy, Work, premise_of
from effectgate.core import commands as c
from effectgate.core.cells import HARNESS
from effectgate.core.table import Level, Touch
from effectgate.engine import alterations, cells
from effectgate.views import Cell, Permit
from verification.simulator.board import CELLS, Actor

_LEVELS: tuple[LevelName, ...] = "L0", "L1", "L2", "L3", "L4", "L4", "L4"
_STRATEGIES: tuple[Strategy, ...] = "serializable", "snapshot", "lease"


def read(work: Work, key: str) -> Steps[list[Cell]]:
    return (yield from work.read_all(key)) if key.endswith("/") else [(yield from work.read(key))]


async def _transact(actor: Actor, work: Work, reads: list[str], writes: list[str]) -> None:
    process, world = actor.process, actor.process.world
    try:
        for key in reads:
            await process.do(read(work, key))
        if plans_with_tool := world.chance(0.4):
            await process.do(work.tool("ship"))
        for key in writes:
            work.write(key, b"" if world.chance(0.15) else b"%d" % world.random.randrange(1000))
        await process.sleep(world.random.random() ** 2 * 2)
        if plans_with_tool and world.chance(0.5):
            await change_tool(actor)
        actor.board.txns.append(cells.txn_name(work.number))
        await process.do(work.commit())
    finally:
        work.abandon()


async def transact(actor: Actor) -> None:
    random = actor.process.world.random
    work = Work(actor.process, random.choice(_LEVELS), random.choice(_STRATEGIES))
    reads = random.sample((*CELLS, "x/"), random.choice((1, 2)))
    await _transact(actor, work, reads, random.sample(CELLS, random.choice((1, 1, 2))))


async def build_on_a_mistake(actor: Actor) -> None:
    """Derive a value from one that is then retracted, and go on from what was derived."""
    process, random = actor.process, actor.process.world.random
    wrong, derived = random.sample(CELLS, 2)
    mistake = await process.do(sharing.put(process, wrong, 0))
    await _transact(actor, Work(process, random.choice(("L1", "L1", "L4"))), [wrong], [derived])
    await process.do(sharing.retract(process, mistake))
    await _transact(actor, Work(process, random.choice(_LEVELS[1:])), [derived], [wrong])


async def reclaim(actor: Actor) -> None:
    await actor.process.do(sharing.reclaim(actor.process, keep=0))


async def put(actor: Actor) -> None:
    process, random = actor.process, actor.process.world.random
    key, value = random.choice(CELLS), random.randrange(1000)
    actor.board.txns.append(await process.do(sharing.put(process, key, value)))


async def retract(actor: Actor) -> None:
    process = actor.process
    if actor.board.txns:
        await process.do(
            sharing.retract(process, process.world.random.choice(actor.board.txns[-4:]))
        )


async def change_tool(actor: Actor) -> None:
    schemas = {"ship": {"version": actor.process.world.random.randrange(3)}}
    await actor.process.do(sharing.register(actor.process, schemas))


async def _alter(actor: Actor, key: str, apply: c.Apply | None, undo: tuple[c.Undo, ...]) -> bool:
    """As a harness commits, with one cell that it has read and now writes."""
    process = actor.process
    reading = await process.do(ask(cells.read_cells, key, False, None))
    reads = (premise_of(key, False, None, reading),)
    commit = c.Commit(next(process.txn_ids), Level.L4, reads, ((key, True),))
    values = [b"%d" % process.world.random.randrange(1000)]
    return not (await process.do(ask(alterations.alter, commit, values, apply, undo, b""))).reason


async def apply(actor: Actor, permit: Permit) -> None:
    random, change = actor.process.world.random, new_id()
    address = HARNESS + random.choice("pppq")
    touches = ((address, random.choice((Touch.WRITE, Touch.ADD, Touch.ADD))),)
    if actor.process.world.chance(0.05):  # as if its lease had lapsed
        await actor.process.do(reporting.fail(actor.process, permit, TimeoutError()))
    if await _alter(actor, address, c.Apply(change, permit.run, permit.key, touches), ()):
        actor.board.changes.append(change)


async def undo(actor: Actor) -> None:
    changes, world = actor.board.changes, actor.process.world
    if len(changes) > 1 or (changes and world.chance(0.2)):
        first = int(world.random.random() ** 2 * len(changes))
        undone = changes[first:] if world.chance(0.3) else [changes[first]]
        is_made = await _alter(actor, HARNESS + "p", None, tuple(map(c.Undo, reversed(undone))))
        if is_made and world.chance(0.8):
            changes[:] = [change for change in changes if change not in undone]
