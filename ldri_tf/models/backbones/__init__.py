"""Matching models: field embeddings [B, F, d] in; a logit [B] and a representation [B, r] out.

The first-order term that all of them share is added by `models.matching`.
"""

import os
import pkgutil
import sys
from pathlib import Path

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
    return _import_layer(settings.backbone)()


def _import_layer(name: str) -> type[keras.layers.Layer]:
    where, remedy = f"`model.backbone`: {quote(name, 200)}", "`from ldri_tf.legacy_keras import keras`"
    try:
        layer = _run_file(*name.rsplit(":", 1)) if ".py:" in name else pkgutil.resolve_name(name)
    except (ImportError, AttributeError, KeyError, ValueError, FileNotFoundError) as error:
        raise InputError(f"{where} cannot be imported: {error}. Install it, or put it beside the config.") from None
    if isinstance(layer, type) and issubclass(layer, keras.layers.Layer):
        return layer
    if any(parent.__module__.startswith("keras.") for parent in getattr(layer, "__mro__", ())):
        raise InputError(f"{where} is a Keras 3 layer, and TensorFlow Recommenders needs Keras 2. Use {remedy}.")
    raise InputError(f"{where} is not a class of layer. Subclass keras.layers.Layer, after {remedy}.")


def _run_file(path: str, name: str) -> object:
    """A name from a Python file, which may import its neighbours."""
    sys.path.append(folder := os.path.dirname(path))
    try:
        namespace: dict[str, object] = {"__name__": Path(path).stem, "__file__": path}
        exec(compile(Path(path).read_bytes(), path, "exec"), namespace)
        return namespace[name]
    finally:
        sys.path.remove(folder)
