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

_LEVELS: tuple[LevelName, ...] = "L0", "L1", "L1", "L2", "L3", "L4", "L4"
_STRATEGIES: tuple[Strategy, ...] = "serializable", "serializable", "snapshot", "lease"


def read(work: Work, key: str) -> Steps[list[Cell]]:
    return (yield from work.read_all(key)) if key.endswith("/") else [(yield from work.read(key))]


async def transact(actor: Actor) -> None:
    process, world = actor.process, actor.process.world
    random = world.random
    work = Work(process, random.choice(_LEVELS), random.choice(_STRATEGIES))
    try:
        sources = []
        for key in random.sample((*CELLS, "x/"), random.choice((1, 2))):
            found = await process.do(read(work, key))
            sources += [cell.txn for cell in found if cell.txn]
        if world.chance(0.5):
            await process.do(work.tool("ship"))
        for key in random.sample(CELLS, random.choice((1, 1, 2))):
            work.write(key, b"" if world.chance(0.1) else b"%d" % random.randrange(1000))
        await process.sleep(random.random() ** 2 * 2)
        if world.chance(0.2):
            await random.choice((change_tool, change_tool, retract))(actor)
        actor.board.txns.append(cells.txn_name(work.number))
        await process.do(work.commit())
        if sources and world.chance(0.25):
            await process.do(sharing.retract(process, sources[0]))
            await transact(actor)  # which may read what survived
    finally:
        work.abandon()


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
    return not (await process.do(ask(alterations.alter, commit, values, apply, undo))).reason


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
