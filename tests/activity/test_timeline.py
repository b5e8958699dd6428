"""The state against sums worked row by row, and that no feature knows the future."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ldri_tf.activity.building import Events, build_timeline
from ldri_tf.activity.keys import choose_topics
from ldri_tf.activity.merging import latest
from ldri_tf.activity.tallies import Tally
from ldri_tf.config.data import Interval
from ldri_tf.export.activity import graph_keys
from ldri_tf.features.activity import FOREVER, ActivitySpec, text_keys
from ldri_tf.features.intervals import Intervals
from ldri_tf.legacy_keras import tf
from ldri_tf.models.activity.rows import features_at
from ldri_tf.models.activity.state import ActivityState, Asked, variable_values

START, HOUR = 1_700_002_800, 3600
INTERVALS = Intervals.create(Interval(unit="hour"), "Europe/Berlin")


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-500, 500)), max_size=60), st.integers(-6, 7))
def test_a_tally_is_the_faded_sum_of_earlier_periods(events, period):
    keys, time = np.array(sorted(events, key=lambda event: event[1]), np.int64).reshape(-1, 2).T
    tally = Tally.of_events(keys, time, time // 100, np.ones((len(time), 1), np.float32), [70, FOREVER])
    before = 100 * period
    expected = [
        [sum(0.5 ** ((before - t) / life) for k, t in events if k == key and t < before) for life in (70, FOREVER)]
        for key in range(5)
    ]
    found = tally.at(np.arange(5), np.full(5, before), [70, FOREVER])[:, 0]
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-9)


@settings(max_examples=30)
@given(
    st.lists(
        st.text(st.characters(codec="utf-8", categories=["L", "N"])) | st.sampled_from(["True", "\\N"]), min_size=1
    )
)
def test_numpy_and_the_graph_give_the_same_keys(cells):
    assert graph_keys(tf.constant(cells)).numpy().tolist() == text_keys(pa.array(cells)).tolist()


def random_log(clicks_only, rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    item, time = rng.integers(1, 30, rows), np.sort(START + rng.integers(40 * HOUR, size=rows))
    label = np.ones(rows, bool) if clicks_only else rng.random(rows) < 0.4
    topics = np.column_stack([item % 4 + 1, item % 7, item % 3]).astype(np.int32)
    return Events(rng.integers(1, 8, rows), item, time, START - item * HOUR, label, topics, rng.integers(3, size=rows))


def spec_for(clicks_only, recent):
    topics = {"slots": ["desk", "tags", "tags"], "main_topic": "desk", "common_topics": [1, 2, 3]}
    return ActivitySpec(
        enabled=True, clicks_only=clicks_only, unit=HOUR, period=HOUR, recent=recent, horizon=9 * HOUR, **topics
    )


def state_of(log, spec, is_latest=False):
    tables = build_timeline(log, spec, INTERVALS)
    return ActivityState(spec, INTERVALS, variable_values(map(latest, tables) if is_latest else tables, is_latest))


def asking(log, time=None):
    time = log.time if time is None else np.full(len(log.time), time)
    return Asked(*map(tf.constant, (log.user, time, log.item[:, None], log.released[:, None], log.topics[:, None])))


@pytest.mark.parametrize("clicks_only", [False, True])
@pytest.mark.parametrize("recent", [False, True])
def test_later_rows_change_no_earlier_feature(clicks_only, recent):
    log, other, spec = random_log(clicks_only), random_log(clicks_only, seed=1), spec_for(clicks_only, recent)
    cut = 900  # In the middle of a period. That row's own label changes too.
    changed = Events(*(np.concatenate([ours[:cut], theirs[cut:]]) for ours, theirs in zip(log, other, strict=True)))
    before, after = (
        features_at(state_of(one._replace(time=log.time), spec), asking(log)).numpy() for one in (log, changed)
    )
    np.testing.assert_array_equal(before[: cut + 1], after[: cut + 1])
    assert np.isfinite(before).all()
    assert (before[-100:] != after[-100:]).any(axis=1).all()


@pytest.mark.parametrize("clicks_only", [False, True])
def test_the_latest_state_is_the_whole_timeline_after_the_logs_end(clicks_only):
    log, spec = random_log(clicks_only), spec_for(clicks_only, True)
    asked = asking(log, log.time[-1] + 1)
    np.testing.assert_array_equal(
        features_at(state_of(log, spec, True), asked), features_at(state_of(log, spec), asked)
    )


def test_counts_of_clicks_that_are_too_old_are_unknown():
    log = random_log(True)
    state = state_of(log, spec_for(True, False))
    known = [features_at(state, asking(log, log.time[-1] + hours * HOUR))[0, 0] for hours in (8, 10)]
    assert known == [1, 0]


def test_history_and_co_visitation_against_pandas():
    log = random_log(True)
    state, asked = state_of(log, spec_for(True, True)), asking(log)
    found = state.look_up(asked, *state.known_at(asked.time))
    liked = state.liked(found)
    rows = pd.DataFrame({"user": log.user, "item": log.item, "time": log.time})
    for step in 1, 2, 3:
        rows[step] = rows.groupby("user")["item"].shift(step)
    for n in 400, 777, 1499:
        user, item, time = rows.loc[n, ["user", "item", "time"]]
        history = rows[(rows["user"] == user) & (rows["time"] < time)]["item"][::-1][:32].tolist()
        assert liked.item[n].numpy().tolist() == history
        counted = rows[(rows["time"] < time // HOUR * HOUR) & (rows["item"] == item)]
        followed = sum((counted[step] == history[0]).sum() / step**2 for step in (1, 2, 3))
        assert found["pairs"][n, 1, 0, 0, -1].numpy() == pytest.approx(followed, abs=1e-4)
        assert found["items"][n, 0, 0, -1].numpy() == pytest.approx(len(counted))


def test_quality_is_against_what_each_age_leads_one_to_expect():
    rng, item = np.random.default_rng(0), np.arange(20_000) % 4 + 1
    time, released = START + np.arange(20_000), np.where(item <= 2, START, START - 100 * HOUR)
    label = rng.random(20_000) < np.array([0, 0.8, 0.4, 0.2, 0.1])[item]
    events = Events(item, item, time, released, label, np.ones((20_000, 3), np.int32), 0 * item)
    _, items, *_ = build_timeline(events, spec_for(False, False), INTERVALS)
    observed, expected = latest(items)["items/sums"][:, :, -1].T
    np.testing.assert_allclose(observed / expected, [4 / 3, 2 / 3, 4 / 3, 2 / 3], atol=0.07)


def test_the_topics_that_say_most_are_kept():
    rng = np.random.default_rng(0)
    sizes = {"kind": 2, "author": 5000, "desk": 20, "constant": 1, "source": 3, "music": 900}
    declared = spec_for(False, False).model_copy(update={"slots": list(sizes), "main_topic": None})
    chosen = choose_topics(declared, rng.integers(list(sizes.values()), size=(20_000, 6)) + 1)
    assert (chosen.slots, chosen.main_topic, len(chosen.common_topics)) == (["author", "desk", "music"], "desk", 20)
