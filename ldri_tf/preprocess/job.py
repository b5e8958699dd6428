"""What every step of one pipeline run knows, and the small records that pass between steps."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import BaseModel

from ldri_tf.artifacts.run_folder import Prepared
from ldri_tf.config import Config
from ldri_tf.data.catalogue import AS_OF, Catalogue
from ldri_tf.data.interactions import Cleaner
from ldri_tf.data.rejects import DayRange
from ldri_tf.data.splits import SplitFiles, Splitter
from ldri_tf.features.activity import ActivitySpec
from ldri_tf.features.intervals import Intervals
from ldri_tf.features.schema import IDS, RELEASED, Field
from ldri_tf.io import stored
from ldri_tf.io.tables import Table


@dataclass
class Job:
    config: Config
    fields: list[Field]
    activity: ActivitySpec
    result: Prepared
    logs: dict[str, Table]
    """The log under "log", and the random-exposure log under its split's name."""
    tables: dict[str, Table]
    """The user and item tables that exist, by side."""

    def work_uri(self, name: str) -> str:
        """A file that only this pipeline run needs."""
        return f"{self.result.folder}/temp/{name}"

    @property
    def intervals(self) -> Intervals:
        return Intervals.create(self.config.interval, self.config.timezone)

    def catalogue(self, side: str) -> Catalogue:
        """A stored table's ids and release times."""
        columns = [IDS[side], RELEASED] if side == "item" else [IDS[side]]
        if self.config.side(side).as_of:
            columns.append(AS_OF)
        return Catalogue(stored.load(self.table_uri(side), columns))

    def create_cleaner(self) -> Cleaner:
        """Once the tables are stored."""
        return Cleaner(self.config, self.fields, {side: self.catalogue(side) for side in self.tables})

    def save_arrays(self, name: str, arrays: dict[str, Any]) -> None:
        stored.save_arrays(self.work_uri(f"{name}.npz"), arrays)

    def load_arrays(self, name: str) -> dict[str, Any]:
        return stored.load_arrays(self.work_uri(f"{name}.npz"))

    @property
    def result_uri(self) -> str:
        return self.work_uri("result.json")

    def table_uri(self, side: str, state: str = "raw") -> str:
        return self.work_uri(f"{side}s-{state}.parquet")

    def part_uri(self, part: "Part", suffix: str) -> str:
        return self.work_uri(f"{part.log}-{part.name}.{suffix}")


class Part(NamedTuple):
    """One cleaned block, stored for the later passes so that no runner has to hold it."""

    log: str
    name: str


class LogSummary(NamedTuple):
    """What is known once the whole log has been cleaned."""

    splitter: Splitter
    days: dict[str, DayRange]
    """By log. A part's rows outside its days are rejected."""
    counts: Counter[str]
    """With the rows outside its days still among the kept."""
    activity: ActivitySpec | None = None
    """Once the log has been surveyed."""


class JobResult(BaseModel):
    """What the pipeline tells its launcher."""

    counts: dict[str, int]
    splits: dict[str, SplitFiles]
