"""A whole training: statistics, gradient descent, validation, and the saved weights."""

import hashlib
import math
import time
from collections.abc import Callable, Iterator

from ldri_tf import progress
from ldri_tf.artifacts.run_folder import Prepared, Trained
from ldri_tf.config import Config
from ldri_tf.evaluation.chunks import user_chunks
from ldri_tf.evaluation.metrics import ROW_WEIGHT, Scorecard
from ldri_tf.legacy_keras import tf
from ldri_tf.models.activity.features import activity_features
from ldri_tf.models.activity.state import ActivityState
from ldri_tf.models.methods.base import Method
from ldri_tf.models.storage import save_checkpoint
from ldri_tf.training.cluster import Cluster
from ldri_tf.training.descent import Descent, Record, check_finite
from ldri_tf.training.inputs import Records, open_records
from ldri_tf.training.scoring import HeldOutRows, traced_score
from ldri_tf.training.summaries import summary_writer

_KEPT_ACTIVITY_BYTES = 1 << 28
_MOST_VALIDATION_ROWS = 1_000_000
"""About as many as early stopping scores after each epoch."""


def fit(
    method: Method,
    config: Config,
    prepared: Prepared,
    result: Trained,
    earlier: Trained | None,
    cluster: Cluster,
    on_epoch: Callable[[Record], object] | None = None,
) -> None:
    """Train `method`, and put its best epoch's weights and the history into `result`."""
    with open_records(prepared) as records, summary_writer(f"{result.folder}/tensorboard") as write_summary:
        started = time.perf_counter()
        _learn_statistics(method, prepared, records)
        validate = _validator(method, prepared, records)

        def report(record: Record, is_new: bool = True) -> None:
            write_summary(record)
            if is_new:
                progress.say("train: " + ", ".join(f"{name} {v:.4g}" for name, v in record.items() if v is not None))
                if on_epoch:
                    on_epoch(dict(record))

        if method.needs_gradient_descent:
            descent = Descent(method, config, prepared, records, earlier, cluster)
            descent.run(result, validate, report)
            squares = [table.squares for table in descent.trainer.tables]
        else:
            squares, record = [], {"epoch": 1, "loss": None, "seconds": round(time.perf_counter() - started, 3)}
            result.history, result.best_epoch = [record | validate(1)], 1
            report(result.history[0])
        method.learn_after_training(records.sample_with_activity)
    save_checkpoint(tf.train.Checkpoint(method=method, squares=squares), result.weights_folder)
    result.digest, result.probability = _digest(method), method.fitted_output


def assist(
    method: Method, config: Config, prepared: Prepared, result: Trained, earlier: Trained | None, cluster: Cluster
) -> None:
    """`fit`, on a machine that is not the chief."""
    if method.needs_gradient_descent:
        with open_records(prepared) as records:
            _learn_statistics(method, prepared, records)
            Descent(method, config, prepared, records, earlier, cluster).assist(result)


def _learn_statistics(method: Method, prepared: Prepared, records: Records) -> None:
    if method.activity and records.state:
        method.activity.adapt(_activity_sample(records, records.state))
    method.learn_statistics(lambda: records.in_order("train"), prepared.features)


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


def _validator(method: Method, prepared: Prepared, records: Records) -> Callable[[int], Record]:
    """From an epoch's number to the validation metrics of the weights as they are."""
    if "validation" not in prepared.splits:
        return lambda epoch: {}
    score, output = traced_score(method, records.schema), method.fitted_output
    every = math.ceil(prepared.splits["validation"].rows / _MOST_VALIDATION_ROWS)
    rows = HeldOutRows(prepared, records, "validation", _KEPT_ACTIVITY_BYTES, every)
    columns = ["user", "request", "label", "probability", output, *([ROW_WEIGHT] if rows.schema.weights else [])]

    def validate(epoch: int) -> Record:
        card = Scorecard(output, ks=[], clicks_only=rows.schema.clicks_only)
        for chunk in user_chunks(table.select(columns) for table in rows.scored(score, output)):
            check_finite(float(chunk[output].to_numpy().sum()), epoch)
            card.add(chunk, "probability")
        return {f"validation_{name}": value for name, value in card.result().items()}

    return validate
