"""Training rows see the activity state at many ages, so that a model knows what old state is worth."""

import math

import numpy as np

from ldri_tf.activity.tallies import EPOCH
from ldri_tf.legacy_keras import tf
from ldri_tf.models.activity.rows import as_requests
from ldri_tf.models.activity.state import ActivityState, Found
from ldri_tf.models.batches import Features

STALE, ABSENT = 0.15, 0.1
"""The shares of requests whose state is late, and that have none."""


def look_up_for_training(state: ActivityState, rows: Features, group: int, seed: tf.Tensor) -> Found:
    spec, asked = state.spec, as_requests(rows, group)
    kind, depth, sends_history = tf.unstack(tf.random.stateless_uniform([3, tf.size(asked.time)], tf.stack([seed, 1])))
    delay = tf.cast(spec.period * tf.exp(depth * math.log(spec.longest_delay / spec.period)), tf.int64)

    counted, liked = state.known_at(asked.time)
    counted = tf.where(kind < STALE, state.last_refresh(asked.time - delay), counted)
    counted = tf.where(kind > 1 - ABSENT, np.int64(-EPOCH), counted)
    is_fresh = (kind >= STALE) | (sends_history < 0.5)
    return state.look_up(asked, counted, tf.where(is_fresh, liked, counted) if spec.recent else counted)
