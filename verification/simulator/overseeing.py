"""What people do."""

from effectgate.client import deciding, limiting
from effectgate.policy import Policy
from verification.simulator import rules
from verification.simulator.board import Actor, Board


async def decide(actor: Actor) -> None:
    process, holds, world = actor.process, actor.board.holds, actor.process.world
    hold, lot, by = world.random.choice(holds), world.random.random(), world.random.choice("ABC")
    if world.chance(0.3 if hold.tool == "wire" else 0.85):
        holds.remove(hold)
    if lot < 0.2:
        await process.do(deciding.reject(process, hold.id, by=by))
    elif lot < 0.7 and hold.twin_of:
        await process.do(deciding.reuse(process, hold.id, by=by))
    else:
        edit = (
            {"amount": world.random.choice((40, 40, 99))}
            if lot > (0.9 if hold.tool == "wire" else 0.7)
            else None
        )
        await process.do(deciding.approve(process, hold.id, by=by, args=edit))
    if world.chance(0.85):
        actor.board.suggest(hold.run, hold.key)


async def resolve(actor: Actor) -> None:
    """Truthfully, as the outside world stands when the person looks."""
    process = actor.process
    for it in (await process.do(deciding.doubts(process)))[:2]:
        happened = (it.run, it.key, it.permits) in actor.board.performed
        await process.do(deciding.resolve(process, it.run, it.key, happened=happened, by="A"))
        actor.board.suggest(it.run, it.key)


async def withdraw(actor: Actor) -> None:
    if actor.board.unfinished:
        job = actor.process.world.random.choice(actor.board.unfinished)
        await actor.process.do(deciding.withdraw(actor.process, job.run, job.key))
        actor.board.promising.append(job)


async def look(actor: Actor) -> None:
    if actor.board.jobs:
        job = actor.process.world.random.choice(actor.board.jobs)
        await actor.process.do(deciding.lookup(actor.process, job.run, job.key))


async def cancel(actor: Actor) -> None:
    run = actor.process.world.random.choice(actor.board.runs)
    await actor.process.do(deciding.cancel(actor.process, run))
    _leave(actor.board, run)


async def close_run(actor: Actor) -> None:
    run = actor.process.world.random.choice(actor.board.runs[1:] or actor.board.runs)
    await actor.process.do(deciding.close_run(actor.process, run))
    _leave(actor.board, run)


def _leave(board: Board, run: str) -> None:
    if len(board.runs) > 1 and run in board.runs:
        board.runs.remove(run)


async def freeze(actor: Actor) -> None:
    await actor.process.do(limiting.freeze(actor.process))
    await actor.process.sleep(1)
    await actor.process.do(limiting.unfreeze(actor.process))


async def switch_policy(actor: Actor) -> None:
    policy = Policy.parse(actor.process.world.random.choice((rules.LAX, rules.STRICT)))
    await actor.process.do(deciding.set_policy(actor.process, policy))
