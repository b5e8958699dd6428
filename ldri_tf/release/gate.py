"""Whether a candidate may replace the live model."""

import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import logit

from ldri_tf.artifacts import versions
from ldri_tf.artifacts.run_folder import RunFolder, Trained
from ldri_tf.config.release import Gate
from ldri_tf.data.requests import Requests
from ldri_tf.evaluation.metrics import average, per_request, row_weights, users_with_both_labels
from ldri_tf.evaluation.rules import SimpleRules
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.kinds import is_category
from ldri_tf.features.schema import ITEM, LABEL, RELEASED, REQUEST, TIME, USER, WEIGHT
from ldri_tf.io import files, stored
from ldri_tf.io.lookup import hash_text
from ldri_tf.release.drift import drift, features_of
from ldri_tf.release.evidence import FEWEST_USERS, change_in, describe, mean_of, not_clearly_worse, shown_not_worse
from ldri_tf.release.gate_rows import unseen_rows
from ldri_tf.release.registry import Registry, Version
from ldri_tf.release.verdict import Check, Verdict, verdict_of

_MORE_ROWS = "Give the run test days (`split.test_days: 1`), or pass later labelled rows with --rows FILE."


def evaluate_candidate(
    run: RunFolder, export: str, registry: Registry, settings: Gate, given_rows: Sequence[Any]
) -> Verdict:
    """The verdict on an export, with every check and its figures."""
    stable = registry.stable
    live = stable and registry.original(stable)  # A refresh may be gone before the gate has finished.
    exports = [export, live.folder] if live else [export]
    rows = unseen_rows(run, [metadata for folder in exports if (metadata := versions.metadata(folder))], given_rows)
    if rows is None:
        detail = f"There are no labelled rows that neither model was trained on. {_MORE_ROWS}"
        return verdict_of([_check("rows", False, detail)], export, registry.base)
    store = run.require(Trained).features
    held = Requests(store.schema, [rows]).hold(rows)
    scores, failure = _score_in_subprocess(held, rows, store, exports)
    if not scores:
        return verdict_of([_check("loads", False, f"The export does not serve: {failure}.")], export, registry.base)
    trial = Trial(held, store, settings, *scores)
    checks = [_check("loads", True, "A fresh process loaded the export, and scored through both signatures.")]
    if live and trial.live is None:
        detail = f"Version {live.number} cannot score these rows: {failure}. Roll it back, or push to a new base path."
        checks.append(_check("live model", False, detail))
    else:
        checks += trial.checks(live)
    verdict = verdict_of(checks, export, registry.base)
    verdict["rows"], verdict["coverage"] = len(rows), trial.coverage
    verdict["gauc"] = average(trial.candidate_requests)["gauc"]
    if stable and live:
        verdict["live_version"] = stable.number
        verdict["drift"] = drift(features_of(live.folder), rows) if live.metadata.data else None
    return verdict


def _score_in_subprocess(
    held: pa.Table, logged: pa.Table, store: FeatureStore, exports: Sequence[str]
) -> tuple[list[pa.Table], str]:
    """What `smoke_test` makes of the rows with each export up to the first that fails, and why that one did."""
    with tempfile.TemporaryDirectory(prefix="ldri-") as folder:
        stored.save(f"{folder}/held.parquet", held)
        stored.save(f"{folder}/logged.parquet", logged)
        command = [sys.executable, "-P", "-m", "ldri_tf.release.smoke_test", folder, store.folder, *exports]
        # A training in the calling process holds nearly all of a GPU's memory.
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": "-1"}
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=environment)
        results = [f"{folder}/{n}.parquet" for n in range(len(exports))]
        scores = [stored.load(uri) for uri in results if files.is_file(uri)]
    last_line = done.stderr.strip().rpartition("\n")[2][:300]
    return scores, f"{last_line} (exit status {done.returncode})"


def _check(name: str, passed: bool, detail: str) -> Check:
    return Check(name=name, passed=bool(passed), detail=detail, gauc_change=None)


