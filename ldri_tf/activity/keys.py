"""From a config to what is kept, and from raw values to the keys that the state is read by."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from scipy.special import entr

from ldri_tf.config.data import DataConfig
from ldri_tf.features.activity import LIST_SLOTS, ActivitySpec, slot_keys, text_keys
from ldri_tf.features.intervals import DAY, HOUR
from ldri_tf.features.kinds import Form, form_of, tokens_of, topic_fields
from ldri_tf.features.schema import Field, Schema
from ldri_tf.io.stored import whole

MAX_TOPIC_FIELDS = 8
_COMMON_TOPICS = 48
_HORIZON_UNITS = 24 * 14


def declare_activity(config: DataConfig, fields: list[Field]) -> ActivitySpec:
    settings, unit = config.activity, HOUR if config.interval.unit == "hour" else DAY
    enabled = settings.enabled and not config.split.random
    period = (
        int(settings.refresh[:-1]) * {"m": 60, "h": HOUR, "d": DAY}[settings.refresh[-1]] if settings.refresh else unit
    )
    topics = topic_fields(fields)[:MAX_TOPIC_FIELDS] if enabled else []
    return ActivitySpec(
        enabled=enabled,
        clicks_only=config.interactions.positives_only,
        unit=unit,
        period=period,
        recent=enabled and settings.recent_items == "request",
        slots=[field.name for field in topics for _ in range(LIST_SLOTS if form_of(field) is Form.CODES else 1)],
    )


def fit_activity(spec: ActivitySpec, schema: Schema, vocabularies: Mapping[str, pa.Table]) -> ActivitySpec:
    """The main topic is the field whose commonest values say most about a row."""
    update: dict[str, object] = {
        "horizon": min(_HORIZON_UNITS * spec.unit, (schema.last_time - schema.first_time) // 2)
    }

    def entropy(name: str) -> float:
        counts = vocabularies[name]["count"].to_numpy()
        shares = counts[1 : _COMMON_TOPICS + 1] / max(counts.sum(), 1)
        return entr(shares).sum() + entr(max(1 - shares.sum(), 0))

    if spec.topics and not spec.main_topic:  # A warm start's spec comes with one.
        main = max(spec.topics, key=entropy)
        keys = text_keys(vocabularies[main]["token"][1 : _COMMON_TOPICS + 1]).astype(np.int32)
        update |= {"main_topic": main, "common_topics": np.setdiff1d(keys, [0]).tolist()}
    return spec.model_copy(update=update)


def field_keys(spec: ActivitySpec, field: Field, values: pa.Array) -> np.ndarray:
    """[values, the field's slots]."""
    return slot_keys(tokens_of(field, values), spec.slots.count(field.name))


def topic_keys(spec: ActivitySpec, fields: list[Field], items: pa.Table) -> np.ndarray:
    """[items, slots], from the items' raw values."""
    columns = [field_keys(spec, field, whole(items[field.name])) for field in fields if field.name in spec.topics]
    return np.hstack([np.zeros((len(items), 0), np.int32), *columns])
