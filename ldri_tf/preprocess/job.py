"""What every step of one pipeline run knows, and the small records that pass between steps."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from ldri_tf.artifacts.run_folder import Prepared
from ldri_tf.config import Config
from ldri_tf.data.splits import Splitter
from ldri_tf.features.schema import Field
from ldri_tf.io.tables import Table


@dataclass
class Job:
    config: Config
    fields: list[Field]
    result: Prepared
    logs: dict[str, Table]
    """The log under "log", and the random-exposure log under its split's name."""
    tables: dict[str, Table]
    """The user and item tables that exist, by side."""

    def work_uri(self, name: str) -> str:
        """A file that only this pipeline run needs."""
        return f"{self.result.folder}/temp/{name}"

    def table_uri(self, side: str, state: str = "raw") -> str:
        return self.work_uri(f"{side}s-{state}.parquet")

    def part_uri(self, part: "Part", suffix: str) -> str:
        return self.work_uri(f"{part.log}-{part.name}.{suffix}")


@dataclass
class Part:
    """One cleaned block, stored for the later passes so that no runner has to hold it."""

    log: str
    name: str
    counts: Counter[str]
    local_hours: list[int]
    rejects: list[dict[str, Any]]
    """The first few."""
    lost_ids: dict[str, list[str]]
    """By side, a few ids that its table lacks."""


@dataclass
class Survey:
    """What is known once the whole log has been cleaned."""

    splitter: Splitter
    counts: Counter[str]
