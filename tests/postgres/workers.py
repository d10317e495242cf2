"""What the tests run in processes of their own."""

import itertools
import os
import signal

import pytest

from effectgate.journal import copying
from effectgate.journal.catalog import Interrupted
from effectgate.journal.store import open_store


def die_before_the_commit(source, destination):
    take_stock, calls = copying._take_stock, itertools.count()
    copying._take_stock = lambda pieces: (
        os.kill(os.getpid(), signal.SIGKILL) if next(calls) else take_stock(pieces)
    )
    copying.copy_gate(source, destination, move=True)


def freeze_with_the_lock(url, woke):
    store = open_store(url, "default", create=False)
    store.begin()
    store.put_blobs([(12345, b"late")])
    os.kill(os.getpid(), signal.SIGSTOP)
    with pytest.raises(Interrupted):
        store.commit()
    woke.set()
