"""The methods."""

from collections.abc import Callable

from ldri_tf.config import Config, model
from ldri_tf.features.kinds import Form, form_of
from ldri_tf.features.schema import ACTIVITY, Schema
from ldri_tf.legacy_keras import tf
from ldri_tf.models.batches import batch_spec
from ldri_tf.models.methods.age_feature import AgeAsFeature
from ldri_tf.models.methods.base import Method
from ldri_tf.models.methods.base_score import BaseScore
from ldri_tf.models.methods.dcr_moe import DcrMoe
from ldri_tf.models.methods.ldri import Ldri
from ldri_tf.models.methods.plain import Plain
from ldri_tf.models.methods.residual import Residual
from ldri_tf.models.methods.tafr import Tafr
from ldri_tf.models.methods.tccm import Tccm
from ldri_tf.models.seeding import seeded

_BY_SETTINGS: dict[type[model.MethodSettings], Callable[[Schema, Config], Method]] = {
    model.BackboneSettings: Plain,
    model.AgeFeatureSettings: AgeAsFeature,
    model.FusionSettings: Tafr,
    model.DcrMoeSettings: DcrMoe,
    model.LdriSettings: Ldri,
    model.ResidualSettings: Residual,
    model.TccmSettings: Tccm,
}


def create_method(schema: Schema, config: Config) -> Method:
    """The config's method with all its weights, drawn from the config's seed."""
    blank = {name: tf.zeros([n or 1 for n in spec.shape], spec.dtype) for name, spec in batch_spec(schema).items()}
    blank |= {
        field.name: tf.RaggedTensor.from_tensor(tf.zeros([1, field.usual_length], tf.int32))
        for field in schema.fields
        if form_of(field) is Form.CODES
    }
    with seeded(config.training.seed):
        create = BaseScore if config.model.base_score else _BY_SETTINGS[model.METHODS[config.model.method]]
        method = create(schema, config)
        if method.activity:
            blank[ACTIVITY] = tf.zeros([1, sum(method.activity.widths)])
        method(blank)
    return method
