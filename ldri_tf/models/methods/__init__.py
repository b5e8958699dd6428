"""The methods, by the names that a config gives them."""

from ldri_tf.config import Config
from ldri_tf.features.schema import DAY_NUMBER, INTERVAL, LABEL, Field, Schema
from ldri_tf.legacy_keras import keras, tf
from ldri_tf.models.methods.base import Method
from ldri_tf.models.methods.dcr_moe import DcrMoe
from ldri_tf.models.methods.ldri import Ldri
from ldri_tf.models.methods.plain import Plain
from ldri_tf.models.methods.residual import Residual
from ldri_tf.models.methods.tafr import Tafr
from ldri_tf.models.methods.tccm import Tccm

METHODS = {"ldri-residual": Residual, "ldri": Ldri, "plain": Plain, "tafr": Tafr, "dcr-moe": DcrMoe, "tccm": Tccm}


def create_method(schema: Schema, config: Config) -> Method:
    """A method with all its weights, drawn from the config's seed."""
    keras.utils.set_random_seed(config.training.seed)
    # Under XLA, Keras's default random ops ignore the seed.
    keras.backend.experimental.enable_tf_random_generator()
    method = METHODS[config.model.method](schema, config)
    method({name: tf.zeros([n or 1 for n in spec.shape], spec.dtype) for name, spec in batch_spec(schema).items()})
    return method


def field_spec(field: Field) -> tf.TensorSpec:
    shapes = {"multi_valued": [None, None], "vectors": [None, field.size]}
    return tf.TensorSpec(shapes.get(field.kind, [None]), tf.float32 if field.kind == "vectors" else tf.int32)


def batch_spec(schema: Schema) -> dict[str, tf.TensorSpec]:
    """The batches that a method takes."""
    extras = {name: tf.TensorSpec([None], tf.int32) for name in (LABEL, INTERVAL, DAY_NUMBER)}
    return {field.name: field_spec(field) for field in schema.fields} | extras
