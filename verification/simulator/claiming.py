"""Work on claims, with no repository attached."""

from effectgate.claims import paths
from effectgate.claims.desk import claim_of
from effectgate.client.deciding import ask
from effectgate.core import commands as c
from effectgate.core.table import Mode
from effectgate.engine import intents
from effectgate.views import ClaimVerdict
from verification.simulator.board import Actor
from verification.simulator.rules import SECOND


def _op(path: str, *lines: tuple[int, int]) -> c.Op:
    is_folder = path.endswith("/")
    resource = paths.glob_resource(f"{path}**") if is_folder else paths.file_resource(path)
    return c.Op(resource, Mode.WRITE, lines, "base" if lines else "", shown=path)


_NEEDS = _op("a.py", (0, 5)), _op("a.py", (5, 9)), _op("a.py", (12, 20)), _op("src/x.py")
_OPS = *_NEEDS, _op("a.py"), _op("src/")
_IDS = "i1", "i2", "i3"


def _post(actor: Actor, verdict: ClaimVerdict) -> None:
    if verdict.intent is not None and verdict.kind != "refused":
        actor.board.intents.append(verdict.intent)


def some_claim(actor: Actor) -> c.Claim:
    world = actor.process.world
    intent = world.random.choice(actor.board.intents[-4:])
    own = [need for need in _NEEDS if need in intent.ops] if world.chance(0.7) else None
    return claim_of(intent, [world.random.choice(own or _NEEDS)])


async def declare(actor: Actor) -> None:
    world, known = actor.process.world, actor.board.intents
    random = world.random
    id, amends = random.choice(_IDS), 0
    if known and world.chance(0.2):
        id, amends = known[-1].id, known[-1].version
    ops = tuple(random.sample(_OPS, random.choice((1, 1, 2))))
    depends = (random.choice(known).id,) if known and world.chance(0.25) else ()
    lease, source = random.choice((3, 6, 30)) * SECOND, b"%d" % len(known)
    base = f"base-{random.randrange(3)}"
    command = c.Declare(id, actor.process.name, base, ops, depends, lease, source, amends, None)
    _post(actor, await actor.process.do(ask(intents.declare_intent, command)))


async def tend(actor: Actor) -> None:
    """Look at an intent, renew it, release it or finish it."""
    process, random = actor.process, actor.process.world.random
    if not actor.board.intents:
        return await declare(actor)
    intent, lot = random.choice(actor.board.intents[-4:]), random.random()
    if lot < 0.3:
        _post(actor, await process.do(ask(intents.intent_status, intent.id)))
    elif lot < 0.5:
        await process.do(ask(intents.check_claim, some_claim(actor), True))
    else:
        await process.do(ask(intents.end_intent, c.End(intent.id, intent.token, lot < 0.7), b""))
    return None
