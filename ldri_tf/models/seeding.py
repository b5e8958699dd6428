"""A seed for our own models that leaves the caller's random state alone."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from ldri_tf.legacy_keras import keras, tf

_GENERATOR: ContextVar[random.Random] = ContextVar("generator")


def next_seed() -> int:
    """A seed for one layer. Python's own generator will not do: any thread may draw from it meanwhile."""
    return _GENERATOR.get(random.Random()).getrandbits(31)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed Python, NumPy, TensorFlow and Keras inside the block. After it, each goes on where it was."""
    # TensorFlow and Keras have public ways to set their seeds, but none to read them back.
    context, backend = sys.modules[tf.executing_eagerly.__module__].context(), keras.src.backend
    python_state, numpy_state = random.getstate(), np.random.get_state()
    tensorflow_state = context._seed, getattr(context, "_rng", None)
    keras_state = getattr(backend._SEED_GENERATOR, "generator", None), backend._USE_GENERATOR_FOR_RNG
    keras.utils.set_random_seed(seed)
    keras.backend.experimental.enable_tf_random_generator()  # Under XLA, Keras's default random ops ignore the seed.
    outer = _GENERATOR.set(random.Random(seed))
    try:
        yield
    finally:
        _GENERATOR.reset(outer)
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        context._seed, context._rng = tensorflow_state
        backend._SEED_GENERATOR.generator, backend._USE_GENERATOR_FOR_RNG = keras_state
