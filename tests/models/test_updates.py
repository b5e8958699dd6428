"""The embedding optimiser and the EMA, against values worked by hand."""

from types import SimpleNamespace

import numpy as np
import pytest

from ldri_tf.config.model import Training
from ldri_tf.features.schema import Field
from ldri_tf.legacy_keras import tf
from ldri_tf.models.embeddings import FieldEmbeddings
from ldri_tf.models.methods import create_method
from ldri_tf.training.averaging import Average
from ldri_tf.training.optimizer import TableOptimizer
from tests import support


def test_row_wise_adagrad():
    settings = Training(embedding_learning_rate=0.1, token_dropout=0)
    layer = FieldEmbeddings([Field(name="topic", column="topic", side="item", kind="categorical", size=3)], 2, settings)
    layer.table.assign(np.ones((4, 2)))  # Padding, the unknown value, and two topics.
    store = SimpleNamespace(schema=SimpleNamespace(train_rows=100), counts=lambda _: np.array([0, 80, 20]))
    optimizer = TableOptimizer(layer, store, settings, batch_size=5)

    # A batch reads the topics 4 times and once, so their accumulators start at 0.05 * 4^2 and 0.05.
    first = tf.constant([2, 3, 2]), tf.constant([[3.0, 1], [1, -1], [0, 2]])
    optimizer.apply([first, (tf.constant([2]), tf.constant([[-1.0, 1]]))])
    expected = np.ones((4, 2))
    expected[2] -= 0.1 * np.array([3 + 0 - 1, 1 + 2 + 1]) / np.sqrt(0.8 + 5 + 2 + 1)
    expected[3] -= 0.1 * np.array([1, -1]) / np.sqrt(0.05 + 1)
    np.testing.assert_allclose(layer.table.numpy(), expected, rtol=1e-6)

    optimizer.apply([(tf.constant([3]), tf.constant([[2.0, 0]]))])
    expected[3] -= 0.1 * np.array([2, 0]) / np.sqrt(1.05 + 2)
    np.testing.assert_allclose(layer.table.numpy(), expected, rtol=1e-6)


def test_the_ema_forgets_the_initial_weights_and_swaps_back():
    weight = tf.Variable([100.0, -100.0])
    average = Average([weight], 0.5)
    for snapshot in [7.0, 0], [0.0, 7], [7.0, 14]:
        weight.assign(snapshot)
        average.add()
    average.swap()
    np.testing.assert_allclose(weight.numpy(), [5, 10], rtol=1e-6)  # The snapshots weigh 1/7, 2/7 and 4/7.
    average.swap()
    assert weight.numpy().tolist() == [7, 14]


def test_the_prior_on_an_items_features_grows_with_its_positives(news_run):
    schema = support.trained(news_run).features.schema.model_copy()
    schema.train_positives = 40 * schema["item_id"].size
    schema.train_rows = 2 * schema.train_positives
    method = create_method(schema, news_run.config)
    matching, curves = method.matching.embeddings, method.perceptron.embeddings

    def first_two(layer, field):  # The unknown value, and the commonest.
        return layer.precisions()[layer.starts[field] :][:2].tolist()

    assert first_two(matching, "desk") == pytest.approx([200, 200 * (1 + 0.1 * 40)])
    assert first_two(matching, "item_id") == first_two(matching, "user_id") == [200, 200]
    assert first_two(curves, "desk") == [300, 300]
