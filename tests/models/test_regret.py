"""The product's claim, in a small simulated world whose true like probabilities are known."""

from benchmarks.regret import Trial


def test_the_default_has_less_regret_and_more_new_items_than_the_backbone_alone(tmp_path):
    trial = Trial(
        tmp_path, {"rows": 40_000, "users": 200, "items": 400, "random_rows": 10, "decay": "cliff", "seed": 11}
    )
    plain = trial.ours("plain", 0, {"training.epochs": 4, "activity.enabled": False})
    default = trial.ours("ldri-residual", 0, {"training.epochs": 4})
    assert default["regret"] < 0.7 * plain["regret"]
    assert default["new items"] > plain["new items"]
