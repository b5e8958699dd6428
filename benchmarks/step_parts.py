"""What two parts of our own save in a compiled training step: terms by value, and the hashed noise for dropout."""

import functools
from pathlib import Path
from unittest import mock

import numpy as np

import ldri_tf
from benchmarks.measure import interleaved
from ldri_tf.artifacts.run_folder import RunFolder
from ldri_tf.config_file import load_config
from ldri_tf.workflow.prepare import prepare


def step_parts(folder: Path) -> dict[str, float]:
    """Each alternative's time, as a multiple of the step's."""
    from ldri_tf.legacy_keras import tf
    from ldri_tf.models import embeddings, noise
    from ldri_tf.models.methods import create_method
    from ldri_tf.training.cluster import ALONE
    from ldri_tf.training.inputs import open_records
    from ldri_tf.training.optimizer import Trainer
    from ldri_tf.training.replicas import Steps

    def tensorflows_noise(layer: noise.Noise, like: tf.Tensor) -> tf.Tensor:
        return tf.random.stateless_uniform(tf.shape(like), tf.stack([layer.counter.assign_add(1)] * 2))

    config = load_config(ldri_tf.simulate(folder, rows=100_000), {"activity.enabled": False})
    prepared, calls = prepare(config, RunFolder(folder / "run")), {}
    with open_records(prepared) as records:
        batches = next(iter(records.for_training("train", 1024, 0)))
    changes = {
        "as it is": mock.patch.object(noise.Noise, "call", noise.Noise.call),
        "every field by row": mock.patch.object(embeddings, "_FEW_VALUES", 0),
        "stateless_uniform": mock.patch.object(noise.Noise, "call", tensorflows_noise),
    }
    for name, change in changes.items():
        with change:
            trainer = Trainer(create_method(records.schema, config), prepared.features, config.training, 1024)
            calls[name] = functools.partial(Steps(trainer, None, ALONE, compiles=True), *batches)
            calls[name]()
    times = {name: np.median(found) for name, found in interleaved(calls, 30).items()}
    return {name: round(time / times["as it is"], 2) for name, time in times.items()}
