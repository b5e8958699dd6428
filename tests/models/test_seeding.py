"""No call changes the caller's random state."""

import random

import numpy as np
import pytest

import ldri_tf
from ldri_tf.legacy_keras import keras, tf
from ldri_tf.models.methods import create_method
from ldri_tf.models.noise import Noise
from ldri_tf.models.seeding import seeded
from ldri_tf.models.storage import load_method
from tests import support


def draws_around(call):
    """The caller's next random numbers, with `call` in the middle of their stream."""

    def draw():
        weight = keras.initializers.RandomNormal()([])
        return random.random(), np.random.random(), float(tf.random.uniform([])), float(weight)

    keras.backend.experimental.disable_tf_random_generator()
    keras.utils.set_random_seed(123)
    draw()
    call()
    return draw(), keras.backend.experimental.is_tf_random_generator_enabled()


@pytest.fixture(autouse=True)
def _unseeded_afterwards():
    yield
    tf.random.set_seed(None)


def test_loading_a_model(news_run):
    assert draws_around(lambda: load_method(support.trained(news_run))) == draws_around(lambda: None)


def test_training_a_retriever():
    assert draws_around(lambda: ldri_tf.Retriever([1, 2], [1, 2], epochs=1).scores([1])) == draws_around(lambda: None)


def test_training_and_embedding_audio(tmp_path):
    soundfile = pytest.importorskip("soundfile", reason="needs the audio extra")
    from ldri_tf.audio import embedding, snippets, training

    soundfile.write(tmp_path / "a.wav", np.sin(np.arange(8000)), 8000)
    sizes = {"width": 1, "batch_size": 2, "mels": 16, "frames": 16}
    snippets.prepare([str(tmp_path / "a.wav")], folder := str(tmp_path / "run"), size="small", overrides=sizes)
    assert draws_around(lambda: training.train(folder, steps=1)) == draws_around(lambda: None)
    assert draws_around(lambda: embedding.embed(folder)) == draws_around(lambda: None)


class Dropped(keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.dropout = keras.layers.Dropout(0.5)

    def call(self, embeddings, training=False):
        return tf.reduce_sum(self.dropout(embeddings, training=training), axis=[1, 2]), embeddings[:, 0]


def test_the_configs_seed_decides_the_weights_and_a_custom_backbones_dropout(news_run):
    def draws(seed, callers_seed):
        keras.utils.set_random_seed(callers_seed)
        config = news_run.config.model_copy(deep=True)
        config.model.backbone, config.training.seed = f"{__name__}:Dropped", seed
        matching = create_method(support.trained(news_run).features.schema, config).matching
        dropped = tf.function(matching.backbone, jit_compile=True)(tf.ones([8, 3, 16]), training=True)[0]
        return matching.embeddings.table.numpy().tolist(), dropped.numpy().tolist()

    first = draws(seed=1, callers_seed=5)
    assert first == draws(seed=1, callers_seed=6)
    assert all(one != other for one, other in zip(first, draws(seed=2, callers_seed=5), strict=True))


def test_dropout_does_not_depend_on_what_else_draws_random_numbers():
    def first_noise(seed, other_draws):
        with seeded(seed):
            random.randbytes(other_draws)
            return Noise()(tf.zeros(4)).numpy().tolist()

    assert first_noise(0, 0) == first_noise(0, 9) != first_noise(1, 0)
