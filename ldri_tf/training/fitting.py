"""The training loop."""

import math
import time
from typing import Any

from ldri_tf import progress
from ldri_tf.config import Config, Training
from ldri_tf.data.run_folder import Prepared
from ldri_tf.errors import InputError
from ldri_tf.evaluation.chunks import user_chunks
from ldri_tf.evaluation.metrics import Scorecard
from ldri_tf.legacy_keras import tf
from ldri_tf.models.methods.base import Method
from ldri_tf.training.inputs import Records
from ldri_tf.training.optimizer import Stepper
from ldri_tf.training.scoring import Scorer, scored_split, traced_score

# Below this many rows, compiling takes longer than it saves.
_XLA_FROM_ROWS = 20_000


def batch_size_for(settings: Training, rows: int) -> int:
    """By default, the largest power of two up to 1,024 that gives an epoch 64 steps."""
    return settings.batch_size or 2 ** min(10, max(4, int(math.log2(rows / 64))))


def fit(method: Method, config: Config, prepared: Prepared, records: Records) -> tuple[list[dict[str, Any]], int]:
    """Train `method`, and leave it with its best epoch's weights. Returns the history and that epoch."""
    settings, rows = config.training, prepared.splits["train"].rows
    validates = "validation" in prepared.splits
    batch_size = batch_size_for(settings, rows)
    method.learn_statistics(records.in_order("train").as_numpy_iterator)
    stepper = Stepper(method, prepared.features, settings, batch_size)
    run_steps = tf.function(stepper.run, jit_compile=rows >= _XLA_FROM_ROWS, autograph=False)
    score = traced_score(method, records.schema)
    batches = records.for_training(batch_size, settings.seed)
    history: list[dict[str, Any]] = []
    best_epoch, best_weights = 0, None
    for epoch in range(1, (settings.epochs or (30 if validates else 4)) + 1):
        started, steps = time.perf_counter(), -(-rows // batch_size)
        loss = 0.0
        with progress.bar(f"train, epoch {epoch}", steps) as advance:
            for stacked, count in batches:
                loss += float(run_steps(stacked, count)) / steps
                _check_finite(loss, epoch)
                advance(int(count))
        record = {"epoch": epoch, "loss": loss, "seconds": round(time.perf_counter() - started, 3)}
        record |= _validate(score, prepared, records, epoch) if validates else {}
        history.append(record)
        progress.say("train: " + ", ".join(f"{name} {value:.4g}" for name, value in record.items() if value is not None))
        if not validates or not best_epoch or _merit(record) > _merit(history[best_epoch - 1]):
            best_epoch, best_weights = epoch, method.get_weights()
        elif settings.patience and epoch - best_epoch >= settings.patience:
            break
    method.set_weights(best_weights)
    return history, best_epoch


def _validate(score: Scorer, prepared: Prepared, records: Records, epoch: int) -> dict[str, float | None]:
    card = Scorecard("score", ks=[])
    batches = (table.select(["user", "label", "score"]) for table in scored_split(score, prepared, records, "validation"))
    for chunk in user_chunks(batches):
        _check_finite(float(chunk["score"].to_numpy().sum()), epoch)
        card.add(chunk)
    return {f"validation_{name}": value for name, value in card.result().items()}


def _merit(record: dict[str, Any]) -> float:
    return -record["validation_log_loss"]


def _check_finite(value: float, epoch: int) -> None:
    if not math.isfinite(value):
        raise InputError(
            f"Training diverged in epoch {epoch}: the loss or a score became NaN or infinite, so no model was saved. "
            "Lower `training.learning_rate` and `training.embedding_learning_rate`."
        )
