"""Each method takes its own keys of `model`."""

import pytest
import yaml

from ldri_tf import InputError
from ldri_tf.config import Config
from ldri_tf.config_file import load_config
from tests.support import ROOT

LEAST = {
    "interactions": {"path": "log.csv", "user": "u", "item": "i", "time": "t", "label": "y"},
    "items": {"released": "r"},
}


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"fusion_weight": 0.5}, "ldri-residual ignores `fusion_weight`.*: tafr, ldri"),
        ({"method": "ldri", "knots": 3}, "ldri ignores `knots`.*: ldri-residual"),
        ({"method": "plain", "min_interval_rows": 0}, "plain ignores `min_interval_rows`.*: ldri, tccm"),
        ({"method": "tccm", "backbone": "nfm"}, "tccm ignores `backbone`.*: plain, age-as-feature"),
        ({"method": "tccm", "hidden": [8]}, "tccm ignores `hidden`"),
        ({"backbone": "afm", "hidden": [8]}, "afm ignores `hidden`.*: deepfm, nfm, dcn"),
        ({"backbone": "mine:Layer", "hidden": [8]}, "mine:Layer ignores `hidden`"),
    ],
)
def test_an_ignored_key_is_refused_with_what_uses_it(model, message):
    pytest.raises(InputError, load_config, LEAST | {"model": model}).match(message)


def test_a_repeated_default_passes_and_only_used_keys_are_stored():
    config = load_config(LEAST, ["model.method=tccm", "model.window=1", "model.min_interval_rows=5"])
    assert config.settings()["model"] == {"method": "tccm", "embedding_size": 16, "min_interval_rows": 5}
    pytest.raises(InputError, load_config, config, ["model.window=2"]).match("tccm ignores `window`")


def test_stored_configs_open_whatever_they_hold():
    stored = yaml.safe_load((ROOT / "tests/fixtures/format-1/config.yaml").read_text())
    stored["model"] |= {"backbone": "afm", "window": 4, "knots": 3}
    assert load_config(stored).model.knots == 3
    assert Config.from_stored(LEAST | {"model": {"window": 4, "knots": 3}}).model.knots == 3


def test_the_settings_that_shape_the_weights():
    shaping = load_config(LEAST, {"model": {"method": "dcr-moe", "backbone": "afm"}}).model.weight_shaping()
    assert shaping == {"method": "dcr-moe", "backbone": "afm", "embedding_size": 16, "expert_hidden": [32, 16]}
    default = load_config(LEAST).model.weight_shaping()
    assert set(default) == {"method", "backbone", "embedding_size", "hidden", "knots", "recency_item_id"}
