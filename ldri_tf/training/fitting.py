"""The training loop."""

import functools
import hashlib
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

from ldri_tf import progress
from ldri_tf.artifacts.run_folder import Prepared, Trained
from ldri_tf.config import Config
from ldri_tf.config.model import Training
from ldri_tf.data.splits import NEW
from ldri_tf.errors import InputError
from ldri_tf.evaluation.chunks import user_chunks
from ldri_tf.evaluation.metrics import ROW_WEIGHT, Scorecard
from ldri_tf.legacy_keras import tf
from ldri_tf.models.activity.features import activity_features
from ldri_tf.models.activity.state import ActivityState
from ldri_tf.models.methods.base import Method
from ldri_tf.models.storage import save_checkpoint
from ldri_tf.training.averaging import SNAPSHOTS_PER_EPOCH, Average
from ldri_tf.training.inputs import Records, open_records
from ldri_tf.training.optimizer import Trainer
from ldri_tf.training.resume import Checkpoints, History
from ldri_tf.training.scoring import HeldOutRows, traced_score
from ldri_tf.training.summaries import summary_writer
from ldri_tf.training.warm_start import fine_tuning, lacks_only_new_rows, warm_start

Record = dict[str, Any]
"""One epoch of the history."""
# Below this many rows, compiling takes longer than it saves.
_XLA_FROM_ROWS = 60_000


def batch_size_for(settings: Training, rows: int) -> int:
    """By default, the largest power of two up to 1,024 that gives an epoch 64 steps."""
    return settings.batch_size or 2 ** min(10, max(4, int(math.log2(rows / 64))))


def fit(
    method: Method,
    config: Config,
    prepared: Prepared,
    result: Trained,
    earlier: Trained | None,
    on_epoch: Callable[[Record], object] | None = None,
) -> None:
    """Train `method`, and put its best epoch's weights and the history into `result`."""
    with open_records(prepared) as records, summary_writer(f"{result.folder}/tensorboard") as write_summary:
        started = time.perf_counter()
        if method.activity and records.state:
            method.activity.adapt(_activity_sample(records, records.state))
        method.learn_statistics(lambda: records.in_order("train"), prepared.features)
        validate = _validator(method, prepared, records)

        def report(record: Record, is_new: bool = True) -> None:
            write_summary(record)
            if is_new:
                progress.say("train: " + ", ".join(f"{name} {v:.4g}" for name, v in record.items() if v is not None))
                if on_epoch:
                    on_epoch(dict(record))

        if method.needs_gradient_descent:
            squares = _descend(method, config.training, prepared, records, result, earlier, validate, report)
        else:
            squares, record = [], {"epoch": 1, "loss": None, "seconds": round(time.perf_counter() - started, 3)}
            result.history, result.best_epoch = [record | validate(1)], 1
            report(result.history[0])
        method.learn_after_training(records.sample_with_activity)
    save_checkpoint(tf.train.Checkpoint(method=method, squares=squares), result.weights_folder)
    result.digest, result.probability = _digest(method), method.fitted_output


def _descend(
    method: Method,
    settings: Training,
    prepared: Prepared,
    records: Records,
    result: Trained,
    earlier: Trained | None,
    validate: Callable[[int], Record],
    report: Callable[..., None],
) -> list[tf.Variable]:
    """Leaves the best epoch's weights in the method. Returns the tables' sums of squared gradients."""
    split, rows, validates = "train", prepared.splits["train"].rows, "validation" in prepared.splits
    batch_size = batch_size_for(settings, rows)
    if earlier and lacks_only_new_rows(earlier, prepared):
        split, rows, settings = NEW, prepared.new.rows, fine_tuning(settings, validates)
        batch_size = min(batch_size, rows)  # A batch is filled with repeats, which would overweigh a few rows.
        progress.say(f"train: going on from the earlier model, with the {rows:,} rows that are new")
    batch_size += -batch_size % method.group
    trainer = Trainer(method, prepared.features, settings, batch_size)
    if earlier:
        warm_start(trainer, prepared.features, earlier)
    average = Average(method.trainable_variables, settings.averaging)
    checkpoints = Checkpoints(result.resume_folder, tf.train.Checkpoint(trainer=trainer, average=average))
    train_epoch = _epoch_trainer(trainer, average, records, split, rows, settings.seed)
    history = checkpoints.resume()
    if history:
        progress.say(f"train: resuming after epoch {len(history)}")
    for record in history:
        report(record, is_new=False)
    while not _finished(history, settings, validates):
        record = train_epoch(len(history) + 1)
        average.swap()
        history.append(record | validate(record["epoch"]))
        average.swap()
        checkpoints.save(history, _best_epoch(history))
        report(history[-1])
    result.history, result.best_epoch = history, _best_epoch(history)
    checkpoints.restore(result.best_epoch)
    average.swap()
    return [table.squares for table in trainer.tables]


