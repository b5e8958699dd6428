"""Layers and methods against values worked by hand."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from ldri_tf.config import Config
from ldri_tf.features.intervals import Intervals
from ldri_tf.features.schema import DAY_NUMBER, INTERVAL, LABEL, Field, Schema
from ldri_tf.legacy_keras import keras, tf
from ldri_tf.models import recency, survival
from ldri_tf.models.backbones import AFM, DCN, NFM, DeepFM
from ldri_tf.models.experts import Experts
from ldri_tf.models.methods import create_method
from ldri_tf.models.noise import Noise
from ldri_tf.models.seeding import seeded

E = tf.constant([[[1.0, 2], [3, 4], [5, 6]]])


def test_pair_sums():
    assert DeepFM([4])(E)[1][0, 0] == 67
    np.testing.assert_array_equal(NFM([4])(E)[1], [[23, 44]])
    afm = AFM()
    afm(E)
    afm.h.assign(0 * afm.h)
    afm.p.assign([[1.0], [1.0]])
    assert afm(E)[0].numpy() == pytest.approx([67 / 3])


def test_deepfm_is_its_equation():
    layer, e = DeepFM([5, 3]), np.random.default_rng(0).normal(size=(4, 3, 2)).astype(np.float32)
    logit = layer(e)[0]
    second = layer.mlp.steps[0]
    hidden = np.maximum(np.maximum(e.reshape(4, -1) @ layer.first.kernel.numpy(), 0) @ second.kernel.numpy(), 0)
    pairs = sum((e[:, f] * e[:, g]).sum(axis=1) for f, g in [(0, 1), (0, 2), (1, 2)])
    np.testing.assert_allclose(logit, pairs + hidden @ layer.head.h.numpy(), atol=1e-5)


def test_dcn_is_its_equation():
    rng = np.random.default_rng(0)
    dcn, e = DCN([5], rank=2), rng.normal(size=(4, 3, 2)).astype(np.float32)
    dcn(e)
    dcn.set_weights([rng.normal(0, 0.5, weight.shape) for weight in dcn.weights])
    x = x0 = e.reshape(4, 6)
    for cross in dcn.crosses:
        v, u, b = cross.get_weights()
        x = x0 * (x @ v @ u + b) + x
    kernel, bias = dcn.mlp.get_weights()
    crossed, hidden = x @ dcn.cross_head.kernel.numpy(), np.maximum(x0 @ kernel + bias, 0)
    logit, representation = dcn(e)
    assert len(dcn.crosses) == 2
    np.testing.assert_allclose(logit, (crossed + hidden @ dcn.head.kernel.numpy())[:, 0], atol=1e-4)
    np.testing.assert_allclose(representation, np.hstack([crossed, hidden]), atol=1e-4)


@pytest.mark.parametrize("fields", [2, 5, 6])
def test_afm_is_its_equation(fields):
    afm, e = AFM(), np.random.default_rng(0).normal(size=(4, fields, 3)).astype(np.float32)
    logit, pooled = afm(e)
    first, second = np.triu_indices(fields, 1)
    pairs = e[:, first] * e[:, second]
    expected = (softmax(np.maximum(pairs @ afm.w.numpy(), 0) @ afm.h.numpy(), axis=1) * pairs).sum(axis=1)
    np.testing.assert_allclose(pooled, expected, atol=1e-5)
    np.testing.assert_allclose(logit, expected @ afm.p.numpy()[:, 0], atol=1e-4)


def test_afm_survives_huge_attention_logits():
    afm = AFM()
    afm(E)
    afm.h.assign(1e4 * tf.ones_like(afm.h))
    with tf.GradientTape() as tape:
        logit = afm(E)[0]
    assert all(np.isfinite(x).all() for x in [logit, *tape.gradient(logit, afm.trainable_variables)])


def test_the_window_repeats_the_edge():
    np.testing.assert_allclose(np.array([3, 6, 12, 0]) @ recency.window_matrix(4, 1), [4, 7, 6, 4], rtol=1e-6)


def test_unsupported_intervals_read_the_nearest_trained_one():
    assert recency.nearest_supported([0, 3, 90, 80, 0, 0], 50).tolist() == [2, 2, 2, 3, 3, 3]
    curve = np.arange(4.0) @ recency.knot_matrix([0, 0, 50, 50, 50, 50, 0, 0], 4)
    assert curve[0] == curve[2] < curve[5] == curve[7]


def test_noise_is_uniform_and_fresh():
    with seeded(0):
        noise = Noise()
    first, second = (noise(tf.zeros([20_000])).numpy() for _ in range(2))
    np.testing.assert_allclose(np.histogram(first, 10, (0, 1))[0], 2000, rtol=0.1)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03


def method_for(name, interval_rows=(100, 300), **model):
    log = {"path": "-", "user": "u", "item": "i", "time": "t", "label": "y"}
    settings = {"model": {"method": name} | model, "interval": {"count": len(interval_rows)}}
    config = Config.model_validate({"interactions": log, "items": {"released": "r"}} | settings)
    sides = {"user_id": "user", "item_id": "item", "topic": "item"}
    schema = Schema(
        fields=[Field(name=name, column=name, side=side, kind="categorical", size=3) for name, side in sides.items()],
        intervals=Intervals.create(config.interval, "UTC"),
        interval_rows=interval_rows,
        train_rows=400,
        train_positives=100,
        first_time=86400,
        last_time=4 * 86400,
    )
    return create_method(schema, config)


def rows(intervals, label=1, day=9):
    ones = tf.ones(len(intervals), tf.int32)
    codes = dict.fromkeys(["user_id", "item_id", "topic"], ones)
    return codes | {INTERVAL: tf.constant(intervals), LABEL: label * ones, DAY_NUMBER: day * ones}


def fix(method, logit, curve):
    """Make the matching logit and the perceptron's outputs the same for every row."""
    for weight in method.trainable_variables:
        weight.assign(tf.zeros_like(weight))
    method.matching.bias.assign(logit)
    method.perceptron.residual.bias.assign(curve)


