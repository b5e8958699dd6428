"""Gradient descent: epochs, early stopping and checkpoints."""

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
from ldri_tf.legacy_keras import tf
from ldri_tf.models.methods.base import Method
from ldri_tf.training.averaging import SNAPSHOTS_PER_EPOCH, Average
from ldri_tf.training.cluster import Cluster
from ldri_tf.training.inputs import Records, Share, Stacked
from ldri_tf.training.optimizer import Trainer
from ldri_tf.training.replicas import Steps, replicas_for
from ldri_tf.training.resume import Checkpoints, History
from ldri_tf.training.warm_start import fine_tuning, lacks_only_new_rows, warm_start

Record = dict[str, Any]
"""One epoch of the history."""
Calls = Iterator[tuple[Stacked, tf.Tensor]]
"""The elements of `Records.for_training`."""
# Below this many rows, compiling takes longer than it saves.
_XLA_FROM_ROWS = 60_000
_LEAST_ROWS_FOR_A_MACHINE = 1_024
_EPOCHS_IN_A_PIPELINE = 10


def batch_size_for(settings: Training, rows: int) -> int:
    """By default, the largest power of two up to 1,024 that gives an epoch 64 steps."""
    return settings.batch_size or 2 ** min(10, max(4, int(math.log2(rows / 64))))


class Descent:
    """A method's training by one machine of a cluster, perhaps from an `earlier` model."""

    def __init__(
        self,
        method: Method,
        config: Config,
        prepared: Prepared,
        records: Records,
        earlier: Trained | None,
        cluster: Cluster,
    ) -> None:
        self.settings, self.records, self.cluster = config.training, records, cluster
        self.split, rows, self.validates = "train", prepared.splits["train"].rows, "validation" in prepared.splits
        batch_size = batch_size_for(self.settings, rows)
        if earlier and lacks_only_new_rows(earlier, prepared):
            self.split, rows, self.settings = NEW, prepared.new.rows, fine_tuning(self.settings, self.validates)
            batch_size = min(batch_size, rows)  # A batch is filled with repeats, which would overweigh a few rows.
            progress.say(f"train: going on from the earlier model, with the {rows:,} rows that are new")
        if rows < (cluster.size - 1) * _LEAST_ROWS_FOR_A_MACHINE:
            raise InputError(f"{rows:,} training rows are too few for {cluster.size} machines. Unset TF_CONFIG.")
        batch_size += -batch_size % method.group
        self.replicas = cluster.from_chief(replicas_for(config, rows // cluster.size))
        self.batches = -(-rows // (batch_size * cluster.size))
        self.trainer = Trainer(method, prepared.features, self.settings, batch_size, self.replicas * cluster.size)
        if earlier:
            warm_start(self.trainer, prepared.features, earlier)
        self.average = Average(method.trainable_variables, self.settings.averaging)
        self._steps = Steps(self.trainer, records.state, cluster, compiles=rows >= _XLA_FROM_ROWS)

    def run(self, result: Trained, validate: Callable[[int], Record], report: Callable[[Record, bool], None]) -> None:
        """Leaves the best epoch's weights in the method. `report` gets each epoch, and whether it was just trained."""
        checkpoints = self._checkpoints(result)
        history = checkpoints.resume()
        if history:
            progress.say(f"train: resuming after epoch {len(history)}")
        for record in history:
            report(record, False)
        calls = self._calls_from(len(history) + 1)
        while self.cluster.from_chief(not _finished(history, self.settings, self.validates)):
            record = self._train_epoch(len(history) + 1, calls)
            self.average.swap()
            history.append(record | validate(record["epoch"]))
            self.average.swap()
            checkpoints.save(history, _best_epoch(history))
            report(history[-1], True)
        result.history, result.best_epoch = history, _best_epoch(history)
        checkpoints.restore(result.best_epoch)
        self.average.swap()

    def assist(self, result: Trained) -> None:
        """`run`, on a machine that is not the chief: it writes nothing, and is told when to stop."""
        epoch = len(self._checkpoints(result).resume())
        calls = self._calls_from(epoch + 1)
        while self.cluster.from_chief(0):
            epoch += 1
            progress.say(f"train: epoch {epoch}, loss {self._train_epoch(epoch, calls)['loss']:.4g}")

    def _checkpoints(self, result: Trained) -> Checkpoints:
        state = tf.train.Checkpoint(trainer=self.trainer, average=self.average)
        return Checkpoints(result.resume_folder, state)

    def _calls_from(self, epoch: int) -> Calls:
        """Those of this epoch and all later ones. Starting a pipeline takes as long as a small log's epoch."""
        cluster, end = self.cluster, _most_epochs(self.settings, self.validates) + 1
        share = Share(cluster.index, cluster.size, self.batches) if cluster.size > 1 else None
        for first in range(epoch, end, _EPOCHS_IN_A_PIPELINE):
            seed, epochs = self.settings.seed * 100_003 + first, min(_EPOCHS_IN_A_PIPELINE, end - first)
            yield from self.records.for_training(
                self.split, self.trainer.batch_size, seed, self.replicas, share, epochs
            )
        raise tf.errors.DataLossError(None, None, "The records have fewer rows than were written.")

    def _train_epoch(self, epoch: int, calls: Calls) -> Record:
        started, total, done = time.perf_counter(), 0.0, 0
        with progress.bar(f"train, epoch {epoch}", self.batches) as advance:
            while done < self.batches:
                stacked, count = next(calls)
                total += self._steps(stacked, count)
                check_finite(total, epoch)
                before, done = done, done + int(count) + -int(count) % self.replicas
                if done * SNAPSHOTS_PER_EPOCH // self.batches > before * SNAPSHOTS_PER_EPOCH // self.batches:
                    self.average.add()
                advance(int(count))
        return {"epoch": epoch, "loss": total / done, "seconds": round(time.perf_counter() - started, 3)}


def _best_epoch(history: History) -> int:
    """The epoch with the least validation log loss, or the last."""
    return min(history, key=lambda record: record.get("validation_log_loss", -record["epoch"]))["epoch"]


def _most_epochs(settings: Training, validates: bool) -> int:
    return settings.epochs or (30 if validates else 4)


def _finished(history: History, settings: Training, validates: bool) -> bool:
    if len(history) >= _most_epochs(settings, validates):
        return True
    return bool(history and settings.patience and len(history) - _best_epoch(history) >= settings.patience)


def check_finite(value: float, epoch: int) -> None:
    if not math.isfinite(value):
        raise InputError(
            f"Training diverged in epoch {epoch}: the loss or a score became NaN or infinite, so no model was saved. "
            "Lower `training.learning_rate` and `training.embedding_learning_rate`."
        )
