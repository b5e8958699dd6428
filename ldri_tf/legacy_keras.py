"""TensorFlow with Keras 2, which TensorFlow Recommenders needs. Import all three from here."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from ldri_tf.errors import InputError

os.environ["TF_USE_LEGACY_KERAS"] = "1"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import tensorflow as tf

if not tf.keras.layers.Layer.__module__.startswith("tf_keras"):
    raise InputError(
        "tf.keras is already Keras 3 in this process, and TensorFlow Recommenders needs Keras 2. "
        "Restart Python and set the environment variable TF_USE_LEGACY_KERAS=1 before using tf.keras."
    )

import tensorflow_recommenders as tfrs
import tf_keras as keras
from tensorflow.core.protobuf import saved_model_pb2

no_autograph = tf.autograph.experimental.do_not_convert
"""Marks a function for tf.data, which would otherwise spend start-up time rewriting its Python."""


def prefetched(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Read ahead without tf.data's tuner, whose thread can sleep on for seconds after a pass and is waited for."""
    options = tf.data.Options()
    options.autotune.enabled = options.experimental_optimization.apply_default_optimizations = False
    return dataset.prefetch(2).with_options(options)


@contextmanager
def naming_full_disk(folder: str) -> Iterator[None]:
    """TensorFlow reports a full disk under its own types of error, with the system's words in the message."""
    try:
        yield
    except tf.errors.OpError as error:
        for code in errno.ENOSPC, errno.EDQUOT, errno.EFBIG:
            if os.strerror(code) in error.message:
                raise OSError(code, os.strerror(code), folder) from None
        raise


__all__ = ["keras", "naming_full_disk", "no_autograph", "prefetched", "saved_model_pb2", "tf", "tfrs"]
