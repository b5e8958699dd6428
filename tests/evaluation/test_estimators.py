import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata

import ldri_tf
from benchmarks import estimators as simulations
from ldri_tf.comparison.study import run_study
from ldri_tf.config.data import Interval
from ldri_tf.datasets.ratings import read_ratings
from ldri_tf.evaluation import positives, propensities
from ldri_tf.evaluation.estimators import Estimator
from ldri_tf.features.intervals import DAY, Intervals
from tests.support import heavy_libraries_after, train

ONE_USER = pd.DataFrame({"user": "u", "item": list("abcd"), "label": [1, 0, 1, 0], "score": [4, 3, 2, 1]})


def test_the_four_gains():
    found = ldri_tf.metrics(ONE_USER, k=[2])["aoa"]
    assert [found[name] for name in ("auc", "dcg", "dcg@2", "recall@2")] == pytest.approx([0.5, 0.75, 0.5, 0.5])


def test_popularity_propensities_count_an_unseen_item_once():
    training = pd.DataFrame({"item": list("aaaab"), "label": [1, 1, 1, 1, 0]})
    found = ldri_tf.metrics(ONE_USER, k=[1], train=training, gamma=1)
    assert (found["aoa"]["recall@1"], found["snips"]["recall@1"]) == pytest.approx((0.5, 0.2))
    assert found["weights"]["effective_sample_size"] == pytest.approx(1.25**2 / (1 + 1 / 16))
    assert found["sensitivity"]["gamma=3"]["recall@1"] == pytest.approx(1 / 17)
    assert ldri_tf.metrics(ONE_USER, k=[1], train=training, gamma=-1)["snips"]["recall@1"] == 0.5


def test_the_talks_example():
    estimator = Estimator(pd.DataFrame({"user": [0] * 11, "above": 0, "tied": 1, "candidates": 1}), [])
    estimator.gains = {"c": np.array([0.8] * 10 + [0.5])}
    assert estimator.aoa()["c"][0] == pytest.approx(0.7727, abs=1e-4)
    assert estimator.snips(np.array([100.0] * 10 + [1]))["c"][0] == pytest.approx(0.5273, abs=1e-4)


def test_the_command_with_ips_clipping_and_other_names(tmp_path, ldri):
    rows = pd.concat([ONE_USER.assign(p=[0.5, 1, 0.1, 1], n=8), ONE_USER.assign(user="v", label=0, p=1, n=3)])
    rows.rename(columns={"score": "pred"}).to_csv(tmp_path / "t.csv", index=False)
    command = "metrics", tmp_path / "t.csv", "--score", "pred", "--propensity", "p", "--liked", "n", "--k", "1"
    found = ldri(*command, "--json").json
    assert (found["snips"]["recall@1"], found["ips"]["recall@1"]) == pytest.approx((2 / 12, 2 / 8 / 2))
    clipped = ldri(*command, "--clip", "0.5", "--json").json
    assert (clipped["snips"]["recall@1"], clipped["weights"]["clipped_share"]) == pytest.approx((2 / 8, 0.5))
    assert "ranks stay biased" in ldri(*command).out
    assert heavy_libraries_after(*command) == {"pandas"}


@pytest.mark.parametrize(("column", "value"), [("p", 0), ("p", -0.1), ("p", np.nan), ("score", np.nan)])
def test_unusable_numbers_are_refused_with_their_rows(tmp_path, ldri, column, value):
    rows = ONE_USER.assign(p=0.5).astype({"score": float})
    rows.loc[[1, 3], column] = value
    rows.to_csv(tmp_path / "t.csv", index=False)
    error = ldri("metrics", tmp_path / "t.csv", "--propensity", "p", status=2).err
    assert f"t.csv, row 3, column '{column}'" in error
    assert "rows 3, 5" in error


def test_gamma_is_the_slope():
    popularity = np.array([0, 1, 1, 2, 4, 9])
    assert propensities.fit_gamma(popularity, 3 * popularity**1.7) == pytest.approx(1.7)
    assert propensities.fit_gamma(np.array([2, 2]), np.array([1, 5])) is None


