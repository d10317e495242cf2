"""What a gate keeps apart from any one namespace, and what both stores say about it."""

from typing import NamedTuple, Protocol

from effectgate.errors import JournalError

LOCK_WAIT_SECONDS = 60.0
PAGE_BYTES = 1024 * 1024
NO_NAMESPACE = -1
KEY_VARIABLE = "EFFECTGATE_SECRET_KEY_FILE"  # for a gate that has no folder of its own


class Interrupted(Exception):
    """The connection broke, and nothing of the transaction was committed. It may be made again."""


class TokenRow(NamedTuple):
    number: int
    hash: bytes
    name: str
    role: str
    namespace: str
    created: int  # in seconds
    revoked: int | None


class Catalog(Protocol):
    """Methods that change something are called between `begin` and `commit`, except `seal`."""

    def namespaces(self) -> dict[str, int]:
        """Each one's number."""

    def add_namespace(self, name: str, number: int) -> None: ...

    def turn_to(self, number: int) -> None:
        """Rows and blobs are that namespace's from now on, within the same transaction."""

    def tokens(self, hash: bytes | None = None) -> list[TokenRow]:
        """Oldest first: all, or the one with this hash."""

    def put_token(self, token: TokenRow) -> None:
        """It replaces any that has its number."""

    def key_path(self) -> str:
        """The file that holds the key for secret arguments."""

    def key_fingerprint(self) -> bytes | None: ...

    def set_key_fingerprint(self, fingerprint: bytes) -> None:
        """Only if there is none."""

    def seal(self, destination: str) -> None:
        """Refuse every further row and token, in processes that have the gate open too."""

    def moved_to(self) -> str | None:
        """What `seal` was first given."""


def check_format(name: str, version: int, readable: int, what: str) -> None:
    if version > readable:
        raise JournalError(
            f"{name} is a journal of format {version}, and this release reads up to"
            f" format {readable}. Upgrade effectgate. The {what} was not changed."
        )


def no_namespace(name: str, namespace: str) -> JournalError:
    return JournalError(f"{name} has no namespace {namespace!r}.")


def moved(name: str, destination: str | None) -> JournalError:
    return JournalError(
        f"The gate at {name} was moved to {destination or 'another address'} with `effectgate copy"
        " --move`, and takes no more writes. Use the new one."
    )


def still_read(name: str) -> JournalError:
    return JournalError(
        f"The erasure is on record, but a long reader of {name} keeps the old"
        " values on the disk. Erase again when it has finished."
    )
