"""A training's history as TensorBoard's scalars."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ldri_tf.io import files
from ldri_tf.legacy_keras import tf


@contextmanager
def summary_writer(folder: str) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Yields a function that writes one epoch's record. `tf.summary.scalar` would need TensorBoard installed."""
    scalar = tf.compat.v1.SummaryMetadata(plugin_data={"plugin_name": "scalars"})

    def write(record: dict[str, Any]) -> None:
        with writer.as_default():
            for name, value in record.items():
                if name != "epoch" and value is not None:
                    tf.summary.write(name, float(value), record["epoch"], scalar)
        writer.flush()

    with files.local_target(folder) as local:
        writer = tf.summary.create_file_writer(local)
        try:
            yield write
        finally:
            writer.close()
