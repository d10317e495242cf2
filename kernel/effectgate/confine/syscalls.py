"""A seccomp filter for what namespaces leave shared: the kernel's keyrings, and socket families
such as AF_VSOCK, which reaches a virtual machine's host. io_uring could make such a socket too."""

import errno
import platform
import socket
import struct
from typing import NamedTuple

from effectgate.errors import Misuse


class _Machine(NamedTuple):
    audit_arch: int
    socket: int
    keyring_calls: tuple[int, ...]


_MACHINES = {
    "x86_64": _Machine(0xC000003E, 41, (248, 249, 250)),
    "aarch64": _Machine(0xC00000B7, 198, (217, 218, 219)),
}
_IO_URING_SETUP, _FIRST_X32_CALL = 425, 0x40000000
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER, _ARCH, _FIRST_ARGUMENT = 0, 4, 16  # offsets in struct seccomp_data
_ALLOW, _ERRNO = 0x7FFF0000, 0x00050000


def _step(code: int, operand: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_true, skip_if_false, operand)


def _return_if(test: int, operand: int, action: int) -> bytes:
    return _step(test, operand, skip_if_false=1) + _step(_RETURN, action)


def _return_unless(operand: int, action: int) -> bytes:
    return _step(_IF_EQUAL, operand, skip_if_true=1) + _step(_RETURN, action)


def program() -> bytes:
    machine = _MACHINES.get(platform.machine())
    if machine is None:
        raise Misuse(f"`confine` runs on {' and '.join(_MACHINES)}, not {platform.machine()}.")
    absent = _ERRNO | errno.ENOSYS
    calls = (*machine.keyring_calls, _IO_URING_SETUP)
    families = socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK
    return b"".join(
        [
            _step(_LOAD, _ARCH),
            _return_unless(machine.audit_arch, absent),
            _step(_LOAD, _NUMBER),
            _return_if(_IF_AT_LEAST, _FIRST_X32_CALL, absent),
            *(_return_if(_IF_EQUAL, call, absent) for call in calls),
            _return_unless(machine.socket, _ALLOW),
            _step(_LOAD, _FIRST_ARGUMENT),
            *(_return_if(_IF_EQUAL, family, _ALLOW) for family in families),
            _step(_RETURN, _ERRNO | errno.EAFNOSUPPORT),
        ]
    )
