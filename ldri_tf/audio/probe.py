"""`ldri audio probe`: how well frozen audio features predict the user's labels."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.model_selection import train_test_split

from ldri_tf import progress
from ldri_tf.audio.baselines import BASELINES, baseline_features
from ldri_tf.audio.classifier import fit_classifier, measure, reducer
from ldri_tf.audio.clips import item_of
from ldri_tf.audio.embedding import clip_means, open_model, snippet_features, snippet_positions
from ldri_tf.audio.settings import Snippets
from ldri_tf.audio.training import load_encoder
from ldri_tf.errors import InputError, examples, quote
from ldri_tf.evaluation.results import ProbeResults, TimeSlot
from ldri_tf.io.frames import Kind, read_frame, refuse_row

_MOST_CLASSES = 10


def probe(
    folder: str,
    labels: Any,
    columns: Sequence[str],
    *,
    baselines: Sequence[str] = ("untrained", "mfcc"),
    vectors: str | None = None,
    minutes: Sequence[float] = (),
    course: str | None = None,
    pca: int | None = None,
    model: str | None = None,
    seed: int = 0,
) -> ProbeResults:
    """A linear probe: how well logistic regression on frozen features predicts your labels, beside baselines.

    Args:
        folder: The folder that `prepare` made.
        labels: A table with `item` or `path`, the label `columns`, and perhaps `split` (train or test).
        columns: The labels. A numeric one with over ten values becomes its top quarter against its bottom quarter.
        baselines: Any of `untrained`, `mfcc`, `ae`, `vae`, `is09` and `is13`.
        vectors: A column of other vectors, such as a transcript's, to try alone and joined to ALPR's.
        minutes: Also use only each item's first N minutes, for each N.
        course: A column with two groups. Adds each two-class label's predicted course over time in both.
        pca: Keep this many principal components.
        model: Another folder, whose networks embed this folder's clips.
        seed: For the split and the baselines.

    Returns:
        Under `labels`, by label and then by feature: the test `accuracy` with its 95% interval from `low` to `high`,
        `auc`, the `cross-validated` accuracy and the number of `test clips`. Under `courses`, the slots of time.

    Example:
        >>> from ldri_tf import audio
        >>> _ = audio.prepare(["sounds"], "runs/alpr", size="small", overrides={"width": 2})
        >>> _ = audio.train("runs/alpr", steps=2)
        >>> results = audio.linear_probe("runs/alpr", "labels.csv", ["lively"], baselines=[])
        >>> results["labels"]["lively"]["alpr"]["test clips"]
        10
    """
    if unknown := set(baselines) - set(BASELINES):
        raise InputError(f"There is no baseline {examples(unknown)}. Use {', '.join(BASELINES)}.")
    snippets, networks = open_model(folder, model)
    table = _read_labels(labels, snippets, [*columns, *([course] if course else [])], vectors)
    tasks = {column: _task(table, column, seed) for column in columns}
    if course and table.loc[table[course] != "", course].nunique() != 2:
        raise InputError(f"{table.attrs['name']}, column {quote(course)} must have two groups for --course.")
    learner = load_encoder(networks)
    features = {"alpr": clip_means(snippet_features(learner, snippets), snippets)}
    for first in minutes:
        features[f"alpr, first {first:g} min"] = clip_means(snippet_features(learner, snippets), snippets, first)
    for name in baselines:
        progress.say(f"audio: baseline {name}")
        features[name] = clip_means(baseline_features(name, snippets, networks.history[-1]["steps"], seed), snippets)
    parts = {name: [matrix[table["clip"]]] for name, matrix in features.items()}
    if vectors:
        parts[vectors] = [np.nan_to_num(np.stack(list(table[vectors])))]
        parts[f"{vectors} + alpr"] = parts[vectors] + parts["alpr"]
    results: ProbeResults = {"labels": {}, "courses": {}}
    for column, (target, train, test) in tasks.items():
        results["labels"][column] = {}
        for name, matrices in parts.items():
            reducers = [reducer(matrix[train], pca) for matrix in matrices]
            reduced = np.hstack([step.transform(matrix) for step, matrix in zip(reducers, matrices, strict=True)])
            classifier = fit_classifier(reduced[train], target[train])
            results["labels"][column][name] = measure(classifier, reduced[test], target[test])
            if course and name == "alpr" and len(classifier.classes_) == 2:
                batches = map(reducers[0].transform, snippet_features(learner, snippets))
                chances = np.concatenate([classifier.predict_proba(batch)[:, 1] for batch in batches])
                slots = _course(chances, snippets, table.set_index("clip")[course])
                results["courses"][f"{column} = {classifier.classes_[1]}"] = list(slots)
    return results


def _read_labels(source: Any, snippets: Snippets, columns: Sequence[str], vectors: str | None) -> pd.DataFrame:
    kinds: dict[str, Kind] = dict.fromkeys(["item", "path", "split", *columns], "text")
    if vectors:
        kinds[vectors] = "vector"
    table = read_frame(source, kinds, optional=["item", "path", "split"])
    if numeric := [column for column in columns if _is_numeric(table[column])]:
        table[numeric] = read_frame(source, dict.fromkeys(numeric, "number"))[numeric]
    if "item" not in table and "path" not in table:
        raise InputError(f"{table.attrs['name']} needs an `item` or a `path` column, to say which clip each row is.")
    key, clips = "item" if "item" in table else "path", snippets.clips
    table["clip"] = pd.Index(clips["item"]).get_indexer(table["item"] if key == "item" else table["path"].map(item_of))
    if (table["clip"] < 0).all():
        raise InputError(f"No row of {table.attrs['name']} has audio. The clips are {examples(clips['item'][:6])}.")
    if lost := (table["clip"] < 0).sum():
        progress.say(f"audio: {lost} labelled rows have no audio, and are left out")
    table = table[table["clip"] >= 0].sort_values("clip", ignore_index=True)
    refuse_row(table, table["clip"].duplicated(), key, "is labelled twice. Keep one row")
    if vectors:
        empty = table[vectors].map(lambda vector: vector is None or not len(vector))
        refuse_row(table, empty, key, f"has no {vectors}. Fill it in")
    return table


def _is_numeric(text: pd.Series) -> bool:
    filled = text[text != ""]
    return filled.nunique() > _MOST_CLASSES and filled.str.fullmatch(r"[-+]?[\d.,]+(e[-+]?\d+)?").mean() > 0.5


def _task(table: pd.DataFrame, column: str, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's class, and the rows to train and to test on: by `split`, or else 60 to 40."""
    target, numbers = table[column].to_numpy(object), table[column]
    if numbers.dtype == float:
        low, high = numbers.quantile([0.25, 0.75])
        target = np.select([numbers <= low, (numbers >= high) & (numbers > low)], ["bottom quarter", "top quarter"], "")
    rows = np.flatnonzero(target != "")
    try:
        if "split" in table:
            train, test = (rows[table["split"].str.lower().to_numpy()[rows] == split] for split in ("train", "test"))
        else:
            train, test = train_test_split(rows, test_size=0.4, stratify=target[rows], random_state=seed)
        sizes = pd.Series(target[train]).value_counts()
        if len(sizes) >= 2 and sizes.min() >= 2 and len(test):
            return target, train, test
    except ValueError:
        pass
    raise InputError(f"{table.attrs['name']}, column {quote(column)} needs two classes with training and test clips.")


def _course(chances: np.ndarray, snippets: Snippets, groups: pd.Series) -> Iterator[TimeSlot]:
    """For each slot of time: each group's mean prediction with its standard error, and a t-test between them."""
    clip, place = snippet_positions(snippets)
    rows = pd.DataFrame({"chance": chances.astype(float), "slot": place, "group": groups.reindex(clip).to_numpy()})
    for slot, in_slot in rows[rows["group"] != ""].dropna().groupby("slot"):
        both = {str(group): values for group, values in in_slot.groupby("group")["chance"] if len(values) > 1}
        if len(both) == 2:
            p_value = float(np.nan_to_num(stats.ttest_ind(*both.values(), equal_var=False).pvalue, nan=1))
            means = {group: {"mean": values.mean(), "standard_error": values.sem()} for group, values in both.items()}
            yield {"seconds": slot * snippets.sizes.seconds, "groups": means, "p": p_value}