def test_exposure_is_per_live_item():
    days = Intervals.create(Interval(count=3), "UTC")
    live = propensities.live_items(days, np.array([10, 9, 9, 5, 1, 0, 12]) * DAY, 10 * DAY, 11 * DAY, oldest=5)
    assert live.tolist() == [1, 3, 3]
    assert propensities.from_intervals(np.array([8, 6, 0]), live).tolist() == [8, 2, 2, 2]


def test_catalogue_ranks_hold_a_few_users_at_a_time(monkeypatch):
    rng, sizes = np.random.default_rng(0), []
    scores, user, item = (
        rng.integers(9, size=(40, 25)).astype(float),
        rng.integers(40, size=90),
        rng.integers(25, size=90),
    )
    monkeypatch.setattr(positives, "_SCORES_AT_ONCE", 100)
    ranks = positives.catalogue_ranks(lambda some: sizes.append(len(some)) or scores[some], user, item, 25)
    np.testing.assert_array_equal(ranks["above"] + (ranks["tied"] + 1) / 2, rankdata(-scores, axis=1)[user, item])
    assert max(sizes) == 4


def test_a_run_with_logged_propensities_a_random_log_and_the_whole_catalogue(news, tmp_path):
    log = news["interactions"]["path"]
    log["p"] = 1 / log["position"]
    settings = {"interactions.propensity": "p", "interactions.random_exposure": log[::3].drop(columns="p")}
    model = train(news, tmp_path, settings | {"evaluation.catalogue_users": 3, "activity.enabled": True}, "evaluate")
    found = model.metrics["test"]
    assert found["estimators"]["score"]["snips"] == pytest.approx(
        ldri_tf.metrics(model.scored(), propensity="propensity", request="request")["snips"]
    )
    assert found["whole_catalogue"]["aoa"]["recall@10"] < found["estimators"]["score"]["aoa"]["recall@10"]
    assert 0.4 < found["whole_catalogue"]["aoa"]["auc"] < 1
    assert model.scored("random_exposure")["time"].min() >= model.scored()["time"].min()


def test_in_simulation_ips_is_unbiased_and_snips_beats_aoa():
    found = simulations.known_propensities(draws=40)
    assert abs(found["ips"]["bias"]) < 3 * found["ips"]["standard error"]
    assert found["snips"]["error"] < 0.7 * found["aoa"]["error"]
    assert found["ips"]["coverage"] >= 0.85


def test_coats_reference_values(real_data):
    coat = read_ratings(str(real_data / "coat"))
    user, item = np.nonzero(coat.chosen)
    rating, propensity = coat.chosen[user, item], coat.propensities[user, item]
    found = {}
    for name, owner in {"pooled": 0 * user, "per user": user}.items():
        found[name] = Estimator(pd.DataFrame({"user": owner, "above": 0, "tied": 1, "candidates": 1}), [])
        found[name].gains = {"rating": rating, "liked": rating >= 4}
    pooled = found["pooled"]
    assert pooled.aoa().iloc[0].tolist() == pytest.approx([2.6115, 0.2737], abs=1e-4)
    assert pooled.snips(propensity).iloc[0].tolist() == pytest.approx([2.3308, 0.2117], abs=1e-4)
    assert pooled.ips(propensity, pd.Series([coat.chosen.size]))["rating"][0] == pytest.approx(2.4242, abs=1e-4)
    assert found["per user"].snips(propensity)["rating"].mean() == pytest.approx(2.3512, abs=1e-4)
    assert ((coat.chosen > 0) & (coat.random > 0)).sum() == 366


def test_the_study_reads_yahoos_format(tmp_path):
    rng = np.random.default_rng(0)
    appeal = rng.random(40) ** 2
    rating = 1 + 4 * (rng.random((300, 40)) < appeal)
    random = rng.random(rating.shape) < 0.25
    for part, seen in {"train": (rng.random(rating.shape) < appeal) & ~random, "test": random}.items():
        lines = np.column_stack([*np.add(np.nonzero(seen), 1), rating[seen]])
        np.savetxt(tmp_path / f"ydata-ymusic-rating-study-v1_0-{part}.txt", lines, "%d", "\t")
    errors = run_study(str(tmp_path), [0])["tables"]["auc: error of the mean"]
    assert list(errors) == ["u-cml", "a-cml", "bpr", "pmf"]
    assert all(row["gamma 1.5"] < row["AOA"] for row in errors.values())
