"""Data-parallel training: replicas take gradients of their own batches, and all are applied in one fixed order.

Every replica on a machine reads the same variables, so memory does not grow with their number.
"""

from contextlib import nullcontext

from ldri_tf.config import Config
from ldri_tf.config.model import BACKBONES
from ldri_tf.legacy_keras import tf
from ldri_tf.models.activity.state import ActivityState
from ldri_tf.models.noise import drawing_for_batch
from ldri_tf.threads import CORES
from ldri_tf.training.cluster import Cluster
from ldri_tf.training.inputs import Stacked
from ldri_tf.training.optimizer import Gradients, Trainer

_MOST_BY_DEFAULT, _LEAST_ROWS_EACH = 8, 250_000


def replicas_for(config: Config, rows: int) -> int:
    """On each machine. A small log needs its few steps, and a backbone of the user's own may keep state."""
    if config.training.replicas:
        return config.training.replicas
    if config.model.backbone not in BACKBONES or tf.config.list_physical_devices("GPU"):
        return 1
    return max(1, min(CORES, _MOST_BY_DEFAULT, rows // _LEAST_ROWS_EACH))


class Steps:
    """Many steps in one call. XLA runs the replicas' ops side by side, as none depends on another's.

    Args:
        compiles: Whether one replica is worth compiling. Several always are.
    """

    def __init__(self, trainer: Trainer, state: ActivityState | None, cluster: Cluster, compiles: bool) -> None:
        self.trainer, self.state, self.cluster = trainer, state, cluster
        self.replicas, compiles = trainer.replicas // cluster.size, compiles or trainer.replicas > 1
        self._gradients, self._apply = self._own_gradients, trainer.apply
        if cluster.size > 1:  # XLA has no collective ops on a CPU, so it gets the parts around them.
            self._gradients = tf.function(self._gradients, jit_compile=True, autograph=False)
            self._apply = tf.function(self._apply, jit_compile=True, autograph=False)
        self._run = tf.function(self._steps, jit_compile=compiles and cluster.size == 1, autograph=False)
        # The default executor runs ops in whatever order its threads reach them, which would change the model.
        self._executor = "" if compiles else "SINGLE_THREADED_EXECUTOR"

    def __call__(self, stacked: Stacked, count: tf.Tensor) -> float:
        """Train on the first `count` of the stacked batches, or up to a whole step. Returns the sum of their losses."""
        with tf.experimental.function_executor_type(self._executor):
            return float(self._run(stacked, count))

    def _steps(self, stacked: Stacked, count: tf.Tensor) -> tf.Tensor:
        def body(n: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            step = [batch for machine in self.cluster.gather(self._gradients(stacked, n)) for batch in machine]
            self._apply(step)
            return n + self.replicas, total + tf.add_n([batch.loss for batch in step]) / self.cluster.size

        return tf.while_loop(lambda n, _: n < count, body, (0, 0.0), parallel_iterations=1)[1]

    def _own_gradients(self, stacked: Stacked, n: tf.Tensor) -> list[Gradients]:
        trainer, gradients = self.trainer, []
        first = trainer.adam.iterations * trainer.replicas + self.cluster.index * self.replicas
        for replica in range(self.replicas):
            with drawing_for_batch(first + replica) if trainer.replicas > 1 else nullcontext():
                gradients.append(trainer.gradients(stacked, n + replica, self.state))
        return gradients
