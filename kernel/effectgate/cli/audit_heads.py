"""Ed25519-signed chain heads, which show that a journal was later cut short or rewritten."""

import os
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from effectgate.engine.book import Book
from effectgate.errors import InvalidValue
from effectgate.extras import needing
from effectgate.journal import archives, records

_MAX_FILE_BYTES = 64 * 1024


class Head(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    namespace: str
    records: int
    head: str
    signed: str
    signature: str = ""

    def message(self) -> bytes:
        parts = "effectgate head 1", self.records, self.head, self.signed, self.namespace
        return "\0".join(map(str, parts)).encode()


def create_private(path: Path) -> None:
    """An empty file that only its owner can read."""
    try:
        path.touch(mode=0o600, exist_ok=False)
    except FileExistsError:
        raise InvalidValue(f"{path} exists, and was not changed. Give a new name.") from None


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_MAX_FILE_BYTES)


def make_key(private: Path) -> Path:
    """Write a new private key, and its public half beside it. Returns the public one's path."""
    with needing("audit"):
        from cryptography.hazmat.primitives import serialization as s
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    key, public = Ed25519PrivateKey.generate(), Path(f"{private}.pub")
    if os.path.lexists(public):
        raise InvalidValue(f"{public} exists, and was not changed. Give a new name.")
    create_private(private)
    private.write_bytes(key.private_bytes(s.Encoding.PEM, s.PrivateFormat.PKCS8, s.NoEncryption()))
    public.write_bytes(
        key.public_key().public_bytes(s.Encoding.PEM, s.PublicFormat.SubjectPublicKeyInfo)
    )
    return public


def sign(book: Book, private: Path) -> Head:
    with needing("audit"):
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
        from cryptography.hazmat.primitives.serialization import load_pem_private_key
    try:
        key = load_pem_private_key(_read(private), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise InvalidValue(
            f"{private} is not an unencrypted Ed25519 private key. `audit keygen` makes one."
        )
    now = datetime.now(UTC).isoformat(timespec="seconds")
    head = Head(book.namespace, book.state.record, book.head.hex(), now)
    return msgspec.structs.replace(head, signature=key.sign(head.message()).hex())


def read_heads(paths: Iterable[Path], public: Path) -> list[Head]:
    """The heads in these files, if this key signed each."""
    with needing("audit"):
        from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
        from cryptography.hazmat.primitives.serialization import load_pem_public_key
    try:
        key = load_pem_public_key(_read(public))
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise InvalidValue(f"{public} is not an Ed25519 public key. Give the .pub file.")
    heads = []
    for path in paths:
        try:
            head = msgspec.json.decode(_read(path), type=Head)
            key.verify(bytes.fromhex(head.signature), head.message())
        except (ValueError, msgspec.DecodeError) as error:
            raise InvalidValue(f"{path} is not a head as `audit sign` prints it: {error}") from None
        except InvalidSignature:
            raise InvalidValue(
                f"{path} was changed, or was not signed with the key of {public}."
            ) from None
        heads.append(head)
    return heads


def check_heads(book: Book, heads: Iterable[Head]) -> None:
    """Raise unless the book's chain, which has been checked, passes through each head."""
    vouched = 0
    for head in sorted(heads, key=lambda head: head.records):
        if head.namespace != book.namespace:
            raise InvalidValue(
                f"That head is of the namespace {head.namespace!r}, not of {book.namespace!r}."
            )
        if head.records > book.state.record:
            raise book.damaged(
                book.state.record,
                f"is missing: the head signed at {head.signed} has {head.records} records, so the"
                " journal was cut short or rewritten",
            )
        found = archives.row_holding(book.store, head.records - 1)
        if (found[0].hash if found else records.genesis(book.namespace)).hex() != head.head:
            raise book.damaged(
                vouched,
                f"or a later one up to {head.records - 1} was rewritten: the chain does not lead"
                f" to the head signed at {head.signed}",
            )
        vouched = head.records
