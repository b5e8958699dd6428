"""The machines that train together, as `TF_CONFIG` names them. They talk through TensorFlow's collective ops."""

import functools
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

from ldri_tf.errors import InputError, LdriError, quote

_GROUP = 1_000


@dataclass
class Cluster:
    """`index` is this process's place among the `size`, and the chief's is 0. A cluster of one does nothing."""

    size: int = 1
    index: int = 0
    _instances: dict[int, int] = field(default_factory=dict)

    @classmethod
    def from_environment(cls) -> Self:
        try:
            settings = json.loads(os.environ.get("TF_CONFIG") or "{}")
            jobs = settings.get("cluster", {})
            tasks = [(job, n) for job in ("chief", "worker") for n in range(len(jobs.get(job, [])))]
            if len(tasks) < 2:
                return cls()
            return cls(len(tasks), tasks.index((settings["task"]["type"], settings["task"]["index"])))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"TF_CONFIG cannot be used ({quote(error)}). It needs a `cluster` of `chief` and `worker` addresses, "
                "and this process's `task` among them; docs/training.md has an example."
            ) from None

    @property
    def is_chief(self) -> bool:
        return self.index == 0

    @contextmanager
    def joined(self) -> Iterator[None]:
        """Wait for every machine before the block and after it, and name a lost one as the cause of what fails."""
        if self.size == 1:
            yield
            return
        from ldri_tf.legacy_keras import tf

        try:
            _connect()
            yield
            self.from_chief(0)
        except tf.errors.OpError as error:
            if not isinstance(error, _lost_errors()):
                raise
            raise LdriError(
                f"A machine of TF_CONFIG was lost or has failed ({quote(error, 200)}). "
                "Start the same command on all of them again: training goes on after its last whole epoch."
            ) from None

    def from_chief(self, number: int) -> int:
        """The number that the chief gives."""
        if self.size == 1:
            return number
        from ldri_tf.legacy_keras import tf

        return int(self.gather(tf.constant(int(number)))[0])

    def gather(self, tensors: Any) -> list[Any]:
        """Every machine's nest of int32 and float32 tensors, in order. One message carries the whole nest."""
        if self.size == 1:
            return [tensors]
        from ldri_tf.legacy_keras import tf

        flat = tf.nest.flatten(tensors)
        packed = tf.concat([tf.reshape(tf.bitcast(x, tf.float32), [1, -1]) for x in flat], axis=1)
        sizes = [x.shape.num_elements() for x in flat]
        key = self._instances.setdefault(sum(sizes), len(self._instances) + 1)
        every = tf.raw_ops.CollectiveGatherV2(
            input=packed, group_size=self.size, group_key=_GROUP, instance_key=key, ordering_token=[]
        )

        def unpacked(row: Any) -> Any:
            parts = zip(tf.split(row, sizes), flat, strict=True)
            return tf.nest.pack_sequence_as(
                tensors, [tf.reshape(tf.bitcast(part, x.dtype), x.shape) for part, x in parts]
            )

        return [unpacked(every[worker]) for worker in range(self.size)]


ALONE = Cluster()


@functools.cache
def _connect() -> Any:
    """The strategy starts this process's server and watches its peers, for as long as it is kept."""
    from ldri_tf.legacy_keras import tf

    try:
        return tf.distribute.MultiWorkerMirroredStrategy()
    except RuntimeError:
        raise InputError(
            "With TF_CONFIG, training must come before any other use of TensorFlow in a process."
        ) from None


def _lost_errors() -> tuple[type[Exception], ...]:
    from ldri_tf.legacy_keras import tf

    errors = tf.errors
    return errors.UnavailableError, errors.AbortedError, errors.CancelledError, errors.DeadlineExceededError
