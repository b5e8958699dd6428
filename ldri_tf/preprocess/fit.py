"""From the merged statistics to the schema, the vocabularies and the catalogues."""

from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa

from ldri_tf.activity.keys import horizon
from ldri_tf.data import validation
from ldri_tf.data.catalogue import joined_values, save_catalogue
from ldri_tf.data.interactions import table_row
from ldri_tf.data.shapes.live_items import training_group
from ldri_tf.data.splits import NEW, RANDOM_EXPOSURE, SPLITS, SplitFiles
from ldri_tf.features import vocabulary
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.kinds import Fitted, kind_of
from ldri_tf.features.schema import ENTITIES, HASH, IDS, INTERVAL, LABEL, TIME, WEIGHT, Field, Schema, Weights
from ldri_tf.io import files, stored
from ldri_tf.preprocess import statistics
from ldri_tf.preprocess.job import Job, JobResult, LogSummary
from ldri_tf.preprocess.parts import PartReader
from ldri_tf.preprocess.summary import write_rejects
from ldri_tf.threads import in_threads


def fit_features(counted: list[tuple[str, statistics.StatsFile]], job: Job, summary: LogSummary) -> str:
    """Store the features and the `JobResult`, given the files of each statistic. Returns the features' folder."""
    uris = {
        key: statistics.merge_files([file for name, file in counted if name == key], job.work_uri("")).uri
        for key in dict(counted)
    }
    strays = stored.read_ipc(uris[statistics.STRAYS]).to_pylist() if statistics.STRAYS in uris else []
    counts = write_rejects(job, summary.counts, Counter({row["token"]: row["count"] for row in strays}))
    splits = _describe_splits(stored.read_ipc(uris[statistics.SHARDS]), job, summary)
    train = splits["train"]
    fitted = list(in_threads(lambda field: _fit_field(field, uris, job), job.fields))
    intervals = job.intervals
    seen = stored.read_ipc(uris[INTERVAL])
    interval_rows = np.bincount(seen["token"].to_numpy(), seen["count"].to_numpy(), intervals.count + 1)[:-1]
    validation.check_training_intervals(job.config, interval_rows)
    schema = Schema(
        fields=[field for field, _ in fitted],
        intervals=intervals,
        interval_rows=interval_rows.astype(int).tolist(),
        train_rows=train.rows,
        train_positives=train.positives,
        first_time=train.first_time,
        last_time=train.last_time,
        group=training_group(summary.counts["kept"]) if job.config.interactions.positives_only else 1,
    )
    if WEIGHT in uris:
        schema.weights = _describe_weights(stored.read_ipc(uris[WEIGHT]), schema)
    store = job.result.features
    vocabularies = {field.name: tokens for field, tokens in fitted if tokens is not None}
    activity = summary.activity or job.activity
    schema.activity = activity.model_copy(update={"horizon": horizon(activity, train.first_time, train.last_time)})
    store.save(schema, vocabularies)
    for side in ENTITIES:
        if side in job.tables:
            _store_catalogue(side, store, job, lacks_ids=summary.counts[f"{side}_not_in_table"] > 0)
        else:
            latest = stored.read_ipc(uris[statistics.latest_key(side)])
            stored.save(store.catalogue_uri(side), latest.drop_columns([TIME, HASH]).sort_by(IDS[side]))
    if first_seen := PartReader(job).first_seen:
        first_seen.fill_catalogue(store)
    if job.config.interactions.positives_only:
        counts["not_live"] = counts["kept"] - sum(splits[name].positives for name in SPLITS if name in splits)
    stored.save(store.popularity_uri, vocabulary.most_frequent_first(stored.read_ipc(uris[statistics.POPULARITY])))
    files.write_json(job.result_uri, JobResult(counts=counts, splits=splits).model_dump())
    return store.folder


def _describe_weights(sums: pa.Table, schema: Schema) -> Weights:
    """In single precision, so that the order in which they were added does not show."""
    interval, label, weight = (sums[name].to_numpy() for name in (INTERVAL, LABEL, WEIGHT))
    by_interval = np.bincount(interval, weight, schema.intervals.count + 1)[:-1]
    mean, rate = np.array([weight.sum() / schema.train_rows, weight @ label / weight.sum()], np.float32).tolist()
    return Weights(mean=mean, positive_rate=rate, intervals=by_interval.astype(np.float32).tolist())


def _store_catalogue(side: str, store: FeatureStore, job: Job, lacks_ids: bool) -> None:
    """Store a table twice: encoded, for the third pass, and as it is, for scoring."""
    _, *joined = store.schema.of_side(side)
    encoded = in_threads(lambda field: FeatureStore(store.folder).encode_values(field, _column(field, job)), joined)
    stored.save(job.table_uri(side, "encoded"), pa.table(list(encoded), [field.name for field in joined]))
    if lacks_ids or job.config.side(side).as_of:
        save_catalogue(store, side, stored.load(job.table_uri(side)))
    else:
        files.link(job.table_uri(side), store.catalogue_uri(side))


def _column(field: Field, job: Job) -> pa.Array:
    """A joined field's value in each row of its table, and last a missing one."""
    return joined_values(stored.load(job.table_uri(field.side), [field.name]), field.name)


def _describe_splits(shards: pa.Table, job: Job, summary: LogSummary) -> dict[str, SplitFiles]:
    frame = shards.to_pandas()
    frame = pd.concat([frame, frame[frame["split"] == NEW].assign(split="train")])
    splits = dict.fromkeys(SPLITS, SplitFiles())
    for split, group in frame.groupby("split"):
        splits[split] = SplitFiles(
            rows=group["rows"].sum(),
            positives=group["positives"].sum(),
            first_time=group["first"].min(),
            last_time=group["last"].max(),
            shards=sorted(group["shard"]),
        )
    logged = frame[frame["split"] != RANDOM_EXPOSURE]
    validation.check_splits(job.config, summary.splitter, splits, logged["first"].min(), logged["last"].max())
    return {name: split for name, split in splits.items() if split.rows}


def _fit_field(field: Field, uris: dict[str, str], job: Job) -> Fitted:
    kind, sample, counts = kind_of(field), None, None
    column = _column(field, job) if field.joined else None

    def values(counted: pa.ChunkedArray) -> pa.Array:
        """A joined field was counted by its table's rows."""
        return stored.one_array(counted) if column is None else column.take(stored.one_array(counted))

    if kind.sample_rows:
        sample = values(stored.read_ipc(uris[statistics.sample_key(field)]).sort_by(HASH)["value"])
    if kind.has_vocabulary:
        counts = stored.read_ipc(uris[table_row(field.side) if field.joined else field.name])
        counts = pa.table({"token": values(counts["token"]), "count": counts["count"]})
    settings = job.config.vocabulary
    if field.is_id and job.config.model.base_score:  # Ids are the other ranker's business.
        settings = settings.model_copy(update={"max_size": 0})
    return kind.fit(field, sample, counts, settings)
