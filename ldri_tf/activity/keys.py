"""From a config to what is kept, and from raw values to the keys that the state is read by."""

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import entr

from ldri_tf.config.data import DataConfig
from ldri_tf.features.activity import LIST_SLOTS, ActivitySpec, slot_keys
from ldri_tf.features.intervals import DAY, HOUR
from ldri_tf.features.kinds import Form, form_of, is_category, tokens_of, topic_fields
from ldri_tf.features.schema import Field, base_score_of
from ldri_tf.io.lookup import hash_text, mix
from ldri_tf.io.stored import one_array

TOPIC_FIELDS, _CONSIDERED_FIELDS, _LEAST_FILLED = 3, 8, 0.1
_COMMON_TOPICS = 48
_HORIZON_UNITS = 24 * 14


def declare_activity(config: DataConfig, fields: list[Field]) -> ActivitySpec:
    settings, unit = config.activity, HOUR if config.interval.unit == "hour" else DAY
    enabled = settings.enabled and not config.split.random and not base_score_of(fields)
    period = (
        int(settings.refresh[:-1]) * {"m": 60, "h": HOUR, "d": DAY}[settings.refresh[-1]] if settings.refresh else unit
    )
    topics = topic_fields(fields)[:_CONSIDERED_FIELDS] if enabled else []
    return ActivitySpec(
        enabled=enabled,
        clicks_only=config.interactions.positives_only,
        unit=unit,
        period=period,
        recent=enabled and settings.recent_items == "request",
        slots=[field.name for field in topics for _ in range(LIST_SLOTS if form_of(field) is Form.CODES else 1)],
    )


def choose_topics(declared: ActivitySpec, topics: np.ndarray) -> ActivitySpec:
    """Keep the few fields that say most, given the training rows' keys [rows, slots].

    The main one is the field whose commonest values say most about a row. The others are those with the most
    values, which embeddings learn least about.
    """
    counts, slots = {}, []
    for name, keys in zip(declared.slots, topics.T, strict=True):
        if name not in counts:
            counts[name] = (
                pd.Series(keys[keys != 0]).value_counts().sort_index().sort_values(ascending=False, kind="stable")
            )
        if len(counts[name]) > 1 and np.mean(keys != 0) >= _LEAST_FILLED:
            slots.append(name)
    if not slots:
        return declared.model_copy(update={"slots": []})

    def entropy(name: str, values: int | None = None) -> float:
        shares = counts[name].to_numpy()[:values] / len(topics)
        return entr(shares).sum() + entr(max(1 - shares.sum(), 0))

    main = max(slots, key=lambda name: entropy(name, _COMMON_TOPICS))
    kept = [main, *sorted(dict.fromkeys(name for name in slots if name != main), key=entropy, reverse=True)][
        :TOPIC_FIELDS
    ]
    common = sorted(counts[main].index[:_COMMON_TOPICS].tolist())
    return declared.model_copy(
        update={"slots": [name for name in slots if name in kept], "main_topic": main, "common_topics": common}
    )


def slot_columns(have: ActivitySpec, want: ActivitySpec) -> list[int]:
    """For each of the wanted slots, its place among the others; -1 if they lack it."""
    places = [[(name, spec.slots[:n].count(name)) for n, name in enumerate(spec.slots)] for spec in (have, want)]
    return [places[0].index(slot) if slot in places[0] else -1 for slot in places[1]]


def horizon(spec: ActivitySpec, first_time: int, last_time: int) -> int:
    return min(_HORIZON_UNITS * spec.unit, (last_time - first_time) // 2)


def field_keys(spec: ActivitySpec, field: Field, values: pa.Array) -> np.ndarray:
    """[values, the field's slots]."""
    return slot_keys(tokens_of(field, values), spec.slots.count(field.name))


def topic_keys(spec: ActivitySpec, fields: list[Field], items: pa.Table) -> np.ndarray:
    """[items, slots], from the items' raw values."""
    columns = [field_keys(spec, field, one_array(items[field.name])) for field in fields if field.name in spec.topics]
    return np.hstack([np.zeros((len(items), 0), np.int32), *columns])


def context_keys(rows: pa.Table, fields: list[Field]) -> np.ndarray:
    """One key for each combination of the context's categories."""
    keys = np.zeros(len(rows), np.uint64)
    for field in fields:
        if field.side == "context" and is_category(field):
            keys = mix(keys) ^ hash_text(rows[field.name])
    return keys.astype(np.int32)


def row_keys(hashes: np.ndarray, label: np.ndarray, context: np.ndarray) -> np.ndarray:
    """The same for rows with one user, item, time, label and context."""
    return mix(hashes ^ label) ^ context.astype(np.uint32)
