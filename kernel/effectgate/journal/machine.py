"""Takes a packed batch through the state machine: in C where it is plain, otherwise in Python."""

from functools import partial

import msgspec

from effectgate.core import limits
from effectgate.core.commands import Charge, Report, Submit
from effectgate.core.index import Effect
from effectgate.core.state import State
from effectgate.core.step import advance, step
from effectgate.core.table import Kind
from effectgate.journal import native
from effectgate.journal.checkpoint.index import LayeredIndex
from effectgate.journal.python_index import PythonIndex
from effectgate.journal.recent import Recent
from effectgate.journal.records import TAGS, VERDICT, split, unpack_command

_SHORT_ARRAY, _ARRAY_16 = 0x90, 0xDC
_PLAIN_TAGS = TAGS[Submit], TAGS[Report]
_NEW = Effect(b"", 0, 0, False, False, Kind.ONCE)  # paying asks only that it has had no permit
_unpack_charges = msgspec.msgpack.Decoder(tuple[Charge, ...]).decode


def default_kit() -> type[Recent]:
    return native.NativeIndex if native.is_enabled() else PythonIndex


def _array_head(count: int) -> bytes:
    return bytes([_SHORT_ARRAY + count]) if count < 16 else bytes([_ARRAY_16, *count.to_bytes(2)])


def pay_for_new(state: State, run: int, charges: bytes, slot: int) -> bool:
    return not limits.pay(state, state.runs_by_number[run], _unpack_charges(charges), slot, _NEW)


def apply(state: State, time: int, commands: bytes, count: int) -> bytes:
    """The packed verdicts of `count` packed commands. Live traffic and replay both come here."""
    head = _array_head(count)
    if not commands.startswith(head):
        raise ValueError("the commands and the verdicts differ in number")
    advance(state, time)
    index = state.index.recent if type(state.index) is LayeredIndex else state.index
    verdicts = bytearray(count * VERDICT.size)
    pay = partial(pay_for_new, state)
    done, offset, packed = 0, len(head), None
    while done < count:
        # The byte after a command's first is its tag.
        if isinstance(index, native.NativeIndex) and commands[offset + 1] in _PLAIN_TAGS:
            plain, offset = index.run(commands, offset, state.record, verdicts, done, pay)
            state.record += plain
            done += plain
            if done == count:
                break
        packed = packed or split(commands)
        VERDICT.pack_into(verdicts, done * VERDICT.size, *step(state, unpack_command(packed[done])))
        offset += len(packed[done])
        done += 1
    if offset != len(commands):
        raise ValueError("bytes follow the last command")
    return bytes(verdicts)
