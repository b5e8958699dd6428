"""An exponential moving average (EMA) of the weights, which is the model that is validated and kept."""

from collections.abc import Sequence

from ldri_tf.legacy_keras import tf

SNAPSHOTS_PER_EPOCH = 8


class Average(tf.Module):
    """A bias-corrected EMA of snapshots, which takes out the noise that the last few batches leave in the weights.

    After snapshots w_1, ..., w_n, a mean is sum_i decay^(n - i) w_i / sum_i decay^(n - i).
    """

    def __init__(self, weights: Sequence[tf.Variable], decay: float) -> None:
        super().__init__()
        self.weights, self.decay = list(weights), decay
        self.means = [tf.Variable(weight, trainable=False) for weight in weights]
        self.total = tf.Variable(0.0, trainable=False)

    def add(self) -> None:
        """Take a snapshot of the weights."""
        step = 1 / self.total.assign(self.decay * self.total + 1)
        for mean, weight in zip(self.means, self.weights, strict=True):
            mean.assign_add(step * (weight - mean))

    def swap(self) -> None:
        """Exchange the weights with their averages."""
        for mean, weight in zip(self.means, self.weights, strict=True):
            held = tf.identity(weight)
            weight.assign(mean)
            mean.assign(held)