def _activity_sample(records: Records, state: ActivityState) -> Iterator[tf.Tensor]:
    for stacked, _ in records.for_training("train", 1024, seed=0).take(1):
        for step in range(min(8, records.steps_per_call(1024))):
            yield activity_features(state, {name: values[step] for name, values in stacked.activity.items()})


def _digest(method: Method) -> str:
    """A difference anywhere in a training reaches the dense layers, so a large table's first rows are enough."""
    digest = hashlib.sha256()
    for weight in method.trainable_variables:
        digest.update((weight[:100_000] if weight.shape.rank else weight).numpy().tobytes())
    return digest.hexdigest()[:24]


def _epoch_trainer(
    trainer: Trainer, average: Average, records: Records, split: str, rows: int, seed: int
) -> Callable[[int], dict[str, Any]]:
    compiles = rows >= _XLA_FROM_ROWS
    run_steps = tf.function(functools.partial(trainer.run, state=records.state), jit_compile=compiles, autograph=False)
    # The default executor runs ops in whatever order its threads reach them, and a busy machine then changes the model.
    executor = "" if compiles else "SINGLE_THREADED_EXECUTOR"
    steps = -(-rows // trainer.batch_size)

    def train_epoch(epoch: int) -> dict[str, Any]:
        started, total, done = time.perf_counter(), 0.0, 0
        with progress.bar(f"train, epoch {epoch}", steps) as advance:
            for stacked, count in records.for_training(split, trainer.batch_size, seed * 100_003 + epoch):
                with tf.experimental.function_executor_type(executor):
                    total += float(run_steps(stacked, count))
                _check_finite(total, epoch)
                before, done = done, done + int(count)
                if done * SNAPSHOTS_PER_EPOCH // steps > before * SNAPSHOTS_PER_EPOCH // steps:
                    average.add()
                advance(int(count))
        return {"epoch": epoch, "loss": total / done, "seconds": round(time.perf_counter() - started, 3)}

    return train_epoch


def _validator(method: Method, prepared: Prepared, records: Records) -> Callable[[int], Record]:
    """From an epoch's number to the validation metrics of the weights as they are."""
    if "validation" not in prepared.splits:
        return lambda epoch: {}
    score, output = traced_score(method, records), method.fitted_output
    rows = HeldOutRows(prepared, records, "validation")
    columns = ["user", "request", "label", "probability", output, *([ROW_WEIGHT] if rows.schema.weights else [])]

    def validate(epoch: int) -> Record:
        card = Scorecard(output, ks=[], clicks_only=rows.schema.clicks_only)
        for chunk in user_chunks(table.select(columns) for table in rows.scored(score, output)):
            _check_finite(float(chunk[output].to_numpy().sum()), epoch)
            card.add(chunk, "probability")
        return {f"validation_{name}": value for name, value in card.result().items()}

    return validate


def _best_epoch(history: History) -> int:
    """The epoch with the least validation log loss, or the last."""
    return min(history, key=lambda record: record.get("validation_log_loss", -record["epoch"]))["epoch"]


def _finished(history: History, settings: Training, validates: bool) -> bool:
    if len(history) >= (settings.epochs or (30 if validates else 4)):
        return True
    return bool(history and settings.patience and len(history) - _best_epoch(history) >= settings.patience)


def _check_finite(value: float, epoch: int) -> None:
    if not math.isfinite(value):
        raise InputError(
            f"Training diverged in epoch {epoch}: the loss or a score became NaN or infinite, so no model was saved. "
            "Lower `training.learning_rate` and `training.embedding_learning_rate`."
        )
