"""Replace some training values by the out-of-vocabulary one, so that its embeddings learn."""

from ldri_tf.config.model import Training
from ldri_tf.features.kinds import Form, form_of
from ldri_tf.features.schema import ITEM, Field, Schema
from ldri_tf.legacy_keras import tf
from ldri_tf.models.batches import Features
from ldri_tf.models.noise import Noise


def dropout_rate(field: Field, settings: Training) -> float:
    return settings.id_dropout if field.name == ITEM else settings.token_dropout


class TokenDropout(tf.Module):
    """It changes the batch, so that a value is hidden from every table at once, as an unknown one is."""

    def __init__(self, schema: Schema, settings: Training) -> None:
        super().__init__()
        self.single, self.lists = (
            tuple((field.name, dropout_rate(field, settings)) for field in schema.fields if form_of(field) is form)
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
