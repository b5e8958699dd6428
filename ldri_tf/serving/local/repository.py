"""The versions that a server has loaded, kept in step with the base path."""

import gc
import time
from typing import Any, NamedTuple

from tensorflow_serving.apis import get_model_status_pb2

from ldri_tf import progress
from ldri_tf.artifacts import model_config, versions
from ldri_tf.artifacts.model_config import MODEL_NAME
from ldri_tf.io import files
from ldri_tf.serving.local.session import Refusal, Servable, invalid

_RETRY_SECONDS = 5


class _State(NamedTuple):
    loaded: dict[int, Servable]
    labels: dict[str, int]


class Repository:
    """Requests read one immutable state. A new version is loaded and warmed before that state is replaced."""

    def __init__(self, base: str) -> None:
        self.base = base
        self.state = _State({}, {})
        self.failures: dict[int, tuple[float, str]] = {}

    def refresh(self) -> None:
        present, config = versions.complete(self.base), f"{self.base}/{model_config.NAME}"
        wanted, labels = model_config.parse(files.read_bytes(config) if files.is_file(config) else b"", present)
        loaded = {n: servable for n in wanted[::-1] if (servable := self.state.loaded.get(n) or self._load(n))}
        if len(loaded) < len(wanted) or not loaded or not set(labels.values()) <= set(loaded):
            loaded = self.state.loaded | loaded  # What serves now goes on until its successor can.
            labels = self.state.labels | {label: n for label, n in labels.items() if n in loaded}
        self.failures = {number: failure for number, failure in self.failures.items() if number in wanted}
        unloads = bool(self.state.loaded.keys() - loaded)
        self.state = _State(loaded, labels)
        if unloads:
            gc.collect()

    def _load(self, number: int) -> Servable | None:
        if time.monotonic() < self.failures.get(number, (0, ""))[0]:
            return None
        try:
            servable = Servable(f"{self.base}/{number}")
        except Exception as error:  # Whatever is wrong with one version, the others must go on serving.
            message = " ".join(str(error).split())[:300]
            if number not in self.failures:
                progress.say(f"serve: version {number} does not load: {message}")
            self.failures[number] = time.monotonic() + _RETRY_SECONDS, message
            return None
        self.failures.pop(number, None)
        progress.say(f"serve: version {number} is available")
        return servable

    def find(self, name: str, version: int | None = None, label: str | None = None) -> tuple[int, Servable]:
        loaded, labels = self.state
        if not name:
            raise invalid("Missing ModelSpec")
        if label and name == MODEL_NAME:
            if label not in labels:
                raise invalid(f"Unrecognized servable version label: {label[:100]}")
            version = labels[label]
        number = max(loaded, default=0) if version is None else version
        if name != MODEL_NAME or number not in loaded:
            wanted = f"Latest({name[:100]})" if version is None else f"Specific({name[:100]}, {version})"
            raise Refusal("NOT_FOUND", f"Servable not found for request: {wanted}")
        return number, loaded[number]

    def status(self, name: str, version: int | None = None, label: str | None = None) -> Any:
        """A GetModelStatusResponse."""
        states: dict[int, Any] = {n: {"state": "AVAILABLE", "status": {}} for n in self.state.loaded}
        for number, (_, message) in list(self.failures.items()):
            states[number] = {"state": "END", "status": {"error_code": "UNKNOWN", "error_message": message}}
        if name != MODEL_NAME or version not in states:
            number = self.find(name, version, label)[0]
            version = number if label else None
        listed = [{"version": n} | states[n] for n in sorted(states, reverse=True) if version in (None, n)]
        return get_model_status_pb2.GetModelStatusResponse(model_version_status=listed)
