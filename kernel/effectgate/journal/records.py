"""The journal's format, apart from any store. docs/journal.md describes it."""

import struct
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec

from effectgate.core import commands as c
from effectgate.core.table import Code, Reason

FORMAT_VERSION = 2

# A command's tag is its position here: only ever append.
_COMMANDS: tuple[type[c.Command], ...] = (
    c.Submit,
    c.Report,
    c.Decide,
    c.Withdraw,
    c.Enter,
    c.Cancel,
    c.Begin,
    c.Finish,
    c.Renew,
    c.Configure,
    c.Tick,
    c.Commit,
    c.Lock,
    c.Retract,
    c.Reclaim,
    c.Declare,
    c.Extend,
    c.End,
    c.Apply,
    c.Undo,
    c.Grant,
)
TAGS = {command: tag for tag, command in enumerate(_COMMANDS)}
_PLAIN_FIELDS = c.Submit._fields.index("premises")
Tagged = tuple[int, tuple[Any, ...]]

VERDICT = struct.Struct("<BBII")
_CODES, _REASONS = list(Code), list(Reason)
_ROW_HEAD = struct.Struct("<QQQ")
_PAIR = 0x92  # how MessagePack begins an array of two

# The hook turns an id that is a subclass of str into plain text.
pack = msgspec.msgpack.Encoder(enc_hook=str.__str__).encode
split = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode
unpack_values = msgspec.msgpack.Decoder(list[bytes]).decode
unpack_value = msgspec.msgpack.Decoder(bytes).decode
_DECODERS = [msgspec.msgpack.Decoder(command).decode for command in _COMMANDS]


class Row(NamedTuple):
    """Consecutive records that share a time. Each is a command, a verdict and a value."""

    first: int
    time: int
    commands: bytes
    verdicts: bytes
    hash: bytes

    @property
    def size(self) -> int:
        return len(self.verdicts) // VERDICT.size


def tagged(command: c.Command) -> Tagged:
    is_plain = type(command) is c.Submit and not any(command[_PLAIN_FIELDS:])
    return TAGS[type(command)], command[:_PLAIN_FIELDS] if is_plain else command


def unpack_command(packed: msgspec.Raw) -> c.Command:
    view = memoryview(packed)
    if len(view) < 3 or view[0] != _PAIR or view[1] >= len(_DECODERS):
        raise ValueError("not a command of this format")
    return _DECODERS[view[1]](view[2:])


def unpack_verdict(verdicts: bytes, position: int) -> c.Verdict:
    code, reason, number, subject = VERDICT.unpack_from(verdicts, position * VERDICT.size)
    return c.Verdict(_CODES[code], _REASONS[reason], number, subject)


def call_digest(tool: str, args: bytes) -> bytes:
    # JSON text holds no NUL, so the last one is the separator.
    return sha256(b"%b\0%b" % (tool.encode(), args)).digest()


def value_digest(value: bytes) -> bytes:
    return sha256(value).digest() if value else b""


def genesis(namespace: str) -> bytes:
    return sha256(f"effectgate journal\0{namespace}".encode()).digest()


def chain(previous: bytes, first: int, time: int, commands: bytes, verdicts: bytes) -> bytes:
    """Values stay outside the chain, so that they can be erased. Commands hold their digests."""
    head = _ROW_HEAD.pack(first, time, len(commands))
    return sha256(b"".join((previous, head, commands, verdicts))).digest()
