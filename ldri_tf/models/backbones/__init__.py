"""Matching models: field embeddings [B, F, d] in; a logit [B] and a representation [B, r] out.

The first-order term that all of them share is added by `models.matching`.
"""

import pkgutil

from ldri_tf.config.model import Model
from ldri_tf.errors import InputError, quote
from ldri_tf.legacy_keras import keras
from ldri_tf.models.backbones.afm import AFM
from ldri_tf.models.backbones.dcn import DCN
from ldri_tf.models.backbones.deepfm import DeepFM
from ldri_tf.models.backbones.nfm import NFM


def create_backbone(settings: Model) -> keras.layers.Layer:
    if settings.backbone == "afm":
        return AFM()
    if ":" not in settings.backbone:
        return {"deepfm": DeepFM, "nfm": NFM, "dcn": DCN}[settings.backbone](list(settings.hidden))
    try:
        layer = pkgutil.resolve_name(settings.backbone)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"`model.backbone`: {quote(settings.backbone)} cannot be imported: {error}.") from None
    if not (isinstance(layer, type) and issubclass(layer, keras.layers.Layer)):
        raise InputError(f"`model.backbone`: {quote(settings.backbone)} is not a class of tf_keras layer.")
    return layer()
