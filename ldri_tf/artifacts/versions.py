"""The numbered versions under a base path, and how one is added without ever being seen half-written."""

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pydantic import BaseModel

from ldri_tf.artifacts.run_folder import FORMAT, read_versioned
from ldri_tf.data.splits import SPLITS, SplitFiles
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.io import files

GRAPH, EXTRA = "saved_model.pb", "assets.extra"
METADATA, WARM_UP = f"{EXTRA}/ldri.json", f"{EXTRA}/tf_serving_warmup_requests"
UPKEEP, BOOKMARKS = f"{EXTRA}/upkeep.pb", f"{EXTRA}/bookmarks.json"
CURVES = f"{EXTRA}/curves.csv"
EXAMPLES = {
    "serving_default": f"{EXTRA}/example_request.json",
    "rank": f"{EXTRA}/example_rank_request.json",
    "recommend": f"{EXTRA}/example_recommend_request.json",
}
_STAGING = ".staging-"
_ABANDONED_SECONDS = 6 * 3600


class ExportMetadata(BaseModel):
    """What an export says about itself, in ldri.json."""

    format: int = FORMAT
    fingerprint: str
    """The same for every copy of one export, and for its refreshes."""
    model: str
    """The same for every export of the same weights."""
    ancestors: list[str] = []
    """The models that it descends from by warm start."""
    probability: str = "matching"
    """The output that was fitted to the label."""
    ldri_tf: str = ""
    created: str = ""
    data: dict[str, SplitFiles] = {}
    config: dict[str, Any] = {}
    metrics: dict[str, dict[str, dict[str, float | None]]] = {}
    """By split, output and metric."""
    live_items: int = 0
    listed: dict[str, int] = {}
    """By side, how many of its ids are in the table."""
    run: str = ""
    training: str = ""
    """The run folder that it was written in, and the fingerprint of the model there."""
    refreshed: str = ""
    """When, if it is a refresh."""
    new_rows: int = 0
    """The rows that refreshes have added."""

    @property
    def logged(self) -> SplitFiles:
        """The number, and the first and last time, of the log's rows that its training read."""
        splits = [split for name, split in self.data.items() if name in SPLITS]
        first, last = min(split.first_time for split in splits), max(split.last_time for split in splits)
        is_clicks = self.config["interactions"].get("positives_only")
        rows = sum(split.positives if is_clicks else split.rows for split in splits)
        return SplitFiles(rows=rows, first_time=first, last_time=last)

    def save(self, folder: str) -> None:
        files.write_json(f"{folder}/{METADATA}", self.model_dump(exclude={"data": {"__all__": {"shards"}}}))

    @property
    def lineage(self) -> set[str]:
        """The names under which it can be withdrawn."""
        return {self.fingerprint, self.model, *self.ancestors}


def numbers(base: str) -> list[int]:
    """What TF Serving takes for versions, complete or not."""
    return sorted(int(name) for name in files.children(base) if name.isascii() and name.isdigit())


def complete(base: str) -> list[int]:
    return [number for number in numbers(base) if files.is_file(f"{base}/{number}/{GRAPH}")]


def latest(base: str) -> str:
    """The folder of the highest complete version or, without any, of the first."""
    return f"{base}/{max(complete(base), default=1)}"


def metadata(folder: str) -> ExportMetadata | None:
    """None for a SavedModel that is not one of our exports."""
    with suppress(FileNotFoundError):
        return ExportMetadata.model_validate(read_versioned(f"{folder}/{METADATA}"))
    return None


def features(folder: str) -> FeatureStore:
    return FeatureStore(f"{folder}/{EXTRA}/features")


@contextmanager
def staging(base: str, is_locked: bool = False) -> Iterator[str]:
    """A folder beside the versions, which no server reads, for the block to fill and `commit`.

    Args:
        is_locked: Whether the caller holds the base's lock, so that it can take over what a killed one left.
    """
    _remove_abandoned(base)
    folder = f"{base}/.refreshing" if is_locked else _staging_folder(base)
    files.remove(folder)
    try:
        yield folder
    finally:
        files.remove(folder)


def next_number(base: str) -> int:
    return max(numbers(base), default=0) + 1


def commit(staged: str, base: str, number: int) -> None:
    """Make a staged folder a version. The caller holds the lock under which it chose the number."""
    if files.is_local(base):
        os.rename(staged, f"{base}/{number}")
        return
    try:  # An object store cannot rename, so the graph goes last.
        for path in sorted(files.walk(staged), key=lambda path: (path == GRAPH, path)):
            files.copy(f"{staged}/{path}", f"{base}/{number}/{path}")
    except BaseException:
        remove(base, number)
        raise


def remove(base: str, number: int) -> None:
    """Delete a version so that it stops being one at once."""
    folder = f"{base}/{number}"
    if files.is_local(base):
        hidden = _staging_folder(base)
        os.rename(folder, hidden)
        folder = hidden
    files.remove(f"{folder}/{GRAPH}")
    files.remove(folder)


def _staging_folder(base: str) -> str:
    return f"{base}/{_STAGING}{uuid.uuid4().hex}-{int(time.time())}"


def _remove_abandoned(base: str) -> None:
    for name in files.children(base):
        started = name.rpartition("-")[2]
        if name.startswith(_STAGING) and not (started.isdigit() and time.time() - int(started) < _ABANDONED_SECONDS):
            files.remove(f"{base}/{name}")
