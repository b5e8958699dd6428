import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.anova import anova_lm

from benchmarks.trials import simulated_trials
from ldri_tf import intent
from ldri_tf.errors import InputError
from ldri_tf.intent.outcomes import study_outcomes


def people(count):
    return pd.DataFrame({"user": [f"u{n}" for n in range(count)]})


@given(st.integers(1, 30), st.integers(0, 30), st.integers(0, 9))
def test_assignment_is_balanced_and_never_moves_a_user(first, more, seed):
    before = intent.assign(people(first), seed=seed)
    after = intent.assign(people(first + more)[::-1], earlier=before, seed=seed)
    assert (
        after[:first].values.tolist()
        == before.values.tolist()
        == intent.assign(people(first + more), seed=seed)[:first].values.tolist()
    )
    assert np.ptp(np.bincount(after["onboarding"] * 2 + after["feed"], minlength=4)) <= 1


def test_effects_by_hand_and_against_anova():
    rows = intent.assign(people(40))
    noise = pd.Series(np.random.default_rng(0).normal(size=40))
    rows["y"] = 10 + 2 * rows["onboarding"] + 4 * rows["feed"] + rows["onboarding"] * rows["feed"]
    rows["y"] += noise - noise.groupby([rows["onboarding"], rows["feed"]]).transform("mean")
    found = intent.analyze(rows, outcomes=["y"])["outcomes"]["y"]["effects"]
    assert [effect["effect"] for effect in found.values()] == pytest.approx([2.5, 4.5, 1])
    assert found["onboarding"]["lift"] == pytest.approx(29 / 24 - 1)
    assert found["interaction"]["p"] == pytest.approx(
        anova_lm(smf.ols("y ~ onboarding * feed", rows).fit())["PR(>F)"].iloc[2]
    )


def test_planted_effects_are_recovered_and_a_null_is_rejected_one_time_in_twenty():
    found = simulated_trials(trials=120, users=104)
    assert found["onboarding"]["mean estimate"] == pytest.approx(found["onboarding"]["planted"], abs=0.08)
    assert found["onboarding"]["coverage"] > 0.88
    assert 0.01 <= found["feed"]["rejected"] <= 0.1
    assert 0.01 <= found["interaction"]["rejected"] <= 0.1


def test_the_studys_outcomes():
    events = [("onboard", "a", None), ("onboard", "b", None), ("listen", "c", 10), ("subscribe", "c", None)]
    events += [("listen", "c", 20), ("unsubscribe", "b", None), ("listen", "b", 40), ("rate", "", 4)]
    log = pd.DataFrame(events, columns=["event", "channel", "value"]).assign(
        user="u", time=pd.date_range("2024", periods=8)
    )
    channels = pd.DataFrame({"channel": list("abc"), "topics": ["arts", "sport", "arts,news"], "popularity": 1})
    found = study_outcomes(
        log[::-1], pd.DataFrame({"user": ["u"], "topics": ["arts"]}), channels, pd.Index(["u", "idle"])
    )
    assert found.loc["u"].tolist() == pytest.approx([1, 0.5, 1, 1, 30, 3 / 7, 50, 5 / 7, 4, 3, 70])
    assert found.loc["idle"].fillna(-1).tolist() == [0, -1] * 4 + [-1, 0, 0]
    with pytest.raises(InputError, match="has a header but no events"):
        study_outcomes(log[:0], None, None, pd.Index(["u"]))


def test_an_ab_test_of_two_versions_with_a_sample_ratio_mismatch(tmp_path, ldri):
    rng = np.random.default_rng(0)
    arms = people(9000).assign(version=["9"] * 4000 + ["10"] * 5000)
    clicks = arms.assign(clicks=rng.poisson(np.where(arms["version"] == "9", 1, 1.2))).query("clicks > 0")
    arms.to_csv(tmp_path / "arms.csv", index=False)
    clicks.to_csv(tmp_path / "events.csv", index=False)
    command = (
        "experiment",
        "analyze",
        tmp_path / "arms.csv",
        "--events",
        tmp_path / "events.csv",
        "--factor",
        "version",
        "--outcome",
        "clicks",
    )
    low, high = ldri(*command, "--json").json["outcomes"]["clicks"]["effects"]["version"]["lift_interval"]
    assert 0.1 < low < 0.2 < high < 0.3
    assert "SAMPLE-RATIO MISMATCH" in ldri(*command, "-o", tmp_path / "trial.html").out
    assert "<img" in (tmp_path / "trial.html").read_text()


def test_an_empty_cell_and_a_user_in_two_arms():
    rows = intent.assign(people(12)).assign(y=1.0)
    pytest.raises(InputError, intent.analyze, rows.query("onboarding + feed < 2"), outcomes=["y"]).match(
        "onboarding treated, feed treated has 0"
    )
    twice = pd.concat([rows, rows[:1].assign(feed=1 - rows["feed"][0])])
    pytest.raises(InputError, intent.analyze, twice, outcomes=["y"]).match("row 13, column 'user': 'u0' is in two arms")
    assert intent.analyze(rows, outcomes=["y"])["outcomes"]["y"]["effects"]["interaction"]["p"] == 1


def test_the_command_keeps_an_existing_assignment(tmp_path, ldri):
    for count in 5, 9:
        people(count)[::-1].to_csv(tmp_path / "users.csv", index=False)
        ldri("experiment", "assign", tmp_path / "users.csv", "-o", tmp_path / "arms.csv", "--seed", count)
    assert (
        pd.read_csv(tmp_path / "arms.csv")[:5].values.tolist() == intent.assign(people(5)[::-1], seed=5).values.tolist()
    )
    assert (
        "other columns"
        in ldri("experiment", "assign", tmp_path / "arms.csv", "-o", tmp_path / "users.csv", status=2).err
    )
