"""Start from an earlier run's weights, across changed vocabularies."""

import numpy as np

from ldri_tf.artifacts.run_folder import Prepared, Trained
from ldri_tf.config.model import Training
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.kinds import kind_of
from ldri_tf.features.schema import Field
from ldri_tf.legacy_keras import tf
from ldri_tf.models.embeddings import FieldEmbeddings
from ldri_tf.models.storage import load_method, restore_checkpoint
from ldri_tf.training.optimizer import Trainer


def lacks_only_new_rows(earlier: Trained, prepared: Prepared) -> bool:
    """Whether there are later training rows than the earlier model's, and no more of the others than it had."""
    learned, old_rows = earlier.splits["train"], prepared.splits["train"].rows - prepared.new.rows
    return prepared.new.rows > 0 and prepared.learned_until == learned.last_time and 0 < old_rows <= learned.rows


def fine_tuning(settings: Training, validates: bool) -> Training:
    """The settings for passes over new rows alone.

    The earlier model was stopped before it overfitted the other rows, and would go on to do so. Without them
    nothing holds a weight back, so steps are shorter.
    """
    rates = {name: getattr(settings, name) / 4 for name in ("learning_rate", "embedding_learning_rate")}
    return settings.model_copy(update=rates | {"epochs": settings.epochs or (None if validates else 2)})


def warm_start(trainer: Trainer, store: FeatureStore, earlier: Trained) -> None:
    """Copy the dense weights, and each token's row with its step size.

    A new token gets its own copy of the field's unknown row, which is how it was scored until now.
    """
    method, old = trainer.method, load_method(earlier)
    layers = [[layer for layer in m.submodules if isinstance(layer, FieldEmbeddings)] for m in (method, old)]
    rows = {field.name: _old_codes(field, store, earlier.features) for layer in layers[0] for field in layer.fields}
    old_squares = [tf.Variable(tf.zeros(layer.table.shape[0])) for layer in layers[1]]
    restore_checkpoint(tf.train.Checkpoint(squares=old_squares), earlier.weights_folder)
    for layer, old_layer, table, squares in zip(*layers, trainer.tables, old_squares, strict=True):
        source = np.concatenate([[0], *(old_layer.starts[name] + rows[name].clip(0) for name in layer.starts)])
        known = np.concatenate([[True], *(rows[name] >= 0 for name in layer.starts)])
        layer.table.assign(tf.gather(old_layer.table, source))
        table.squares.assign(tf.where(known, tf.maximum(tf.gather(squares, source), table.squares), table.squares))
    for weight, old_weight in zip(method.trainable_variables, old.trainable_variables, strict=True):
        if any(weight is dense for dense in trainer.dense):
            weight.assign(old_weight)
    method.inherit(old)


def _old_codes(field: Field, store: FeatureStore, earlier: FeatureStore) -> np.ndarray:
    """For each of a field's codes, its code in the earlier run, or -1."""
    if not kind_of(field).has_vocabulary:
        return np.arange(field.size)
    codes = FeatureStore(earlier.folder).codes(field, store.tokens(field))
    return np.append(0, np.where(codes == 0, -1, codes))