@dataclass
class Trial:
    """The gate's rows as `rank` would see them, and what `smoke_test` made of them with each model."""

    rows: pa.Table
    store: FeatureStore
    settings: Gate
    candidate: pa.Table
    live: pa.Table | None = None

    def requests(self, score: Any, mask: np.ndarray | None = None) -> pd.DataFrame:
        table = pa.table(
            {"user": self.rows[USER], "request": self.rows[REQUEST], "label": self.rows[LABEL], "score": score}
        )
        return per_request(table if mask is None else table.filter(mask), "score", [])

    @functools.cached_property
    def candidate_requests(self) -> pd.DataFrame:
        return self.requests(self.candidate["score"])

    @functools.cached_property
    def live_requests(self) -> pd.DataFrame:
        assert self.live is not None
        return self.requests(self.live["score"])

    @property
    def metric(self) -> str:
        """Among candidates that were drawn at random, nearly every pair is easy, and GAUC hides a loss."""
        return "mrr" if self.store.schema.clicks_only else "gauc"

    @property
    def coverage(self) -> float:
        return float(self.candidate["known"].to_numpy().mean())

    def checks(self, version: Version | None) -> Iterator[Check]:
        ours, is_labelled = self.candidate_requests, not self.store.schema.clicks_only
        if (count := users_with_both_labels(ours)) < FEWEST_USERS:
            needed = f"about {len(self.rows) * 1000 // count:,} rows would do" if count else "check the labels"
            yield _check("rows", False, f"Only {count} users have both labels in one request: {needed}. {_MORE_ROWS}")
            return
        if version is None or self.live is None:
            yield from self._against_rules(ours)
        else:
            yield from self.against_live()
            if version.metadata.data and is_labelled:
                yield self._label_drift(version)
                yield from self._live_model_holds(version, ours, self.live_requests)
        yield self._coverage(version)
        if is_labelled:
            yield self._calibration()

    def _not_worse(self, name: str, ours: pd.DataFrame, theirs: pd.DataFrame) -> Check:
        change = change_in(self.metric, ours, theirs)
        return shown_not_worse(name, change, self.settings.tolerance, self.settings.margin, len(self.rows))

    def _against_rules(self, ours: pd.DataFrame) -> Iterator[Check]:
        """A first model must clearly beat chance, and be ahead of every simple rule."""
        rules = {"random": np.zeros(len(self.rows))} | SimpleRules(self.store, self.rows)(self.rows)
        for name, scores in rules.items():
            check = self._not_worse(f"against {name}", ours, self.requests(scores))
            change = check["gauc_change"]
            if change and (change["low"] if name == "random" else change["mean"]) <= 0:
                check["passed"] = False
                check["detail"] += (
                    f" A first model must {'clearly beat chance' if name == 'random' else 'beat this rule'}."
                )
            yield check

    def against_live(self) -> Iterator[Check]:
        candidate, live, settings = self.candidate, self.live, self.settings
        assert live is not None
        if candidate["score"].equals(live["score"]):
            yield _check("against live", True, "Every score is the live model's.")
        else:
            yield self._not_worse("against live", self.candidate_requests, self.live_requests)

        # The other comparisons share one 5% chance of a false alarm.
        compared = {
            "rank against live": (self.requests(candidate["rank"]), self.requests(live["rank"]), settings.tolerance)
        }
        for name, mask in self._slices():
            if mask.any() and users_with_both_labels(sliced := self.requests(candidate["score"], mask)) >= FEWEST_USERS:
                compared[f"slice: {name}"] = sliced, self.requests(live["score"], mask), settings.slice_tolerance
        for name, (ours, theirs, tolerance) in compared.items():
            yield not_clearly_worse(name, change_in(self.metric, ours, theirs, 1 - 0.05 / len(compared)), tolerance)

    def _slices(self) -> Iterator[tuple[str, np.ndarray]]:
        schema, rows = self.store.schema, self.rows
        context = [field for field in schema.of_side("context") if is_category(field)]
        codes = {name: column.to_numpy() for name, column in self.store.encode(rows, [schema[ITEM], *context]).items()}
        yield from {"cold items": codes[ITEM] == 0, "warm items": codes[ITEM] != 0}.items()
        interval = schema.intervals.bucketize(rows[TIME].to_numpy(), rows[RELEASED].to_numpy())
        young = interval <= np.median(interval)
        yield from {"younger half": young, "older half": ~young}.items()
        for field in context:
            for code, value in enumerate(self.store.tokens(field)[:3].to_pylist(), 1):
                yield f"{field.name} = {value[:40]!r}", codes[field.name] == code

    def _coverage(self, version: Version | None) -> Check:
        """`rank` gives one score to all the items that it does not know."""
        usual = (version.release.coverage if version else None) or 1.0
        least = self.settings.min_coverage * usual
        detail = f"`rank` knows the item of {self.coverage:.0%} of the rows, and must know {least:.0%}."
        if self.coverage < least:
            detail += " Check `export.live_items` and the item table, or lower `gate.min_coverage` once."
        return _check("rank knows the items", self.coverage >= least, detail)

    def _calibration(self) -> Check:
        """Lost clicks in training lower every score, which no ranking metric shows."""
        weight = row_weights(self.rows, WEIGHT)
        weight /= weight.mean()
        rate = np.mean(weight * self.rows[LABEL].to_numpy())
        means = [np.mean(weight * scores["probability"].to_numpy()) for scores in (self.candidate, self.live) if scores]
        error, *live_error = (abs(logit(mean) - logit(rate)) for mean in means)
        # The rows of one item err together.
        errors = pd.Series(weight * (self.candidate["probability"].to_numpy() - self.rows[LABEL].to_numpy()))
        by_item = (errors - errors.mean()).groupby(hash_text(self.rows[ITEM])).sum()
        chance = 2 * np.linalg.norm(by_item) / (len(self.rows) * rate * (1 - rate))
        passed = error - chance <= max([np.log(self.settings.max_miscalibration), *live_error])
        detail = f"The mean probability is {means[0]:.3f}, and the positive rate {rate:.3f}."
        detail += f" The live model's is {means[1]:.3f}." if live_error else ""
        return _check("calibration", passed, detail)

    def _label_drift(self, version: Version) -> Check:
        """A model trained on corrupted labels wins on its own test rows, so the labels themselves are checked."""
        before = features_of(version.folder).schema.positive_rate
        rates = {
            "the gate's rows": np.average(self.rows[LABEL].to_numpy(), weights=row_weights(self.rows, WEIGHT)),
            "the candidate's training": self.store.schema.positive_rate,
        }
        passed = all(
            abs(logit(rate) - logit(before)) <= np.log(self.settings.max_label_drift) for rate in rates.values()
        )
        now = ", ".join(f"{rate:.3f} in {where}" for where, rate in rates.items())
        detail = f"The positive rate was {before:.3f} in the live model's training; it is {now}."
        return _check("label drift", passed, detail)

    def _live_model_holds(self, version: Version, ours: pd.DataFrame, theirs: pd.DataFrame) -> Iterator[Check]:
        """Corrupt labels make the live model collapse. So does age, but then it beats chance, and a new one holds."""
        reported = (version.metadata.metrics.get(split, {}).get("score", {}) for split in ("test", "validation"))
        usual = version.release.gauc or next((metrics["gauc"] for metrics in reported if metrics.get("gauc")), None)
        if usual:
            new, old = (mean_of(requests, "gauc") for requests in (ours, theirs))
            least = 0.5 + (1 - self.settings.max_collapse) * (usual - 0.5)
            passed = old["high"] >= least or (old["low"] > 0.5 and new["low"] >= least)
            detail = f"Its GAUC was {usual:.4f}, and is {describe(old)} on these rows."
            yield _check("live model holds", passed, detail if passed else f"{detail} The labels are likely corrupt.")
