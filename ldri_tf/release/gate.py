"""Whether a candidate may replace the live model."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.artifacts import versions
from ldri_tf.artifacts.run_folder import RunFolder, Trained
from ldri_tf.config.release import Gate
from ldri_tf.evaluation.bootstrap import estimate, paired_difference
from ldri_tf.evaluation.metrics import average, per_group
from ldri_tf.evaluation.trivial import TRIVIAL, TrivialRankers
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.schema import ITEM, LABEL, RELEASED, TIME, USER
from ldri_tf.release.drift import drift, features_of
from ldri_tf.release.gate_rows import probe, unseen_rows
from ldri_tf.release.shelf import Version
from ldri_tf.report.tables import with_interval

_FEWEST_USERS = 20


class Check(NamedTuple):
    name: str
    passed: bool
    detail: str
    gauc_change: dict[str, float] | None = None


def judge(run: RunFolder, export: str, live: Version | None, settings: Gate, given: Sequence[Any]) -> dict[str, Any]:
    """The verdict: `passed`, and every check with its figures."""
    records = [versions.record(export), *([live.record] if live and live.record else [])]
    rows = unseen_rows(run, records, given)
    store = run.require(Trained).features
    figures: dict[str, Any] = {}
    checks = list(_checks(rows, store, export, live, settings, figures))
    return {
        "passed": all(check.passed for check in checks),
        "candidate": export,
        "live_version": live and live.number,
        "rows": 0 if rows is None else len(rows),
        "gauc": figures.get("gauc"),
        "checks": [check._asdict() for check in checks],
        "drift": drift(features_of(live.folder), rows) if live and live.record and rows is not None else None,
    }


def _checks(
    rows: pa.Table | None,
    store: FeatureStore,
    export: str,
    live: Version | None,
    settings: Gate,
    figures: dict[str, Any],
) -> Iterator[Check]:
    """Notes the candidate's own GAUC in `figures`."""
    advice = "Give the run test days (`split.test_days: 1`), or pass later labelled rows with --rows FILE."
    if rows is None:
        yield Check("rows", False, f"There are no labelled rows that neither model was trained on. {advice}")
        return
    scores, failure = probe(rows, [export, *([live.folder] if live else [])])
    if not scores or not np.isfinite(scores[0]).all():
        yield Check("loads", False, f"The export does not serve: {'a score is not finite' if scores else failure}.")
        return
    yield Check("loads", True, "A fresh process loaded the export and replayed its warm-up.")
    columns = {"user": rows[USER], "item": rows[ITEM], "label": rows[LABEL], RELEASED: rows[RELEASED]}
    table = pa.table(columns | dict(zip(("candidate", "live"), scores, strict=False)))
    users = per_group(table, "candidate", [])
    figures.update(average(users))
    if users["gauc"].count() < _FEWEST_USERS:
        yield Check(
            "rows", False, f"Only {users['gauc'].count()} users have both labels, and {_FEWEST_USERS} must. {advice}"
        )
    elif live is None:
        yield from _against_trivial(TrivialRankers(store)(table), users, settings)
    elif len(scores) == 1:
        yield Check(
            "live model",
            False,
            f"Version {live.number} cannot score these rows: {failure}. Roll it back, or push to a new base path.",
        )
    else:
        live_users = per_group(table, "live", [])
        yield _no_worse("against live", users, live_users, settings.tolerance)
        for name, mask in _slices(rows, store):
            own = [per_group(table.filter(mask), score, []) for score in ("candidate", "live")] if mask.any() else []
            if own and own[0]["gauc"].count() >= _FEWEST_USERS:
                yield _no_worse(f"slice: {name}", own[0], own[1], settings.slice_tolerance)
        if live.record:
            yield from _labels_are_sound(rows, store, live, live_users, settings)


def _no_worse(name: str, users: pd.DataFrame, others: pd.DataFrame, tolerance: float) -> Check:
    """Fails on a loss that is both past the tolerance and more than chance."""
    change = paired_difference(users, others, "gauc")
    assert change is not None
    passed = change["mean"] >= -tolerance or change["high"] >= 0
    figure = with_interval(change["mean"], change["low"], change["high"], "+")
    return Check(name, passed, f"GAUC changes by {figure}; the tolerance is {tolerance:g}.", change)


def _against_trivial(table: pa.Table, users: pd.DataFrame, settings: Gate) -> Iterator[Check]:
    for name in TRIVIAL:
        check = _no_worse(f"against {name}", users, per_group(table, name, []), settings.tolerance)
        if name == "random" and check.gauc_change and check.gauc_change["low"] <= 0:
            check = check._replace(passed=False, detail=f"{check.detail} A first model must clearly beat chance.")
        yield check


def _slices(rows: pa.Table, store: FeatureStore) -> Iterator[tuple[str, np.ndarray]]:
    schema = store.schema
    cold = store.encode(rows, [schema[ITEM]])[ITEM].to_numpy() == 0
    yield from {"cold items": cold, "warm items": ~cold}.items()
    interval = schema.intervals.of(rows[TIME].to_numpy(), rows[RELEASED].to_numpy())
    young = interval <= np.median(interval)
    yield from {"younger half": young, "older half": ~young}.items()
    for field in schema.of_side("context"):
        if field.kind == "categorical":
            for value in store.tokens(field)[:3]:
                yield f"{field.name} = {value.as_py()[:40]!r}", pc.equal(rows[field.name], value).to_numpy()


def _labels_are_sound(
    rows: pa.Table, store: FeatureStore, live: Version, live_users: pd.DataFrame, settings: Gate
) -> Iterator[Check]:
    """A model trained on corrupted labels wins on its own test rows, so the labels themselves are checked."""
    trained, schema = live.record["data"]["train"], store.schema
    before = trained["positives"] / trained["rows"]
    rates = {
        "the gate's rows": rows[LABEL].to_numpy().mean(),
        "the candidate's training": schema.train_positives / schema.train_rows,
    }
    factors = [rate / (1 - rate) / (before / (1 - before)) for rate in rates.values()]
    passed = all(1 / settings.max_label_drift <= factor <= settings.max_label_drift for factor in factors)
    now = ", ".join(f"{rate:.3f} in {where}" for where, rate in rates.items())
    yield Check("label drift", passed, f"The positive rate was {before:.3f} in the live model's training; it is {now}.")
    measured = (live.record["metrics"].get(split, {}).get("score", {}).get("gauc") for split in ("test", "validation"))
    usual = live.note.get("gauc") or next(filter(None, measured), None)
    if usual and (found := estimate(live_users, "gauc")):
        passed = found["high"] - 0.5 >= (1 - settings.max_collapse) * (usual - 0.5)
        figure = with_interval(found["mean"], found["low"], found["high"])
        advice = "" if passed else " The labels are likely corrupt."
        yield Check(
            "live model holds", bool(passed), f"Its GAUC was {usual:.4f}, and is {figure} on these rows.{advice}"
        )
