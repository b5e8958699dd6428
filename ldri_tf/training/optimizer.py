"""Training steps: Adam for the dense layers, and a sparse update for the embedding tables."""

from typing import NamedTuple

import numpy as np

from ldri_tf.config.model import Training
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.schema import ACTIVITY
from ldri_tf.legacy_keras import keras, tf
from ldri_tf.models.activity.features import activity_features
from ldri_tf.models.activity.state import ActivityState
from ldri_tf.models.embeddings import EmbeddingLookup, FieldEmbeddings, recording_lookups
from ldri_tf.models.methods.base import Method
from ldri_tf.training.inputs import Stacked
from ldri_tf.training.token_dropout import TokenDropout, dropout_rate

_FIRST_ACCUMULATOR = 0.05


class TableOptimizer(tf.Module):
    """Row-wise Adagrad with a Gaussian prior. A step costs the same for any size of table.

    Weight decay on every row at every step would cost the table's size. Each time a row is read, it
    bears 1 / (its reads in an epoch) of its penalty instead, which is the same over an epoch.
    """

    def __init__(self, layer: FieldEmbeddings, store: FeatureStore, settings: Training, batch_size: int) -> None:
        super().__init__()
        self.table, self.rate = layer.table, settings.embedding_learning_rate
        reads = _reads_per_epoch(layer, store, settings)
        self.decay = tf.Variable(layer.precisions() / reads, trainable=False)
        # A row that n rows of a batch read takes n steps at once, so it starts with steps n times smaller.
        per_batch = np.maximum(reads * np.float32(batch_size / store.schema.train_rows), 1)
        self.squares = tf.Variable(_FIRST_ACCUMULATOR * per_batch**2, trainable=False)

    def penalty_gradient(self, lookup: EmbeddingLookup) -> tf.Tensor:
        decay = tf.gather(self.decay, lookup.rows)
        return (decay if lookup.counts is None else decay * lookup.counts)[..., None] * lookup.values

    def apply(self, reads: list[tuple[tf.Tensor, tf.Tensor]]) -> None:
        """All sums are written before any is read. Otherwise XLA copies the whole array between writes."""
        for rows, gradient in reads:
            self.squares.scatter_add(tf.IndexedSlices(tf.reduce_mean(tf.square(gradient), axis=-1), rows))
        for rows, gradient in reads:
            step = -self.rate * tf.math.rsqrt(tf.gather(self.squares, rows))
            self.table.scatter_add(tf.IndexedSlices(step[..., None] * gradient, rows))


def _reads_per_epoch(layer: FieldEmbeddings, store: FeatureStore, settings: Training) -> np.ndarray:
    rows = store.schema.train_rows
    reads = [np.array([rows])]
    for field in layer.fields:
        if field.name in layer.starts:
            hidden = dropout_rate(field, store.schema, settings)
            reads.append(store.counts(field) * (1 - hidden) + (np.arange(field.size) == 0) * hidden * rows)
    return np.maximum(np.concatenate(reads), 1).astype(np.float32)


class Gradients(NamedTuple):
    """Of one batch."""

    loss: tf.Tensor
    dense: list[tf.Tensor]
    """Of the mean loss."""
    reads: list[list[tuple[tf.Tensor, tf.Tensor]]]
    """By table, each read's rows and their own gradients."""


class Trainer(tf.Module):
    """The two halves of a step on a method's `compute_loss`: gradients, and the update.

    Args:
        replicas: The batches in a step, on all machines together.
    """

    def __init__(
        self, method: Method, store: FeatureStore, settings: Training, batch_size: int, replicas: int = 1
    ) -> None:
        super().__init__()
        self.method, self.batch_size, self.replicas = method, batch_size, replicas
        self.token_dropout = TokenDropout(store.schema, settings)
        self.sparse = settings.embedding_optimizer == "adagrad"
        layers = [layer for layer in method.submodules if isinstance(layer, FieldEmbeddings)]
        self.tables = [TableOptimizer(layer, store, settings, batch_size * replicas) for layer in layers]
        self.dense = [v for v in method.trainable_variables if not any(v is layer.table for layer in layers)]
        self.adam = keras.optimizers.Adam(settings.learning_rate * replicas**0.5, jit_compile=False)
        self.adam.build(self.dense + ([] if self.sparse else [table.table for table in self.tables]))

    def gradients(self, stacked: Stacked, n: tf.Tensor, state: ActivityState | None) -> Gradients:
        """Of the nth of the stacked batches."""
        batch, found = tf.nest.map_structure(lambda column: tf.gather(column, n), stacked)
        if state:
            batch[ACTIVITY] = activity_features(state, found)
        with tf.GradientTape() as tape, recording_lookups() as lookups:
            loss = self.method.compute_loss(self.token_dropout(batch), training=True)
            total = tf.add_n([loss, *self.method.auxiliary_losses(batch)])
        wanted = list(self.dense), [lookup.values for lookup in lookups]
        dense, sparse = tape.gradient(total, wanted, unconnected_gradients="zero")
        by_table = [
            [
                (lookup.rows, gradient * self.batch_size + table.penalty_gradient(lookup))
                for lookup, gradient in zip(lookups, sparse, strict=True)
                if lookup.table is table.table
            ]
            for table in self.tables
        ]
        return Gradients(loss, [tf.convert_to_tensor(gradient) for gradient in dense], by_table)

    def apply(self, step: list[Gradients]) -> None:
        """One update from the gradients of a step's batches, in their order."""
        means = (tf.add_n(parts) / len(step) for parts in zip(*(batch.dense for batch in step), strict=True))
        updates = list(zip(means, self.dense, strict=True))
        for number, table in enumerate(self.tables):
            reads = [read for batch in step for read in batch.reads[number]]
            if self.sparse:
                table.apply(reads)
            elif reads:
                sums = [tf.math.unsorted_segment_sum(gradient, rows, table.table.shape[0]) for rows, gradient in reads]
                updates.append((tf.add_n(sums) / (self.batch_size * len(step)), table.table))
        self.adam.apply_gradients(updates)
