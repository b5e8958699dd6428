"""The numbered versions under a base path, and how one is added without ever being seen half-written."""

import os
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ldri_tf.artifacts.run_folder import read_versioned
from ldri_tf.io import files

GRAPH, EXTRA = "saved_model.pb", "assets.extra"
RECORD, WARM_UP = f"{EXTRA}/ldri.json", f"{EXTRA}/tf_serving_warmup_requests"
_STAGING, _CLAIM = ".staging-", ".claim-"
_ABANDONED_SECONDS = 3600


def numbers(base: str) -> list[int]:
    """What TF Serving takes for versions, complete or not."""
    return sorted(int(name) for name in files.children(base) if name.isascii() and name.isdigit())


def complete(base: str) -> list[int]:
    return [number for number in numbers(base) if files.is_file(f"{base}/{number}/{GRAPH}")]


def record(folder: str) -> dict[str, Any]:
    """What an export says about itself."""
    return read_versioned(f"{folder}/{RECORD}")


def publish(base: str, write: Callable[[str], None]) -> int:
    """Let `write` fill a local folder, and make that the next version. Safe against other publishers."""
    if not files.is_local(base):
        with tempfile.TemporaryDirectory(prefix="ldri-") as folder:
            write(folder)
            return _upload(folder, base)
    os.makedirs(base, exist_ok=True)
    _remove_abandoned(base)
    folder = f"{base}/{_STAGING}{uuid.uuid4().hex}"
    try:
        os.mkdir(folder)
        write(folder)
        while True:
            number = max(numbers(base), default=0) + 1
            try:
                os.rename(folder, f"{base}/{number}")
                return number
            except OSError:
                if number not in numbers(base):
                    raise
    finally:
        files.remove(folder)


def _upload(folder: str, base: str) -> int:
    """An object store cannot rename. The number is claimed by creating an object, and the graph goes last."""
    number = max(numbers(base), default=0)
    while not _claim(f"{base}/{_CLAIM}{(number := number + 1)}"):
        pass
    try:
        for path in sorted(files.walk(folder), key=lambda path: path == GRAPH):
            files.copy(f"{folder}/{path}", f"{base}/{number}/{path}")
    except BaseException:
        remove(base, number)
        raise
    return number


def _claim(uri: str) -> bool:
    try:
        with files.open_file(uri, "xb") as claim:
            claim.write(b"taken\n")
    except FileExistsError:
        return False
    return True


def remove(base: str, number: int) -> None:
    """Delete a version so that it stops being one at once."""
    folder = f"{base}/{number}"
    if files.is_local(base):
        with suppress(FileNotFoundError):
            os.rename(folder, folder := f"{base}/{_STAGING}{uuid.uuid4().hex}")
    for uri in f"{folder}/{GRAPH}", folder:
        with suppress(FileNotFoundError):
            files.remove(uri)


def _remove_abandoned(base: str) -> None:
    for name in files.children(base):
        with suppress(FileNotFoundError):
            if name.startswith(_STAGING) and time.time() - os.path.getctime(f"{base}/{name}") > _ABANDONED_SECONDS:
                files.remove(f"{base}/{name}")
