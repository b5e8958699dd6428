import pytest
import yaml

from ldri_tf.config import Config
from ldri_tf.config_file import load_config
from ldri_tf.errors import InputError
from tests.support import ROOT

LEAST = "interactions: {path: log.csv, user: u, item: i, time: t, label: y}\nitems: {released: r}\n"


def load(tmp_path, text=LEAST, *overrides):
    (tmp_path / "ldri.yaml").write_text(text)
    return load_config(tmp_path / "ldri.yaml", overrides)


def test_paths_are_relative_to_the_file_and_settings_round_trip(tmp_path):
    config = load(tmp_path, LEAST, "training.patience=null", "model.hidden=[8]", "split.test_from=null")
    assert config.interactions.path == [str(tmp_path / "log.csv")]
    assert (config.training.patience, config.model.hidden, config.split.test_days) == (None, [8], 0)
    assert Config.model_validate(yaml.safe_load(yaml.safe_dump(config.settings()))) == config


@pytest.mark.parametrize(
    ("text", "override", "message"),
    [
        (LEAST, "training.epoch=3", "unknown key 'training.epoch'. Did you mean 'epochs'"),
        (LEAST, "model.seed=3", "Did you mean 'training.seed'"),
        (LEAST, "model.backbone=fm", "use one of deepfm"),
        (LEAST, "timezone=CEST", "IANA"),
        (LEAST, "interval.edges=[3, 1]", "rising"),
        (LEAST, "epochs", "key=value"),
        (LEAST + "items: {}\n", "timezone=UTC", "line 3.*'items' is given twice"),
        ("a: &x [1]\nb: *x\n", "timezone=UTC", "alias"),
        ("[" * 5000, "timezone=UTC", "nested too deeply"),
        ("items: {released: r}", "timezone=UTC", "`interactions` is missing"),
    ],
    ids=range(10),
)
def test_faults_are_named(tmp_path, text, override, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text, override)


def test_the_example_config_is_valid():
    assert load_config(ROOT / "pipeline" / "example.yaml").interval.unit == "hour"
