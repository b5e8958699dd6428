"""Everything that metrics.json says about one held-out split."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import pandas as pd
import pyarrow as pa

from ldri_tf.config.release import Evaluation
from ldri_tf.evaluation.bootstrap import estimate, paired_difference
from ldri_tf.evaluation.chunks import user_chunks
from ldri_tf.evaluation.estimators import estimates
from ldri_tf.evaluation.logging_policy import LoggingPolicy
from ldri_tf.evaluation.metrics import Scorecard, average, count_users, per_request
from ldri_tf.evaluation.rules import RULES
from ldri_tf.evaluation.slices import Calibration, Slices
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.schema import BASE_SCORE, ONE_CURVE, SCORES

NEVER_REFRESHED = "never_refreshed"
_RIVALS = (NEVER_REFRESHED, BASE_SCORE, ONE_CURVE)


def measure_split(
    batches: Iterable[pa.Table],
    store: FeatureStore,
    settings: Evaluation,
    fitted_output: str,
    policy: LoggingPolicy | None,
) -> dict[str, Any]:
    """The split's part of metrics.json, whose keys docs/evaluation.md lists.

    Args:
        batches: Its scored table, which is read in chunks of whole users.
        policy: What chose the rows, unless chance did.
    """
    schema, ks = store.schema, settings.k
    cards = {score: Scorecard(score, ks, policy is not None, schema.clicks_only) for score in SCORES}
    slices, calibration = Slices(("score", "matching"), max(ks), schema), Calibration()
    others: dict[str, list[pd.DataFrame]] = defaultdict(list)
    within_context: dict[str, list[pd.DataFrame]] = defaultdict(list)
    for chunk in user_chunks(batches):
        if policy:
            chunk = chunk.append_column("weight", [policy.weights(chunk)])
        rankings = {
            name: card.add(chunk, "probability" if name == fitted_output else None) for name, card in cards.items()
        }
        slices.add(chunk, rankings)
        calibration.add(chunk)
        for name in {*RULES, *_RIVALS}.intersection(chunk.column_names):
            others[name].append(per_request(chunk, name, ks))
        for name in SCORES if "context" in chunk.column_names else ():
            within_context[name].append(per_request(chunk, name, [], ["context"]))

    requests = {name: card.requests for name, card in cards.items()} | {n: pd.concat(p) for n, p in others.items()}
    ours, measure = requests["score"], "mrr" if schema.clicks_only else "weighted_gauc" if policy else "gauc"
    result: dict[str, Any] = {name: card.result() for name, card in cards.items()}
    for name, parts in within_context.items():
        result[name]["gauc_within_context"] = average(pd.concat(parts))["gauc"]
    result |= {name: average(requests[name]) for name in _RIVALS if name in requests}
    result["rules"] = rules = {name: average(requests[name]) for name in RULES}
    best_rule = max(RULES, key=lambda name: rules[name][measure] or 0)

    compared = list(dict.fromkeys([measure, "gauc", f"ndcg@{max(ks)}"]))
    result |= {"measure": measure, "best_rule": best_rule, "counts": count_users(ours, ks)}
    result["intervals"] = {metric: estimate(ours, metric) for metric in compared}
    rivals = {"adjustment": "matching", "against_best_rule": best_rule}
    if schema.base_score:  # Its curves have levels too, which Policy 2 keeps.
        rivals |= {"adjustment": "score_iter", "against_base_score": BASE_SCORE, "against_one_curve": ONE_CURVE}
    for key, rival in rivals.items():
        result[key] = {metric: paired_difference(ours, requests[rival], metric) for metric in compared}
    if policy:
        result["estimators"] = {
            name: estimates(card.positives, ks, policy.exposure, policy.source, settings.clip)
            for name, card in cards.items()
        }
    if not schema.clicks_only:
        result["calibration"] = calibration.result()
    return result | {"slices": slices.result(), "new_items": slices.new_items()}
