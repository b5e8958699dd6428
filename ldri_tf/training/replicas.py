"""Data-parallel training: replicas take gradients of their own batches, and all are applied in one fixed order.

Every replica on a machine reads the same variables, so memory does not grow with their number.
"""

import functools
from typing import Any

from ldri_tf.config import Config
from ldri_tf.config.model import BACKBONES
from ldri_tf.legacy_keras import tf
from ldri_tf.models.activity.state import ActivityState
from ldri_tf.models.noise import drawing_for_batch
from ldri_tf.threads import CORES
from ldri_tf.training.cluster import Cluster
from ldri_tf.training.inputs import Stacked
from ldri_tf.training.optimizer import Gradients, Trainer

_MOST_BY_DEFAULT, _LEAST_ROWS_EACH = 16, 250_000


def replicas_for(config: Config, rows: int) -> int:
    """On each machine. A small log needs its few steps, and a backbone of the user's own may keep state."""
    if config.training.replicas:
        return config.training.replicas
    if config.model.backbone not in BACKBONES or tf.config.list_physical_devices("GPU"):
        return 1
    return max(1, min(CORES, _MOST_BY_DEFAULT, rows // _LEAST_ROWS_EACH))


class Replicas:
    """`Trainer.run` for several replicas. Each gradient, and each table's update, is a call that has its own thread."""

    def __init__(self, trainer: Trainer, state: ActivityState | None, cluster: Cluster) -> None:
        self.trainer, self.state, self.cluster = trainer, state, cluster
        self.count = trainer.replicas // cluster.size
        function = functools.partial(tf.function, jit_compile=True, autograph=False)
        self._gradients, self._updates = function(self._gradients_of), list(map(function, trainer.updates()))

    def run(self, stacked: Stacked, count: tf.Tensor) -> tf.Tensor:
        def body(n: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            first = self.trainer.adam.iterations * self.trainer.replicas + self.cluster.index * self.count
            own = [self._gradients(stacked, n + replica, first + replica) for replica in range(self.count)]
            every: list[Gradients] = [one for worker in self.cluster.gather(own) for one in worker]
            for update in self._updates:
                update(every)
            return n + self.count, total + tf.add_n([one.loss for one in every]) / self.cluster.size

        return tf.while_loop(lambda n, _: n < count, body, (0, 0.0), parallel_iterations=1)[1]

    def _gradients_of(self, stacked: Stacked, n: tf.Tensor, batch_number: tf.Tensor) -> Any:
        with drawing_for_batch(batch_number):
            return self.trainer.gradients(stacked, n, self.state)