def test_ldri_follows_equations_9_13_15_and_16():
    method = method_for("ldri", window=0, fusion_weight=0.5)
    fix(method, np.log(4), [0, np.log(3)])
    found = method.score(rows([0, 1, 2]))
    np.testing.assert_allclose(found["score"], [0.65, 0.775, 0.74375], rtol=1e-6)  # The last interval is unknown.
    np.testing.assert_allclose(found["score_iter"], 0.4 + 0.6875 / 2, rtol=1e-6)
    assert method.compute_loss(rows([1])).numpy() == pytest.approx(-0.6 * np.log(0.8) - 0.4 * np.log(0.75))
    printed = method_for("ldri", window=0, fusion_weight=0.5, policy_2="printed")
    fix(printed, np.log(4), [0, np.log(3)])
    assert printed.score(rows([0]))["score_iter"].numpy() == pytest.approx(expit(0.4 + 0.375 * np.log(3)))


def test_the_residual_curve_is_centred_and_added_to_the_logit():
    method = method_for("ldri-residual", knots=2)
    fix(method, 1.0, [9.0, 5.0])
    found = method.score(rows([0, 1, 2]))
    np.testing.assert_allclose(found["score"], expit([4, 0, 1]), rtol=1e-5)
    np.testing.assert_allclose(found["score_iter"], 0.25 * expit(4) + 0.75 * 0.5, rtol=1e-5)
    np.testing.assert_allclose(found["matching"], expit(1), rtol=1e-5)
    assert method.compute_loss(rows([1])).numpy() == pytest.approx(np.log(2))


def test_dcr_averages_experts_and_trains_only_the_rows_own():
    method = method_for("dcr-moe")
    with tf.GradientTape() as tape:
        loss = method.compute_loss(rows([1, 1]))
    gradient = tape.gradient(loss, method.experts.biases[-1]).numpy().ravel()
    assert gradient[0] == 0 != gradient[1]
    method.experts.kernels[-1].assign(tf.zeros_like(method.experts.kernels[-1]))
    method.experts.biases[-1].assign(np.reshape([0, np.log(3)], (2, 1, 1)))
    np.testing.assert_allclose(method.score(rows([0, 1]))["score"], 0.6875, rtol=1e-6)


def test_packed_experts_equal_all_experts():
    rng = np.random.default_rng(0)
    experts, x, own = Experts(7, [5]), rng.normal(size=(200, 3)).astype(np.float32), rng.choice([0, 0, 0, 2, 6], 200)
    experts(x)
    experts.set_weights([rng.normal(size=weight.shape) for weight in experts.weights])
    np.testing.assert_allclose(
        experts.routed(tf.constant(x), tf.constant(own, tf.int32)), experts(x).numpy()[range(200), own], atol=1e-5
    )


def test_tccm_gate_timeliness_and_earlier_days():
    method = method_for("tccm")
    assert len(set(method.score(rows([0, 1]))["score"].numpy())) == 2
    method.timeliness_power = 0.0
    assert len(set(method.score(rows([0, 1]))["score"].numpy())) == 1
    method.gate.layers[-1].bias.assign([50.0])
    found = method.score(rows([0]))
    assert found["score"].numpy() == pytest.approx(found["matching"].numpy())
    days = [{name: np.array(v) for name, v in rows([0], label, day).items()} for label, day in [(1, 1), (0, 2), (0, 3)]]
    method.rates.fit(days)
    assert [method.rates(method.rates.tokens(rows([0])), tf.constant([day]))[0, 0] for day in (1, 2, 3, 9)] == [
        0,
        199,
        100,
        67,
    ]


def test_deactivation_labels():
    ranks = np.repeat([[np.nan], [0.25], [0.5], [np.nan]], 30, axis=1)
    duration, died = survival.deactivation(ranks, last_seen=np.array([29, 29, 29, 5]))
    assert duration.tolist() == [2 + 6, 2 + 13, 29, 5]
    assert died.tolist() == [True, True, False, False]


def test_cox():
    hazard = survival.baseline_hazard(np.ones(3), np.array([1, 2, 3]), np.ones(3), 4)
    np.testing.assert_allclose(np.exp(-hazard), [1, 0.7165, 0.4346, 0.1599], atol=1e-4)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 2))
    duration = np.ceil(rng.exponential(20 * np.exp(-0.7 * x[:, 0])))
    np.testing.assert_allclose(survival.fit_cox(x, duration, np.ones(1500, bool), rng), [0.7, 0], atol=0.1)


class Product(keras.layers.Layer):
    def call(self, embeddings):
        return tf.reduce_sum(embeddings[:, 0] * embeddings[:, 1], axis=1), embeddings[:, 0]


def test_a_users_own_layer_is_a_backbone():
    method = method_for("plain", backbone=f"{__name__}:Product")
    method.matching.embeddings.table.assign(0.1 * tf.ones_like(method.matching.embeddings.table))
    method.matching.first_order.table.assign(0.1 * tf.ones_like(method.matching.first_order.table))
    assert method.score(rows([0]))["score"].numpy() == pytest.approx(expit(np.log(1 / 3) + 0.3 + 0.16))
