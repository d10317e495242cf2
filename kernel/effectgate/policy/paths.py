"""Whether one path lies under another, from their spelling alone."""

import posixpath
import re

# Starts whose place depends on who reads them: a network share, a home directory, a variable,
# padding that a tool may strip, a drive or URL scheme, a climb out of the working directory.
_UNPLACEABLE_START = re.compile(r"//|[~$%\s]|[^/:]*+:|\.\.(?:/|\Z)")


def normalise(path: str) -> str | None:
    """The path with a final slash and no `.` or `..`, or None if it could be anywhere.

    The result starts with `/` or `./`, so that "under" is "starts with".
    """
    if not path or "\0" in path or "\\" in path or _UNPLACEABLE_START.match(path):
        return None
    normal = posixpath.normpath(path)
    if _UNPLACEABLE_START.match(normal):
        return None
    if normal in ("/", "."):
        return "/" if normal == "/" else "./"
    return f"{normal}/" if normal.startswith("/") else f"./{normal}/"


def is_under(path: str, roots: tuple[str, ...]) -> bool | None:
    """Whether `path` is one of the normalised `roots` or inside one. None if there's no telling."""
    normal = normalise(path)
    if normal is None:
        return None
    if normal.startswith(roots):
        return True
    # The working directory is unknown, so a relative path may be inside any absolute one.
    return False if all(root[0] == normal[0] for root in roots) else None
