"""The `evaluate` stage: score the held-out splits, and measure them."""

from typing import Any

import pyarrow as pa

from ldri_tf import progress
from ldri_tf.artifacts.run_folder import FORMAT, Prepared, RunFolder, Scored, Trained
from ldri_tf.config import Config
from ldri_tf.data.splits import RANDOM_EXPOSURE
from ldri_tf.evaluation.curves import rises
from ldri_tf.evaluation.estimators import estimates
from ldri_tf.evaluation.held_out import measure_split
from ldri_tf.evaluation.logging_policy import LoggingPolicy
from ldri_tf.io import stored
from ldri_tf.workflow import fingerprints


def evaluate(config: Config, run: RunFolder, prepared: Prepared, trained: Trained) -> Scored:
    wanted = fingerprints.of_evaluate(config, trained)
    if current := run.find(Scored, wanted):
        progress.say("evaluate: up to date, skipped")
        return current

    from ldri_tf.models.storage import load_method
    from ldri_tf.training.ageing import ageing_curves
    from ldri_tf.training.inputs import open_records
    from ldri_tf.training.scoring import HeldOutRows, traced_score

    method, store, settings = load_method(trained), trained.features, config.evaluation
    splits = [name for name in ("validation", "test", RANDOM_EXPOSURE) if name in prepared.splits]
    with run.writing(Scored, wanted) as result, open_records(prepared) as records:
        score = traced_score(method, records.schema)
        with progress.bar("evaluate", sum(prepared.splits[name].rows for name in splits)) as advance:
            for split in splits:
                uri, rows = result.table_uri(split), HeldOutRows(prepared, records, split)
                stored.save_parts(uri, rows.scored(score, method.fitted_output, for_report=True))
                is_logged = split != RANDOM_EXPOSURE and not store.schema.clicks_only
                policy = LoggingPolicy.estimate(stored.batches(uri), store, settings) if is_logged else None
                result.metrics[split] = measure_split(
                    stored.batches(uri), store, settings, method.fitted_output, policy
                )
                if settings.catalogue_users and policy:
                    from ldri_tf.export.catalogue_ranks import rank_positives

                    positives = rank_positives(method, store, prepared, split, config)
                    found = estimates(positives, settings.k, policy.exposure, policy.source, settings.clip)
                    result.metrics[split]["whole_catalogue"] = found
                advance(prepared.splits[split].rows)
        curves = ageing_curves(score, store, records)
        result.model, result.curves_rise = trained.fingerprint, rises(curves)
        stored.save(result.curves_uri, pa.Table.from_pandas(curves))
    return result


def summarise(config: Config, prepared: Prepared, trained: Trained, scored: Scored) -> dict[str, Any]:
    """The contents of metrics.json."""
    return {
        "format": FORMAT,
        "fingerprint": scored.fingerprint,
        "method": config.model.method,
        "backbone": None if config.model.base_score else config.model.backbone,
        "positives_only": config.interactions.positives_only,
        "curves_rise": scored.curves_rise,
        **scored.metrics,
        "data": describe_data(prepared),
        "training": {"best_epoch": trained.best_epoch, "history": trained.history},
    }


def describe_data(prepared: Prepared) -> dict[str, Any]:
    splits = {name: split.model_dump(exclude={"shards"}) for name, split in prepared.splits.items()}
    return {"counts": {"rejected": 0} | prepared.counts, "splits": splits}
