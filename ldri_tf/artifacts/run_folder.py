"""The layout of a run folder, and how a stage commits its result to it.

A stage writes into a new subfolder of `prepared/` or `model/`, then replaces the manifest that points to
it. That one write is atomic on a disk and on an object store, so a killed stage harms no earlier result.
"""

import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, ClassVar

import yaml
from pydantic import BaseModel, Field

from ldri_tf.artifacts import locks
from ldri_tf.config import Config
from ldri_tf.data.splits import SplitFiles
from ldri_tf.errors import InputError
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.io import files
from ldri_tf.io.bookmarks import Bookmark

FORMAT = 3
_MARKER = ".ldri-run"
_OUR_NAMES = {
    "config.yaml",
    "prepared",
    "model",
    "scored",
    "export",
    "metrics.json",
    "report.html",
    "verdict.json",
    "refresh-rejected.csv",
    "snippets",
    "networks",
}
_OUR_SUBFOLDER = re.compile(r"data-[0-9a-f]{12}|resume-[0-9a-f]{24}")


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps([FORMAT, *parts], sort_keys=True).encode()).hexdigest()[:24]


def read_versioned(uri: str) -> dict[str, Any]:
    record = files.read_json(uri)
    if record.get("format", 0) > FORMAT:
        raise InputError(f"{uri} has format {record['format']}, from a newer ldri-tf. Upgrade to open it.")
    return record


class Bookmarks(BaseModel):
    """How far the inputs had come when they were read."""

    log: dict[str, Bookmark] = {}
    tables: dict[str, list[str]] = {}
    """By side, the stamps of its table."""


class Result(BaseModel):
    """A stage's manifest."""

    stage: ClassVar[str]
    command: ClassVar[str] = "ldri run"
    format: int = FORMAT
    fingerprint: str = ""
    subfolder: str = ""
    root: str = Field("", exclude=True)

    @property
    def folder(self) -> str:
        return f"{self.root}/{self.stage}/{self.subfolder}"

    @property
    def resume_folder(self) -> str:
        """Where an unfinished attempt with this fingerprint keeps its checkpoints."""
        return f"{self.root}/{self.stage}/resume-{self.fingerprint}"

    @property
    def features(self) -> FeatureStore:
        return FeatureStore(f"{self.folder}/features")


class Prepared(Result):
    stage = "prepared"
    splits: dict[str, SplitFiles] = {}
    counts: dict[str, int] = {}
    bookmarks: Bookmarks = Bookmarks()
    warm_start: str | None = None
    """The `Trained.model` that the training is to start from."""
    learned_until: int | None = None
    """When the last training row of the warm start's model was shown."""
    new: SplitFiles = SplitFiles()
    """The training rows after that, which have shards of their own."""

    def records_uri(self, shard: str) -> str:
        return f"{self.folder}/records/{shard}.tfrecord"

    def rows_uri(self, shard: str) -> str:
        """The raw rows of a held-out shard, in the order of its records."""
        return f"{self.folder}/rows/{shard}.parquet"

    @property
    def rejects_uri(self) -> str:
        return f"{self.folder}/rejected.csv"


class Trained(Result):
    stage = "model"
    config: dict[str, Any] = {}
    splits: dict[str, SplitFiles] = {}
    bookmarks: Bookmarks = Bookmarks()
    history: list[dict[str, Any]] = []
    best_epoch: int = 0
    digest: str = ""
    """Of the weights. Training twice on the same rows gives the same one, whatever the files' names and dates."""
    ancestors: list[str] = []
    """The `model` of each training before this one in a chain of warm starts, the latest last."""
    probability: str = "matching"
    """The output that was fitted to the label."""

    @property
    def model(self) -> str:
        """The name under which a registry knows these weights."""
        return self.digest or self.fingerprint

    @property
    def parent(self) -> str | None:
        return self.ancestors[-1] if self.ancestors else None

    @property
    def weights_folder(self) -> str:
        return f"{self.folder}/weights"


