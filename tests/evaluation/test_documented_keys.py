"""docs/evaluation.md lists the keys of metrics.json."""

import json
import re

from tests.support import ROOT, train

PLACEHOLDERS = {
    "SPLIT": "validation|test|random_exposure",
    "SCORE": "score|score_iter|matching",
    "ESTIMATOR": "aoa|snips",
    "METRIC": r"g?auc|mrr|weighted_gauc|log_loss|gauc_within_context|dcg|(recall|map|ndcg|hr|paper_ndcg|dcg)@\d+",
    "RULE": "newest first|trending|most popular",
    "NAME": "[^/]+",
    "K": r"\d+",
}


def documented():
    """A pattern for each key in the table, whose rows are: the parent, its keys, their meaning."""
    section = (ROOT / "docs/evaluation.md").read_text().partition("## metrics.json")[2].partition("\n## ")[0]
    for parents, keys in re.findall(r"^\|([^|]*)\| (`[^|]*)\|", section, re.MULTILINE):
        for parent in re.findall("`(.+?)`", parents) or [""]:
            for key in re.findall("`(.+?)`", keys):
                path = f"{parent}.{key}".strip(".").replace(".", "/")
                yield re.sub("[A-Z]+", lambda word: f"({PLACEHOLDERS[word[0]]})", path)


def leaves(value, path=()):
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = value[0]
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from leaves(inner, (*path, key))
    else:
        yield "/".join(path)


def test_the_list_is_a_runs_keys(news, tmp_path):
    settings = {"interactions.random_exposure": news["interactions"]["path"][::3], "evaluation.catalogue_users": 2}
    metrics = train(news, tmp_path, settings | {"training.epochs": 1, "activity.enabled": True}, "evaluate").metrics
    for split in metrics["validation"], metrics["test"]:  # It is documented as one more score's estimates.
        split["estimators"]["score_iter"] = split["whole_catalogue"]
        split["whole_catalogue"] = None
    on_base = json.loads((ROOT / "tests/fixtures/format-3-base-score/metrics.json").read_text())
    patterns, real = list(documented()), [*leaves(metrics), *leaves({"test": on_base["test"]})]
    assert [key for key in real if not any(re.fullmatch(pattern, key) for pattern in patterns)] == []
    assert [pattern for pattern in patterns if not any(re.fullmatch(pattern, key) for key in real)] == []
