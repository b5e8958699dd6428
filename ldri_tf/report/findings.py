"""What a run's evidence supports, in plain words."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ldri_tf.config.model import BASELINE
from ldri_tf.report.tables import HELD_OUT

if TYPE_CHECKING:
    from ldri_tf.evaluation.results import Estimate

LEAST_EFFECT = 0.005
"""A smaller change in the measure is not called a gain or a loss, however certain it is."""
_MEASURES = {"gauc": "GAUC", "weighted_gauc": "exposure-weighted GAUC", "mrr": "MRR"}
_FANS = "without random exposures, old items that are shown to their fans look the same as items that improve with age"


def verdict(metrics: Mapping[str, Any]) -> str:
    """What the held-out rows show, in a few sentences.

    Args:
        metrics: `Model.metrics`, or the contents of metrics.json.

    Returns:
        How the ranker does against the best simple rule, what its age term changes, and how the share of new items
        in the top places moves. It speaks of the random-exposure rows, or else the test or validation rows.

    Example:
        >>> from ldri_tf.report import verdict
        >>> verdict(ldri_tf.load("runs/news").metrics).startswith("On the test rows the ranker")
        True
    """
    split = telling_split(metrics)
    if split is None:
        return "No held-out request has both a positive and a negative row, so nothing was measured."
    if "measure" not in metrics[split]:
        return "This run was evaluated without simple rules to compare with. Run `ldri evaluate` for a verdict."
    return " ".join(_sentences(metrics, split))


def telling_split(metrics: Mapping[str, Any]) -> str | None:
    return next((split for split in HELD_OUT[::-1] if split in metrics and metrics[split]["adjustment"]["gauc"]), None)


def gains_from_age(metrics: Mapping[str, Any], split: str) -> bool:
    """In logged impressions, a gain that comes from favouring older items is what their fans alone would give."""
    results = metrics[split]
    is_confounded = results["measure"] == "weighted_gauc"
    favours_new = results["new_items"]["score"] > results["new_items"]["matching"]
    return _direction(results["adjustment"][results["measure"]]) > 0 and (favours_new or not is_confounded)


def _direction(change: "Estimate") -> int:
    if abs(change["mean"]) < LEAST_EFFECT or change["low"] <= 0 <= change["high"]:
        return 0
    return 1 if change["mean"] > 0 else -1


def _size(change: "Estimate") -> str:
    return f"{change['mean']:+.3f}, 95% interval {change['low']:+.3f} to {change['high']:+.3f}"


def _sentences(metrics: Mapping[str, Any], split: str) -> Iterator[str]:
    results = metrics[split]
    measure, rule, new = results["measure"], results["best_rule"], results["new_items"]
    lead, change = results["against_best_rule"][measure], results["adjustment"][measure]
    ours, theirs = results["score"][measure], results["rules"][rule][measure]
    outcome = {1: "beats", 0: "is not clearly different from", -1: "loses to"}[_direction(lead)]
    yield (
        f"On the {split.replace('_', '-')} rows the ranker {outcome} the best simple rule, {rule}: "
        f"{_MEASURES[measure]} is {ours:.3f} against {theirs:.3f} ({_size(lead)})."
    )
    if "against_base_score" in results:
        yield from _against_base_score(metrics, split)
    elif metrics["method"] == BASELINE:
        yield f"The method is `{BASELINE}`, which has no age term."
    else:
        if gains_from_age(metrics, split):
            yield f"The age term improves the ranking ({_size(change)})."
        elif _direction(change) > 0:
            yield f"The age term fits these rows ({_size(change)}), but by favouring older items, which shows no gain."
        elif _direction(change) < 0:
            yield f"The age term makes the ranking worse ({_size(change)})."
        else:
            yield f"The age term makes no clear difference of {LEAST_EFFECT} or more ({_size(change)})."
        yield (
            f"Items under {new['younger_than']} {new['unit']}{'s' if new['younger_than'] > 1 else ''} old take "
            f"{new['score']:.1%} of the top places with it, and {new['matching']:.1%} without."
        )
    if metrics["positives_only"]:
        yield (
            "The log has clicks alone, so interest cannot be told from exposure: the curves are clicks per live item, "
            "and the scores are not probabilities."
        )
    elif metrics["curves_rise"] and "random_exposure" not in metrics:
        yield f"A curve rises with age, which may be its fans: {_FANS}."


def _against_base_score(metrics: Mapping[str, Any], split: str) -> Iterator[str]:
    results = metrics[split]
    measure = results["measure"]
    alone, single, age = (results[key][measure] for key in ("against_base_score", "against_one_curve", "adjustment"))
    outcome = {1: "better than", 0: "not clearly different from", -1: "worse than"}
    yield (
        f"It is {outcome[_direction(alone)]} your ranker alone ({_size(alone)}), and {outcome[_direction(single)]} "
        f"your ranker with one age curve for all items ({_size(single)})."
    )
    if _direction(age) > 0 and _direction(alone) > 0:
        if not gains_from_age(metrics, split):
            yield "That comes from favouring older items, which their fans alone would explain."
    elif age["high"] < 2 * LEAST_EFFECT:
        yield "Your ranker already handles age, or these items do not age: the curves add nothing worth serving."
    else:
        yield "These rows are too few to show whether your ranker already handles age."
