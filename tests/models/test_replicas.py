"""Training on several cores, and as several processes on loopback."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest

import ldri_tf
from ldri_tf.config_file import load_config
from ldri_tf.legacy_keras import tf
from ldri_tf.models.methods import create_method
from ldri_tf.training.cluster import ALONE, Cluster
from ldri_tf.training.inputs import open_records
from ldri_tf.training.optimizer import Trainer
from ldri_tf.training.replicas import Steps
from tests import support


def test_a_step_of_two_replicas_is_that_of_one_batch_twice_the_size(news, tmp_path):
    quiet = {"training": {"token_dropout": 0, "id_dropout": 0}, "model": {"method": "plain"}}
    config, prepared = load_config(news, quiet), support.prepare(news, tmp_path)
    methods = [create_method(prepared.features.schema, config) for _ in range(2)]
    same_rate = config.training.model_copy(update={"learning_rate": config.training.learning_rate * 2**0.5})
    with open_records(prepared) as records:
        halves, _ = next(iter(records.for_training("train", 32, seed=0)))
    whole = tf.nest.map_structure(lambda column: tf.reshape(column, [-1, 64, *column.shape[2:]]), halves)
    two = Steps(Trainer(methods[0], prepared.features, config.training, 32, replicas=2), None, ALONE, compiles=True)
    one = Steps(Trainer(methods[1], prepared.features, same_rate, 64), None, ALONE, compiles=False)
    assert two(halves, tf.constant(2)) / 2 == pytest.approx(one(whole, tf.constant(1)), rel=1e-5)
    ids = slice(1, 80)  # Adagrad adds up a batch's gradients before it squares them only for a field with few values.
    for ours, theirs in zip(*(method.trainable_variables for method in methods), strict=True):
        part = ids if "table" in ours.name else ...
        np.testing.assert_allclose(
            ours.numpy()[part] if ours.shape else ours, theirs.numpy()[part] if ours.shape else theirs, atol=1e-5
        )


def test_the_same_seed_and_replicas_give_the_same_model(news, tmp_path):
    settings = {"training.replicas": 2, "training.epochs": 4}
    models = [support.trained(support.train(news, tmp_path / name, settings)) for name in "ab"]
    assert models[0].digest == models[1].digest
    assert models[0].history[-1]["validation_gauc"] > 0.6


def test_two_processes_train_one_model_and_go_on_after_one_is_lost(news, tmp_path):
    config = support.saved(news | {"training": {"epochs": 12, "patience": None}}, tmp_path)

    def start():
        with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
            cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (first, second)]}
        command = [sys.executable, "-m", "ldri_tf", "train", config, "-o", tmp_path / "run"]
        tasks = (json.dumps({"cluster": cluster, "task": {"type": "worker", "index": n}}) for n in range(2))
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        return [subprocess.Popen(command, env=os.environ | {"TF_CONFIG": task}, **pipes) for task in tasks]

    chief, worker = start()
    try:
        assert any(line.startswith("train: epoch 2,") for line in chief.stderr)
        worker.kill()
        assert "A machine of TF_CONFIG was lost" in chief.communicate(timeout=120)[1]
        assert chief.returncode == 1
        chief, worker = start()
        said = [process.communicate(timeout=200)[1] for process in (chief, worker)]
    finally:
        chief.kill()
        worker.kill()
    assert (chief.returncode, worker.returncode) == (0, 0), said
    assert "resuming after epoch" in said[0]
    history = support.trained(ldri_tf.load(tmp_path / "run")).history
    assert f"epoch 12, loss {history[-1]['loss']:.4g}" in said[1]
    assert max(epoch["validation_gauc"] for epoch in history) > 0.65


@pytest.mark.parametrize("text", ["{", '{"cluster": {"worker": ["a:1", "b:1"]}, "task": {"type": "ps", "index": 0}}'])
def test_a_wrong_tf_config_is_named(text, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", text)
    with pytest.raises(ldri_tf.InputError, match="TF_CONFIG cannot be used"):
        Cluster.from_environment()
