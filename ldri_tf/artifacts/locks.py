"""One writer at a time in a folder, on a disk or an object store. A killed holder leaves nothing to clear by hand."""

import os
import random
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

import filelock

from ldri_tf import progress
from ldri_tf.errors import StorageError
from ldri_tf.io import files

NAME = ".ldri-lock"
LEASE_SECONDS = 120.0
_held: ContextVar[frozenset[str]] = ContextVar("held", default=frozenset())


@contextmanager
def locked(folder: str) -> Iterator[None]:
    """Hold the folder's lock, after waiting for any other holder. A holder may take it again."""
    if folder in _held.get():
        yield
        return
    with _file_lock(folder) if files.is_local(folder) else _lease(folder):
        token = _held.set(_held.get() | {folder})
        try:
            yield
        finally:
            _held.reset(token)


def _say_waiting(folder: str) -> None:
    progress.say(f"waiting for another command to finish in {folder}")


@contextmanager
def _file_lock(folder: str) -> Iterator[None]:
    lock = filelock.FileLock(f"{folder}/{NAME}")
    try:
        lock.acquire(timeout=1)
    except filelock.Timeout:
        _say_waiting(folder)
        lock.acquire()
    try:
        yield
    finally:
        if os.listdir(folder) == [NAME]:  # The command failed before it wrote anything.
            with suppress(OSError):
                os.remove(lock.lock_file)
                os.rmdir(folder)
        lock.release()


@contextmanager
def _lease(folder: str) -> Iterator[None]:
    """An object that says until when it holds, and is renewed meanwhile.

    Each contender writes its own, and then looks for others. Of two at once, at least one sees the other and retreats.
    """
    own, released = f"{folder}/{NAME}-{uuid.uuid4().hex}", threading.Event()

    def write() -> None:
        with files.open_file(own, "wb") as stream:
            stream.write(str(time.time() + LEASE_SECONDS).encode())

    def renew() -> None:
        while not released.wait(LEASE_SECONDS / 6):
            with suppress(StorageError):
                write()

    renewer, pause = threading.Thread(target=renew, daemon=True), 0.05
    try:
        write()
        while _is_contested(folder, own):
            files.remove(own)
            if pause < 1 <= 2 * pause:
                _say_waiting(folder)
            time.sleep(random.SystemRandom().uniform(0, pause))
            pause = min(2 * pause, 5)
            write()
        renewer.start()
        yield
    finally:
        released.set()
        if renewer.is_alive():
            renewer.join()
        files.remove(own)


def _is_contested(folder: str, own: str) -> bool:
    """Whether another lease is running. Those that have run out are removed."""
    others = [f"{folder}/{name}" for name in files.children(folder) if name.startswith(f"{NAME}-")]
    for lease in set(others) - {own}:
        with suppress(FileNotFoundError):
            until = files.read_bytes(lease)
            if not until or float(until) > time.time():  # An empty one is being written.
                return True
            files.remove(lease)
    return False
