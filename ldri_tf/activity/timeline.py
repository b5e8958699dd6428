"""The activity state at every moment of a log, as arrays that one search reads at any time."""

from collections.abc import Iterator

import numpy as np

from ldri_tf.activity.building import blank_timeline
from ldri_tf.activity.keys import slot_columns
from ldri_tf.activity.merging import merged
from ldri_tf.activity.tallies import Entries, Tally, table_name
from ldri_tf.features.activity import ActivitySpec
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.intervals import Intervals
from ldri_tf.io import files
from ldri_tf.io.stored import Arrays, load_arrays, save_arrays


class Timeline:
    """A features folder's tables, one in each file, with what a refresh has added to them."""

    def __init__(self, store: FeatureStore) -> None:
        self.store, self._trained, self._added = store, f"{store.folder}/timeline", f"{store.folder}/timeline-added"

    def save(self, table: Arrays) -> None:
        save_arrays(f"{self._trained}/{table_name(table)}.npz", table)

    def save_added(self, table: Arrays) -> None:
        save_arrays(f"{self._added}/{table_name(table)}.npz", table)

    @property
    def names(self) -> list[str]:
        return [name.removesuffix(".npz") for name in files.children(self._trained)]

    def load(self, name: str) -> Arrays:
        table, spec = load_arrays(f"{self._trained}/{name}.npz"), self.store.schema.activity
        if spec and files.is_file(added := f"{self._added}/{name}.npz"):
            return merged(table, load_arrays(added), spec)
        return table

    def tables(self) -> Iterator[Arrays]:
        return map(self.load, self.names)

    def tally(self, name: str) -> Tally:
        arrays = self.load(name)
        return Tally(Entries.of(arrays, name), arrays[f"{name}/sums"])


def adapted(timeline: Timeline, wanted: ActivitySpec, intervals: Intervals) -> Iterator[Arrays]:
    """A timeline's tables as a model with other topics reads them. What the timeline lacks is blank."""
    built = timeline.store.schema.activity
    is_alike = built is not None and built.enabled and built.half_lives == wanted.half_lives
    for blank in blank_timeline(wanted, intervals):
        name = source = table_name(blank)
        if built and name.startswith("topic-"):
            field = wanted.topics[int(name.removeprefix("topic-"))]
            source = f"topic-{built.topics.index(field)}" if field in built.topics else ""
        if not (built and is_alike and source):
            yield blank
            continue
        table = {key.replace(source, name): values for key, values in timeline.load(source).items()}
        if (topics := table.get(f"{name}/topics")) is not None:
            table[f"{name}/topics"] = np.pad(topics, [(0, 0), (0, 1)])[:, slot_columns(built, wanted)]
        yield table