class Scored(Result):
    stage = "scored"
    command = "ldri evaluate"
    model: str = ""
    """The fingerprint of the model that was scored."""
    metrics: dict[str, Any] = {}
    curves_rise: bool = False

    def table_uri(self, split: str) -> str:
        return f"{self.folder}/{split}.parquet"

    @property
    def curves_uri(self) -> str:
        return f"{self.folder}/curves.parquet"


class RunFolder:
    """The files of one run.

    Args:
        force: Whether every result counts as out of date.
    """

    def __init__(self, root: str | os.PathLike[str], force: bool = False) -> None:
        self.root, self.force = files.absolute(root), force
        self.config_uri = f"{self.root}/config.yaml"
        self.metrics_uri = f"{self.root}/metrics.json"
        self.report_uri = f"{self.root}/report.html"
        self.verdict_uri = f"{self.root}/verdict.json"
        self.refresh_rejects_uri = f"{self.root}/refresh-rejected.csv"
        self.exports = f"{self.root}/export"

    def find[ResultT: Result](self, kind: type[ResultT], fingerprint: str | None = None) -> ResultT | None:
        """The stage's committed result, if it has one, and with that fingerprint if one is given."""
        uri = f"{self.root}/{kind.stage}/manifest.json"
        if (self.force and fingerprint) or not files.is_file(uri):
            return None
        result = kind.model_validate(read_versioned(uri) | {"root": self.root})
        return result if fingerprint in (None, result.fingerprint) and files.exists(result.folder) else None

    def require[ResultT: Result](self, kind: type[ResultT]) -> ResultT:
        result = self.find(kind)
        if result is None:
            raise InputError(f"{self.root} has no finished {kind.stage}/. Run `{kind.command}` for this folder first.")
        return result

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only command that changes this folder, or relies on it not to change."""
        self.refuse_foreign()
        with locks.locked(self.root):
            yield

    @contextmanager
    def writing[ResultT: Result](self, kind: type[ResultT], fingerprint: str) -> Iterator[ResultT]:
        """A new result for the block to fill. It is committed if the block ends well, and else removed."""
        with self.locked():
            self._claim()
            result = kind(root=self.root, fingerprint=fingerprint, subfolder=f"data-{uuid.uuid4().hex[:12]}")
            resumable = files.name(result.resume_folder)
            self._sweep(kind, keep=resumable)
            try:
                yield result
                files.write_json(f"{self.root}/{kind.stage}/manifest.json", result.model_dump())
                resumable = ""
            except InputError:  # Going on would fail in the same way.
                resumable = ""
                raise
            finally:
                self._sweep(kind, keep=resumable)
                self._release_if_unused(kind)

    def save_config(self, config: Config) -> None:
        files.write_text(self.config_uri, yaml.safe_dump(config.settings(), sort_keys=False, allow_unicode=True))

    def refuse_foreign(self, *names: str) -> None:
        """Stop if the folder is not a run's, and has something that a run would write over."""
        if files.is_file(self.root):
            raise InputError(f"{self.root} is a file. Give -o a folder.")
        present = set(files.children(self.root))
        ours = _MARKER in present or files.exists(f"{self.root}/{Prepared.stage}/manifest.json")
        if not ours and (taken := sorted(present & {*_OUR_NAMES, *names})):
            raise InputError(f"{self.root} already has a {taken[0]} that no run made. Give -o another folder.")

    def _claim(self) -> None:
        if not files.exists(f"{self.root}/{_MARKER}"):
            files.write_text(f"{self.root}/{_MARKER}", "This folder holds a run of ldri-tf.\n")

    def _sweep(self, kind: type[Result], keep: str) -> None:
        """Remove the subfolders of replaced, failed and killed attempts."""
        current = self.find(kind)
        for name in files.children(f"{self.root}/{kind.stage}"):
            if _OUR_SUBFOLDER.fullmatch(name) and name not in (keep, current and current.subfolder):
                files.remove(f"{self.root}/{kind.stage}/{name}")

    def _release_if_unused(self, kind: type[Result]) -> None:
        with suppress(OSError):
            os.rmdir(f"{self.root}/{kind.stage}")
        if not _OUR_NAMES & set(files.children(self.root)):
            files.remove(f"{self.root}/{_MARKER}")
