"""ALPR's generator and discriminator."""

from typing import Any

from ldri_tf.audio.settings import Sizes
from ldri_tf.legacy_keras import keras

NOISE, MOMENTUM = 100, 0.9
layers = keras.layers


def _initialized() -> dict[str, Any]:
    return {"kernel_initializer": keras.initializers.RandomNormal(0, 0.02)}


def _normalization() -> keras.layers.Layer:
    return layers.BatchNormalization(momentum=MOMENTUM, epsilon=1e-5)


def generator(sizes: Sizes, inputs: int = NOISE, first_map: int = 8) -> keras.Sequential:
    """From [B, inputs] to spectrograms [B, mels, frames, 1]. Its first map has `first_map` times `width` channels."""
    shape = sizes.mels // 16, sizes.frames // 16, first_map * sizes.width
    steps = [
        keras.Input([inputs]),
        layers.Dense(shape[0] * shape[1] * shape[2], **_initialized()),
        layers.Reshape(shape),
    ]
    for channels in 4 * sizes.width, 2 * sizes.width, sizes.width, 1:
        steps += [_normalization(), layers.ReLU(), layers.Conv2DTranspose(channels, 5, 2, "same", **_initialized())]
    return keras.Sequential([*steps, layers.Activation("tanh")])


def encoder(sizes: Sizes) -> keras.Sequential:
    """The discriminator up to its feature D(x): from spectrograms of any length to [B, 64 * width]."""
    steps = [keras.Input([sizes.mels, None, 1])]
    for factor in 1, 2, 4, 8:
        steps += [layers.Conv2D(factor * sizes.width, 5, 2, "same", **_initialized())]
        steps += [_normalization(), layers.LeakyReLU(0.2)] if factor > 1 else [layers.LeakyReLU(0.2)]
    steps += [layers.GlobalAveragePooling2D(), layers.Dense(64 * sizes.width, **_initialized())]
    return keras.Sequential([*steps, _normalization(), layers.LeakyReLU(0.2)])


def head(inputs: int, outputs: int) -> keras.Sequential:
    return keras.Sequential([keras.Input([inputs]), layers.Dense(outputs, **_initialized())])
