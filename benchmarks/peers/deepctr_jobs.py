"""DeepCTR 0.9.4: `python -m benchmarks.peers.deepctr_jobs JOB FOLDER ...`."""

import json
import os
import sys
import time
import types
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.csv

os.environ["TF_USE_LEGACY_KERAS"] = "1"
# Importing DeepCTR would ask a web service for its newest version.
sys.modules["deepctr.utils"] = types.SimpleNamespace(check_version=lambda _: None)  # type: ignore[assignment]

import tensorflow as tf
from deepctr import feature_column, models

from benchmarks.peers import frames
from ldri_tf.io.writing import write_table


def _without_zero_penalties() -> None:
    """DeepCTR attaches an L2 penalty even at zero, which makes every update read the whole table."""
    for name, module in sys.modules.items():
        if name.startswith("deepctr") and hasattr(module, "l2"):
            module.l2 = lambda strength: tf.keras.regularizers.l2(strength) if strength else None


def create(backbone: str, sizes: dict[str, int]) -> Any:
    """With our widths and no L2."""
    _without_zero_penalties()
    columns = [feature_column.SparseFeat(field, sizes[field], 16) for field in frames.FIELDS]
    settings: dict[str, Any] = {"l2_reg_linear": 0, "l2_reg_embedding": 0}
    settings |= {"l2_reg_att": 0} if backbone == "afm" else {"dnn_hidden_units": (64, 32)}
    return {"deepfm": models.DeepFM, "nfm": models.NFM, "afm": models.AFM}[backbone](columns, columns, **settings)


def train(folder: Path, backbone: str, steps: str, optimizer: str) -> dict[str, float]:
    """Rows a second after the first epoch, with many steps a call, and adam-xla, adagrad or adagrad-xla."""
    log = frames.read_log(folder, 1024 * int(steps))
    codes, sizes = frames.encode(folder, log)
    model = create(backbone, sizes)
    # The legacy Adagrad has a sparse update of its own, which XLA cannot compile.
    compiles = optimizer.endswith("-xla")
    chosen = optimizer.removesuffix("-xla") if compiles else tf.keras.optimizers.legacy.Adagrad(0.05)
    model.compile(chosen, "binary_crossentropy", jit_compile=compiles, steps_per_execution=min(32, int(steps)))
    ends: list[float] = []
    clock = tf.keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    model.fit(codes, log["long_view"].to_numpy(), 1024, epochs=3, verbose=0, callbacks=[clock])
    return {"rows_per_second": len(log) / np.diff(ends).mean(), "ids": sum(sizes.values())}


def score(folder: Path, output: str) -> dict[str, int]:
    """It reads with Arrow, and writes with our writer."""
    log = pyarrow.csv.read_csv(folder / "log_standard_sim.csv")
    codes, sizes = frames.encode(folder, log.select(["user_id", "video_id", "tab"]).to_pandas())
    log = log.append_column("score", [create("deepfm", sizes).predict(codes, 16_384, verbose=0).ravel()])
    return {"rows": write_table(output, (log[start : start + (1 << 18)] for start in range(0, len(log), 1 << 18)))}


def export(folder: Path, output: str) -> dict[str, int]:
    sizes = frames.encode(folder, frames.read_log(folder, 10))[1]
    tf.saved_model.save(create("deepfm", sizes), output)
    return sizes


if __name__ == "__main__":
    job: Any = {"train": train, "score": score, "export": export}[sys.argv[1]]
    print(json.dumps(job(Path(sys.argv[2]), *sys.argv[3:])))
