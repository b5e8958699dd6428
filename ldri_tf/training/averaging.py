"""A running average of the weights, which is the model that is validated and kept."""

from collections.abc import Sequence

from ldri_tf.legacy_keras import tf

SNAPSHOTS_PER_EPOCH = 8


class Average(tf.Module):
    """A moving average of snapshots. It takes out the noise that the last few batches leave in the weights."""

    def __init__(self, weights: Sequence[tf.Variable], keep: float) -> None:
        super().__init__()
        self.weights, self.keep = list(weights), keep
        self.means = [tf.Variable(weight, trainable=False) for weight in weights]
        self.total = tf.Variable(0.0, trainable=False)

    def add(self) -> None:
        share = 1 / self.total.assign(self.keep * self.total + 1)
        for mean, weight in zip(self.means, self.weights, strict=True):
            mean.assign_add(share * (weight - mean))

    def swap(self) -> None:
        """Exchange the weights with their averages."""
        for mean, weight in zip(self.means, self.weights, strict=True):
            held = tf.identity(weight)
            weight.assign(mean)
            mean.assign(held)
