"""DeepCTR 0.9.4: `python -m benchmarks.peers.deepctr_jobs JOB FOLDER ...`."""

import json
import os
import sys
import time
import types
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

os.environ["TF_USE_LEGACY_KERAS"] = "1"
# Importing DeepCTR would ask a web service for its newest version.
sys.modules["deepctr.utils"] = types.SimpleNamespace(check_version=lambda _: None)  # type: ignore[assignment]

import tensorflow as tf
from deepctr import feature_column, models

from benchmarks.peers import frames


def create(backbone: str, sizes: dict[str, int], tuned: bool = True) -> Any:
    """Tuned, it has our widths and no L2, which would make every step read every row."""
    columns = [feature_column.SparseFeat(field, sizes[field], 16 if tuned else 4) for field in frames.FIELDS]
    settings: dict[str, Any] = {"l2_reg_linear": 0, "l2_reg_embedding": 0} if tuned else {}
    if tuned:
        settings |= {"l2_reg_att": 0} if backbone == "afm" else {"dnn_hidden_units": (64, 32)}
    return {"deepfm": models.DeepFM, "nfm": models.NFM, "afm": models.AFM}[backbone](columns, columns, **settings)


def train(folder: Path, backbone: str, steps: str, optimizer: str = "adam") -> dict[str, float]:
    """Rows a second after the first epoch, at the fastest setting that we found: XLA, and many steps a call."""
    log = frames.read_log(folder, 1024 * int(steps))
    codes, sizes = frames.encode(folder, log)
    model = create(backbone, sizes)
    chosen = "adam" if optimizer == "adam" else tf.keras.optimizers.legacy.Adagrad(0.05)
    model.compile(
        chosen, "binary_crossentropy", jit_compile=optimizer == "adam", steps_per_execution=min(32, int(steps))
    )
    ends: list[float] = []
    clock = tf.keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    model.fit(codes, log["long_view"].to_numpy(), 1024, epochs=3, verbose=0, callbacks=[clock])
    return {"rows_per_second": len(log) / np.diff(ends).mean(), "ids": sum(sizes.values())}


def fit(folder: Path) -> dict[str, float]:
    """From CSV to a model at DeepCTR's defaults, with its examples' batch size, stopped early as ours is."""
    log = frames.read_log(folder)
    codes, sizes = frames.encode(folder, log)
    train, held = (
        log["date"] < frames.VALIDATION_FROM,
        log["date"].between(frames.VALIDATION_FROM, frames.TEST_FROM - 1),
    )
    parts = [
        ({field: column[rows] for field, column in codes.items()}, log["long_view"][rows].to_numpy())
        for rows in (train, held)
    ]
    model = create("deepfm", sizes, tuned=False)
    model.compile("adam", "binary_crossentropy", metrics=[tf.keras.metrics.AUC(name="auc")])
    stop = tf.keras.callbacks.EarlyStopping(patience=2, restore_best_weights=True)
    history = model.fit(*parts[0], 256, 30, verbose=0, validation_data=parts[1], callbacks=[stop]).history
    best = int(np.argmin(history["val_loss"]))
    return {"log_loss": history["val_loss"][best], "auc": history["val_auc"][best], "epochs": len(history["loss"])}


def score(folder: Path, output: str) -> dict[str, int]:
    log = pd.read_csv(folder / "log_standard_sim.csv")
    codes, sizes = frames.encode(folder, log)
    log["score"] = create("deepfm", sizes).predict(codes, 16_384, verbose=0)
    log.to_csv(output, index=False)
    return {"rows": len(log)}


def export(folder: Path, output: str) -> dict[str, int]:
    sizes = frames.encode(folder, frames.read_log(folder, 10))[1]
    tf.saved_model.save(create("deepfm", sizes), output)
    return sizes


if __name__ == "__main__":
    job: Any = {"train": train, "fit": fit, "score": score, "export": export}[sys.argv[1]]
    print(json.dumps(job(Path(sys.argv[2]), *sys.argv[3:])))
