"""Whether a candidate may replace the live model."""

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
from ldri_tf.evaluation.metrics import average, per_group
from ldri_tf.evaluation.trivial import TRIVIAL, TrivialRankers
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.kinds import is_category
from ldri_tf.features.schema import ITEM, LABEL, RELEASED, TIME, USER
from ldri_tf.release.drift import drift, features_of
from ldri_tf.release.evidence import FEWEST_USERS, describe, gauc_change, not_clearly_worse, shown_not_worse, user_mean
from ldri_tf.release.gate_rows import score_in_subprocess, unseen_rows
from ldri_tf.release.registry import Registry, Version
from ldri_tf.release.verdict import Check, Verdict, verdict_of

_MORE_ROWS = "Give the run test days (`split.test_days: 1`), or pass later labelled rows with --rows FILE."


def evaluate_candidate(
    run: RunFolder, export: str, registry: Registry, settings: Gate, given_rows: Sequence[Any]
) -> Verdict:
    """The verdict on an export, with every check and its figures."""
    live = registry.stable
    exports = [export, live.folder] if live else [export]
    rows = unseen_rows(run, [metadata for folder in exports if (metadata := versions.metadata(folder))], given_rows)
    if rows is None:
        detail = f"There are no labelled rows that neither model was trained on. {_MORE_ROWS}"
        return verdict_of([_check("rows", False, detail)], export, registry.base)
    scores, failure = score_in_subprocess(rows, exports)
    if not scores:
        return verdict_of([_check("loads", False, f"The export does not serve: {failure}.")], export, registry.base)
    trial = Trial(rows, run.require(Trained).features, settings, *scores)
    checks = [_check("loads", True, "A fresh process loaded the export, and scored through both signatures.")]
    if live and trial.live is None:
        detail = f"Version {live.number} cannot score these rows: {failure}. Roll it back, or push to a new base path."
        checks.append(_check("live model", False, detail))
    else:
        checks += trial.checks(live)
    verdict = verdict_of(checks, export, registry.base)
    verdict["rows"], verdict["coverage"] = len(rows), trial.coverage
    verdict["gauc"] = average(trial.users(trial.candidate["score"]))["gauc"]
    if live:
        verdict["live_version"] = live.number
        verdict["drift"] = drift(features_of(live.folder), rows) if live.metadata.data else None
    return verdict


def _check(name: str, passed: bool, detail: str) -> Check:
    return Check(name=name, passed=bool(passed), detail=detail, gauc_change=None)


@dataclass
class Trial:
    """The gate's rows, and what `smoke_test` made of them with each model."""

    rows: pa.Table
    store: FeatureStore
    settings: Gate
    candidate: pa.Table
    live: pa.Table | None = None

    def users(self, score: Any, mask: np.ndarray | None = None) -> pd.DataFrame:
        table = pa.table({"user": self.rows[USER], "label": self.rows[LABEL], "score": score})
        return per_group(table if mask is None else table.filter(mask), "score", [])

    @property
    def coverage(self) -> float:
        return float(self.candidate["known"].to_numpy().mean())

    def checks(self, version: Version | None) -> Iterator[Check]:
        users = self.users(self.candidate["score"])
        if (count := users["gauc"].count()) < FEWEST_USERS:
            needed = f"about {len(self.rows) * 1000 // count:,} rows would do" if count else "check the labels"
            yield _check("rows", False, f"Only {count} users have both labels: {needed}. {_MORE_ROWS}")
            return
        if version is None or self.live is None:
            yield from self._against_rules(users)
        else:
            yield from self.against_live()
            if version.metadata.data:
                yield self._label_drift(version)
                yield from self._live_model_holds(version, users, self.users(self.live["score"]))
        yield self._coverage(version)
        yield self._calibration()

    def _not_worse(self, name: str, users: pd.DataFrame, others: pd.DataFrame) -> Check:
        change = gauc_change(users, others)
        return shown_not_worse(name, change, self.settings.tolerance, self.settings.margin, len(self.rows))

    def _against_rules(self, users: pd.DataFrame) -> Iterator[Check]:
        rules = TrivialRankers(self.store)(pa.table({"item": self.rows[ITEM], RELEASED: self.rows[RELEASED]}))
        for name in TRIVIAL:
            check = self._not_worse(f"against {name}", users, self.users(rules[name]))
            if name == "random" and check["gauc_change"] and check["gauc_change"]["low"] <= 0:
                check["passed"] = False
                check["detail"] += " A first model must clearly beat chance."
            yield check

    def against_live(self) -> Iterator[Check]:
        candidate, live, settings = self.candidate, self.live, self.settings
        assert live is not None
        if candidate["score"].equals(live["score"]):
            yield _check("against live", True, "Every score is the live model's.")
        else:
            yield self._not_worse("against live", self.users(candidate["score"]), self.users(live["score"]))
        # The other comparisons share one 5% chance of a false alarm.
        compared = {"rank against live": (self.users(candidate["rank"]), self.users(live["rank"]), settings.tolerance)}
        for name, mask in self._slices():
            if mask.any() and (sliced := self.users(candidate["score"], mask))["gauc"].count() >= FEWEST_USERS:
                compared[f"slice: {name}"] = sliced, self.users(live["score"], mask), settings.slice_tolerance
        for name, (ours, theirs, tolerance) in compared.items():
            yield not_clearly_worse(name, gauc_change(ours, theirs, 1 - 0.05 / len(compared)), tolerance)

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
        rate = self.rows[LABEL].to_numpy().mean()
        means = [scores["probability"].to_numpy().mean() for scores in (self.candidate, self.live) if scores]
        error, *live_error = (abs(logit(mean) - logit(rate)) for mean in means)
        passed = error <= max([np.log(self.settings.max_miscalibration), *live_error])
        detail = f"The mean probability is {means[0]:.3f}, and the positive rate {rate:.3f}."
        detail += f" The live model's is {means[1]:.3f}." if live_error else ""
        return _check("calibration", passed, detail)

    def _label_drift(self, version: Version) -> Check:
        """A model trained on corrupted labels wins on its own test rows, so the labels themselves are checked."""
        trained, schema = version.metadata.data["train"], self.store.schema
        before = trained.positives / trained.rows
        rates = {
            "the gate's rows": self.rows[LABEL].to_numpy().mean(),
            "the candidate's training": schema.train_positives / schema.train_rows,
        }
        passed = all(
            abs(logit(rate) - logit(before)) <= np.log(self.settings.max_label_drift) for rate in rates.values()
        )
        now = ", ".join(f"{rate:.3f} in {where}" for where, rate in rates.items())
        detail = f"The positive rate was {before:.3f} in the live model's training; it is {now}."
        return _check("label drift", passed, detail)

    def _live_model_holds(self, version: Version, users: pd.DataFrame, live_users: pd.DataFrame) -> Iterator[Check]:
        """Corrupt labels make the live model collapse. So does age, but then it beats chance, and a new one holds."""
        reported = (version.metadata.metrics.get(split, {}).get("score", {}) for split in ("test", "validation"))
        usual = version.release.gauc or next((metrics["gauc"] for metrics in reported if metrics.get("gauc")), None)
        if usual:
            new, old = (user_mean(table["gauc"].to_numpy(), table["rows"].to_numpy()) for table in (users, live_users))
            least = 0.5 + (1 - self.settings.max_collapse) * (usual - 0.5)
            passed = old["high"] >= least or (old["low"] > 0.5 and new["low"] >= least)
            detail = f"Its GAUC was {usual:.4f}, and is {describe(old)} on these rows."
            yield _check("live model holds", passed, detail if passed else f"{detail} The labels are likely corrupt.")
