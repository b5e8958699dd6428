"""The study of Yang et al. (RecSys 2018): how far AOA and SNIPS are from a test on random items."""

from collections.abc import Iterable, Iterator
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from ldri_tf import progress
from ldri_tf.datasets.ratings import Ratings, read_ratings
from ldri_tf.errors import InputError
from ldri_tf.evaluation.estimators import GAMMAS, Estimator
from ldri_tf.evaluation.positives import catalogue_ranks
from ldri_tf.evaluation.propensities import fit_gamma, from_popularity
from ldri_tf.models.implicit import RECOMMENDERS
from ldri_tf.training.retrieval import Retriever

HELD_OUT_FRACTION, LIKED_FROM, _TOP = 0.3, 4, 50


class Study(TypedDict):
    """`tables` is by title, then by recommender, then by estimator."""

    about: str
    dropped_cells: int
    tables: dict[str, Any]


def run_study(folder: str, seeds: Iterable[int]) -> Study:
    """Each recommender's error for each estimator, as a mean over the seeds."""
    ratings = read_ratings(folder)
    twice = (ratings.chosen > 0) & (ratings.random > 0)
    ratings = ratings._replace(chosen=np.where(twice, 0, ratings.chosen), random=np.where(twice, 0, ratings.random))
    rows = pd.DataFrame(row for seed in seeds for row in _one_draw(ratings, seed))
    tables = {}
    for metric, of_metric in rows.groupby("metric", sort=False):
        for column, title in {"mae": "error per user", "gap": "error of the mean"}.items():
            errors = of_metric.pivot_table(column, "model", "estimator", sort=False)
            tables[f"{metric}: {title}"] = errors.to_dict("index")
    tables["fitted"] = rows.groupby("model", sort=False)[["gamma"]].mean().to_dict("index")
    about = (
        f"{ratings.name}: ratings of {LIKED_FROM} or more are likes. {HELD_OUT_FRACTION:.0%} of the catalogue is held "
        f"out for each user, and the {twice.sum()} cells that are in both matrices are dropped. Errors are against "
        f"AOA on the random items, over {rows['users'].mean():.0f} users and {rows['seed'].nunique()} draws. "
        "Recall is that of the top tenth."
    )
    return {"about": about, "dropped_cells": int(twice.sum()), "tables": tables}


def _one_draw(ratings: Ratings, seed: int) -> Iterator[dict[str, Any]]:
    users, items = ratings.chosen.shape
    count = round(HELD_OUT_FRACTION * items)
    held = np.random.default_rng(seed).permuted(np.tile(np.arange(items) < count, (users, 1)), axis=1)
    liked, truly_liked = ratings.chosen >= LIKED_FROM, ratings.random >= LIKED_FROM
    tested = truly_liked.any(axis=1) & ((ratings.random > 0) & ~truly_liked).any(axis=1)
    tested &= (liked & held).any(axis=1) & (liked.sum(axis=1) >= 2)
    if not tested.any():
        raise InputError(f"{ratings.name} has no user with likes in both parts, so there is nothing to compare.")
    popularity = (liked & ~held).sum(axis=0)
    for name in RECOMMENDERS:
        progress.say(f"study: {name}, seed {seed}")
        trained_users, trained_items = np.nonzero(liked & ~held)
        model = Retriever(trained_users, trained_items, name, catalogue=range(items), seed=seed).fit()
        truth = _estimator(model, truly_liked & tested[:, None], ratings.random > 0).aoa()
        observed = liked & held & tested[:, None]
        biased, (user, item) = _estimator(model, observed, held), np.nonzero(observed)
        estimates = {"AOA": biased.aoa()}
        estimates |= {f"gamma {gamma:g}": biased.snips(from_popularity(popularity[item], gamma)) for gamma in GAMMAS}
        if ratings.propensities is not None:
            estimates["supplied"] = biased.snips(ratings.propensities[user, item])
        shown = np.bincount(model.recommend(model.users, _TOP)["item"], minlength=items)
        about = {"model": name, "seed": seed, "users": tested.sum(), "gamma": fit_gamma(popularity, shown)}
        for estimator, estimate in estimates.items():
            for metric, error in (estimate - truth).items():
                errors = {"mae": error.abs().mean(), "gap": abs(error.mean())}
                yield about | {"estimator": estimator, "metric": metric} | errors


def _estimator(model: Retriever, positives: np.ndarray, candidates: np.ndarray) -> Estimator:
    """Ranks the positives among the candidates. Both are masks of users by items."""
    user, item = np.nonzero(positives)
    items = positives.shape[1]
    ranks = catalogue_ranks(lambda some: np.where(candidates[some], model.scores(some), np.nan), user, item, items)
    estimator = Estimator(pd.DataFrame(ranks | {"user": user}), ks=[])
    # Lists differ in length, so the cut is a fraction of each, and a rank on the cut counts in part.
    recall = np.clip((ranks["candidates"] / 10 - ranks["above"]) / ranks["tied"], 0, 1)
    # AUC = 1 - Z / M would put a random ranking 1 / (2 M) below a half, and M differs between the two tests.
    estimator.gains = {"recall": recall, "auc": estimator.gains["auc"] + 0.5 / ranks["candidates"]}
    return estimator
