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
        coded = [field for field in schema.fields if form_of(field) is not Form.FLOATS]
        self.rates = tuple((field.name, dropout_rate(field, settings)) for field in coded)
        self.noise = Noise()

    def __call__(self, batch: Features) -> Features:
        hidden = dict(batch)
        for name, rate in self.rates:
            codes = batch[name]
            hidden[name] = tf.where(self.noise(codes) < rate, tf.minimum(codes, 0), codes)  # Padding stays.
        return hidden
