"""The state of a training after each epoch, so that a killed one goes on where it stopped."""

from typing import Any

from ldri_tf.io import files
from ldri_tf.legacy_keras import tf
from ldri_tf.models.storage import restore_checkpoint, save_checkpoint

History = list[dict[str, Any]]


class Checkpoints:
    """Keeps the last epoch's state and the best epoch's in `folder`. The history file commits them."""

    def __init__(self, folder: str, state: tf.train.Checkpoint) -> None:
        self.folder, self.state = folder, state
        self._history_uri = f"{folder}/history.json"

    def resume(self) -> History:
        history = files.read_json(self._history_uri) if files.is_file(self._history_uri) else []
        if history:
            self.restore(history[-1]["epoch"])
        return history

    def restore(self, epoch: int) -> None:
        restore_checkpoint(self.state, f"{self.folder}/{epoch}")

    def save(self, history: History, best_epoch: int) -> None:
        epoch = history[-1]["epoch"]
        save_checkpoint(self.state, f"{self.folder}/{epoch}")
        files.write_json(self._history_uri, history)
        for name in files.children(self.folder):
            if name.isdigit() and int(name) not in (epoch, best_epoch):
                files.remove(f"{self.folder}/{name}")
