"""How the journal records that values were erased.

An erasure is a row of its own: a report on the run with no name, which no caller can use and no
rule acts on. Its value lists the records, and each of those has its number in place of a value.
Of a ballot, it also keeps all but the edit, since no other record says who voted.
"""

import msgspec

from effectgate.core import commands as c
from effectgate.core.cells import CELLS
from effectgate.core.table import Outcome
from effectgate.journal import records

ERASED_ARGS = b'{"(erased)":"arguments"}'
ERASED_EDIT = b'{"(erased)":"edited arguments"}'
ERASED_ERROR = b'"(erased)"'
BALLOTS = "4ballot/"  # in the space of engine.controls
LAST_RECORD = 2**44 - 1

unpack_value = msgspec.msgpack.Decoder(bytes | int).decode
unpack_values = msgspec.msgpack.Decoder(list[bytes | int]).decode


class _Erasure(msgspec.Struct, omit_defaults=True):
    before: int
    records: list[int]
    ballots: dict[int, msgspec.Raw] = {}


def erasure(
    before: int, numbers: list[int], by: str, ballots: dict[int, bytes] | None = None
) -> tuple[c.Report, bytes]:
    remains = {number: msgspec.Raw(each) for number, each in (ballots or {}).items()}
    value = msgspec.json.encode(_Erasure(before, numbers, remains))
    return c.Report("", "erase", 0, Outcome.DONE, records.value_digest(value), by), value


ROW_START = records.pack([records.tagged(erasure(0, [], "")[0])]).partition(b"erase")[0]


def is_erasure(command: c.Command) -> bool:
    return isinstance(command, c.Report) and not command.run


def covered(value: bytes) -> dict[int, bytes]:
    """The erased records, each with what remains of it if it is a ballot."""
    found = msgspec.json.decode(value, type=_Erasure)
    return {number: bytes(found.ballots.get(number, b"")) for number in found.records}


def stand_in(command: c.Command, ballot: bytes = b"") -> bytes | None:
    """What is read in place of this command's erased value. None: it can never be erased."""
    match command:
        case c.Submit():
            return ERASED_ARGS
        case c.Decide():
            return ERASED_EDIT
        case c.Report() if command.run:
            # A result has none, since a caller would take it for what the tool returned.
            return b"" if command.outcome in (Outcome.DONE, Outcome.HAPPENED) else ERASED_ERROR
        case c.Commit(writes=[(key, True)]) if ballot and key.startswith(BALLOTS):
            return records.pack([ballot])
        case c.Commit() if {key[:1] for key, _ in command.writes} == {CELLS}:
            return b""
    return None
