"""The files that the sandbox has. Only what is listed is there, and the deepest entry wins."""

import os
import site
import sys
from collections.abc import Iterable, Iterator
from enum import IntEnum
from importlib.util import find_spec
from pathlib import Path

from effectgate.errors import InvalidValue

HOME, SOCKETS = Path("/run/home"), Path("/run/effectgate")
_SYSTEM = ("usr", "bin", "sbin", "lib", "lib32", "lib64")
# Not all of /etc: services keep their passwords there.
_ETC = (
    "alternatives", "ld.so.*", "passwd", "group", "nsswitch.conf", "hosts", "protocols", "services",
    "localtime", "timezone", "os-release", "mime.types", "terminfo", "fonts", "python3*", "java*",
    "ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies",
    "pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf",
)  # fmt: skip
_PACKAGES = ("effectgate", "effectgate_adapters", "effectgate_conformance")
_RESERVED = (Path("/proc"), Path("/sys"), Path("/dev"), HOME, SOCKETS)


class Access(IntEnum):
    NONE = 0
    READ = 1
    WRITE = 2


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def _links_on(path: Path) -> dict[Path, Path]:
    """Each symbolic link that is followed on the way to `path`, with what it says."""
    links: dict[Path, Path] = {}
    todo = [path.absolute()]
    while todo:
        way = todo.pop()
        for step in (way, *way.parents):
            if step.is_symlink() and (link := real(step.parent) / step.name) not in links:
                links[link] = link.readlink()
                todo.append(link.parent / links[link])
    return links


def _python() -> Iterator[Path]:
    yield from map(Path, (sys.prefix, sys.base_prefix, sys.executable))
    if site.ENABLE_USER_SITE:
        yield Path(site.getusersitepackages())
    for spec in filter(None, map(find_spec, _PACKAGES)):
        yield from map(Path, spec.submodule_search_locations or ())


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.lstat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


class View:
    def __init__(self, workspace: Path, read: Iterable[Path], write: Iterable[Path]) -> None:
        self.workspace = real(workspace)
        self._entries: dict[Path, Access] = {}
        self._links: dict[Path, Path] = {}
        self._guarded: dict[Path, tuple[int, int] | None] = {}
        read, write = list(read), [workspace, *write]
        system = [Path("/", name) for name in _SYSTEM]
        system += [path for pattern in _ETC for path in Path("/etc").glob(pattern)]
        for path in filter(Path.exists, system):
            self._show(path, Access.READ)
        for path in write:
            self._show(_checked(path), Access.WRITE)
        # Even inside the workspace: this is the code that confines the agent the next time.
        self.python = [real(path) for path in _python() if path.exists()]
        for path in filter(Path.exists, _python()):
            is_system = self.access(real(path)) is Access.READ
            self._show(path if is_system else _checked(path), Access.READ)
        for path in read:
            self._show(_checked(path), Access.READ)
        for path in (*write, *read):
            self._refuse_movable(path)
        self.given = [real(path) for path in (*write, *read)]

    def _show(self, path: Path, access: Access) -> None:
        self._links |= _links_on(path)
        self._entries[real(path)] = access

    def _refuse_movable(self, path: Path) -> None:
        for link in _links_on(path):
            if self.access(link.parent) is Access.WRITE:
                raise InvalidValue(
                    f"{link} is a link that the agent could point elsewhere. Give {real(path)}."
                )

    def access(self, path: Path) -> Access:
        """Of a path with no link in it."""
        entries = (self._entries[each] for each in (path, *path.parents) if each in self._entries)
        return next(entries, Access.NONE)

    def restrict(self, path: Path, access: Access) -> bool:
        """Allow no more than `access` to a path that exists. Says whether that took any away."""
        self._refuse_movable(path)
        path = real(path)
        if self.access(path) <= access or (identity := _identity(path)) is None:
            return False
        self._entries[path], self._guarded[path] = access, identity
        return True

    def replaced(self) -> Path | None:
        """A restriction is a mount on one file, and goes when that is replaced from outside."""
        return next((path for path, was in self._guarded.items() if _identity(path) != was), None)

    def mounts(self) -> list[str]:
        """As bubblewrap's arguments."""
        entries = dict(self._entries)
        # A mount point cannot be renamed. A folder above one could, and be made again without it.
        for folder in {folder for path in entries for folder in path.parents}:
            if self.access(folder) is Access.WRITE:
                entries[folder] = Access.WRITE
        words: list[str | Path] = ["--proc", "/proc", "--dev", "/dev"]
        for private in ("/tmp", "/var/tmp", HOME, SOCKETS):
            words += "--tmpfs", private
        # Root can set the machine's /proc/sys even with no capability.
        sealed = [Path("/proc"), Path("/")]
        for path, access in sorted(entries.items()):
            if access is Access.WRITE:
                words += "--bind", path, path
            elif access is Access.READ:
                if self.access(path.parent) is not Access.READ:
                    words += "--ro-bind", path, path
            elif path.is_dir():
                words += "--tmpfs", path
                sealed.append(path)
            else:
                words += "--ro-bind", os.devnull, path  # mounted nodev, so it cannot be opened
        for link, target in self._links.items():
            if self.access(link.parent) is Access.NONE:
                words += "--symlink", target, link
        for path in sealed:
            words += "--remount-ro", path
        return [*map(str, words), "--chdir", str(self.workspace)]


def _checked(path: Path) -> Path:
    place = real(path)
    if not place.exists():
        raise InvalidValue(f"{path} does not exist, so the sandbox cannot be given it.")
    if real(Path("~").expanduser()).is_relative_to(place):
        raise InvalidValue(
            f"{place} holds your home directory, with its keys and tokens. Give the sandbox a"
            " smaller folder, with --workspace or --read."
        )
    for reserved in _RESERVED:
        if place.is_relative_to(reserved) or reserved.is_relative_to(place):
            raise InvalidValue(f"{place} cannot be given: the sandbox has its own {reserved}.")
    return path
