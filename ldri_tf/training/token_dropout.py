"""Replace some training values by the out-of-vocabulary one, so that its embeddings learn."""

import numpy as np

from ldri_tf.config.model import Training
from ldri_tf.features.kinds import Form, form_of
from ldri_tf.features.schema import ITEM, Field, Schema
from ldri_tf.legacy_keras import tf
from ldri_tf.models.batches import Features
from ldri_tf.models.noise import Noise

_MOST_NEW_ITEMS = 0.98


def dropout_rate(field: Field, schema: Schema, settings: Training) -> float:
    """With activity, an item's id is hidden as often as items will be newer than the model.

    Its embedding knows how the item did in the end. The model would lean on that, and not on the counts, which are
    all that a new item has. Such an item is taken to be one younger than a quarter of the training days.
    """
    if field.name != ITEM:
        return settings.token_dropout
    if not schema.active:
        return settings.id_dropout
    intervals = schema.intervals
    span = intervals.age_axis(schema.last_time) - intervals.age_axis(schema.first_time)
    young_rows = np.interp(span / 4, intervals.scaled_edges, np.cumsum(schema.interval_rows)[:-1])
    return max(settings.id_dropout, min(float(young_rows) / schema.train_rows, _MOST_NEW_ITEMS))


class TokenDropout(tf.Module):
    """It changes the batch, so that a value is hidden from every table at once, as an unknown one is."""

    def __init__(self, schema: Schema, settings: Training) -> None:
        super().__init__()
        self.single, self.lists = (
            tuple(
                (field.name, dropout_rate(field, schema, settings)) for field in schema.fields if form_of(field) is form
            )
            for form in (Form.CODE, Form.CODES)
        )
        self.noise = Noise()

    def __call__(self, batch: Features) -> Features:
        names, rates = zip(*self.single, strict=True)
        columns = self._hide(tf.stack([batch[name] for name in names], axis=1), rates)
        hidden = dict(zip(names, tf.unstack(columns, axis=1), strict=True))
        return {**batch, **hidden, **{name: self._hide(batch[name], rate) for name, rate in self.lists}}

    def _hide(self, codes: tf.Tensor, rates: object) -> tf.Tensor:
        return tf.where(self.noise(codes) < rates, tf.minimum(codes, 0), codes)  # Padding stays.
