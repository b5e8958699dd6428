"""Activity features for a flat batch of rows."""

from ldri_tf.activity.building import blank_timeline
from ldri_tf.activity.timeline import Timeline
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.schema import ACTIVITY, ITEM_KEY, RELEASED, TIME, TOPICS, USER_KEY, Schema
from ldri_tf.legacy_keras import tf
from ldri_tf.models.activity.features import Layout, activity_features, feature_groups
from ldri_tf.models.activity.state import NEVER, ActivityState, Asked, Found, History, variable_values
from ldri_tf.models.batches import Features, batch_spec

_REQUESTS_AT_ONCE = 1024


def load_state(store: FeatureStore) -> ActivityState | None:
    """The whole timeline, if the model reads one."""
    schema = store.schema
    if not schema.active:
        return None
    return ActivityState(schema.active, schema.intervals, variable_values(Timeline(store).tables(), is_latest=False))


def as_requests(rows: Features, group: int = 1) -> Asked:
    """Each `group` of consecutive rows has one user and time."""
    item, released = (tf.reshape(rows[name], [-1, group]) for name in (ITEM_KEY, RELEASED))
    topics = rows[TOPICS] if TOPICS in rows else tf.zeros([0, 0], tf.int32)
    topics = tf.reshape(topics, [tf.shape(item)[0], group, topics.shape[-1]])
    user, time = (tf.reshape(rows[name], [-1, group])[:, 0] for name in (USER_KEY, TIME))
    return Asked(user, time, item, released, topics)


def look_up_at(
    state: ActivityState, asked: Asked, last_refresh: tf.Tensor | int = NEVER, recent: History | None = None
) -> Found:
    """The state as of each request's time, but never later than `last_refresh`."""
    counted, liked = (tf.minimum(before, tf.cast(last_refresh, tf.int64)) for before in state.known_at(asked.time))
    return state.look_up(asked, counted, liked, recent)


def features_at(state: ActivityState, asked: Asked, last_refresh: tf.Tensor | int = NEVER) -> tf.Tensor:
    return activity_features(state, look_up_at(state, asked, last_refresh))


def features_in_chunks(state: ActivityState, asked: Asked, last_refresh: tf.Tensor | int = NEVER) -> tf.Tensor:
    """`features_at`. Each request reads a history of its own, 14 KB, so many at once would not fit the cache."""
    chunks, shapes = tf.maximum(-(-tf.size(asked.time) // _REQUESTS_AT_ONCE), 1), []

    def add(n: tf.Tensor, done: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        some = Asked(*(values[n * _REQUESTS_AT_ONCE : (n + 1) * _REQUESTS_AT_ONCE] for values in asked))
        features = features_at(state, some, last_refresh)
        shapes.append([None, features.shape[1]])
        return n + 1, done.write(n, features)

    empty = tf.TensorArray(tf.float32, chunks, infer_shape=False)
    _, done = tf.while_loop(lambda n, _: n < chunks, add, (0, empty), parallel_iterations=1)
    return tf.ensure_shape(done.concat(), shapes[0])


def activity_of_rows(
    state: ActivityState, group: int, rows: Features, last_refresh: tf.Tensor | int = NEVER
) -> Features:
    """The batch's entry of activity features."""
    return {ACTIVITY: features_in_chunks(state, as_requests(rows, group), last_refresh)}


def with_activity(state: ActivityState | None, rows: Features) -> Features:
    return {**rows, **activity_of_rows(state, 1, rows)} if state else rows


def feature_layout(schema: Schema) -> Layout:
    """From the shapes that the features have for a log of one row."""
    spec = schema.active
    assert spec is not None
    values = variable_values(blank_timeline(spec, schema.intervals), is_latest=True)
    state = ActivityState(spec, schema.intervals, values)
    asked = as_requests(
        {name: tf.ones([n or 1 for n in of.shape], of.dtype) for name, of in batch_spec(schema).items()}
    )
    groups = feature_groups(state, state.look_up(asked, asked.time, asked.time))
    return Layout(*(sum(part.shape[2] for part in group) for group in groups))
