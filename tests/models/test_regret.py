"""The product's claim, in a small simulated world whose true like probabilities are known."""

import ldri_tf
from benchmarks.regret import regret
from ldri_tf.datasets.world import Scenario, World
from tests.support import train


def test_the_default_method_has_less_regret_than_the_backbone_alone(tmp_path):
    settings = {"rows": 40_000, "users": 100, "items": 400, "random_rows": 10, "decay": "cliff", "seed": 11}
    config, world = ldri_tf.simulate(tmp_path, **settings), World(Scenario(**settings))
    plain, residual = (
        regret(train(config, tmp_path / "run", {"model.method": method, "training.epochs": 5}), world, None)["regret"]
        for method in ("plain", "ldri-residual")
    )
    assert residual < 0.95 * plain
