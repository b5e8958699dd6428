"""A private copy of a run's model, which the next training in that folder cannot take away."""

import os
import shutil
import tempfile
import weakref
from typing import Any

from ldri_tf.artifacts import versions
from ldri_tf.artifacts.run_folder import RunFolder, Trained
from ldri_tf.io import files


class Snapshot:
    """`trained` points into a temporary folder that lasts as long as this object. A pickle holds the files.

    Its catalogues and activity are those of the model's latest export, which may be a refresh.
    """

    def __init__(self, run: RunFolder) -> None:
        while True:
            original, export = run.require(Trained), versions.latest(run.exports)
            self._create(original)
            try:
                for path in files.walk(original.folder):
                    files.link(f"{original.folder}/{path}", f"{self.trained.folder}/{path}")
                self._update_from(export)
            except FileNotFoundError:
                if (run.require(Trained), versions.latest(run.exports)) == (original, export):
                    raise
            if (run.require(Trained), versions.latest(run.exports)) == (original, export):  # Else it may be a mix.
                return

    def _update_from(self, export: str) -> None:
        metadata, store = versions.metadata(export), self.trained.features
        if metadata and (metadata.training, metadata.model) == (self.trained.fingerprint, self.trained.model):
            for side in store.schema.catalogued:
                files.remove(store.unlisted_uri(side))
            versions.features(export).copy_to(store.folder)

    def _create(self, original: Trained) -> None:
        root = tempfile.mkdtemp(prefix="ldri-")
        weakref.finalize(self, _remove, root, os.getpid())
        self.trained = original.model_copy(update={"root": root})

    def __getstate__(self) -> tuple[Trained, dict[str, bytes]]:
        folder = self.trained.folder
        return self.trained, {path: files.read_bytes(f"{folder}/{path}") for path in files.walk(folder)}

    def __setstate__(self, state: tuple[Trained, dict[str, Any]]) -> None:
        self._create(state[0])
        for path, content in state[1].items():
            with files.open_file(f"{self.trained.folder}/{path}", "wb") as stream:
                stream.write(content)


def _remove(root: str, owner: int) -> None:
    if os.getpid() == owner:  # A forked child shares the folder.
        shutil.rmtree(root, ignore_errors=True)
