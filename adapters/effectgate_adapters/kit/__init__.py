"""What every adapter shares, so each is only its framework's wiring. See docs/adapter-kit.md."""

from effectgate_adapters.kit.bodies import Body
from effectgate_adapters.kit.keys import ToolCall
from effectgate_adapters.kit.outcomes import Done, Outcome, Paused, Told
from effectgate_adapters.kit.turns import Member, Turn
from effectgate_adapters.kit.visits import Options, Visit, current_visit

__all__ = [
    "Body",
    "Done",
    "Member",
    "Options",
    "Outcome",
    "Paused",
    "Told",
    "ToolCall",
    "Turn",
    "Visit",
    "current_visit",
]
