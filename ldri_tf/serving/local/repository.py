"""The versions that a server has loaded, kept in step with the base path."""

import gc
import os
import time
from typing import Any, NamedTuple

from tensorflow_serving.apis import get_model_status_pb2

from ldri_tf import progress
from ldri_tf.artifacts import versions
from ldri_tf.artifacts.model_config import MODEL_NAME, ModelConfig
from ldri_tf.errors import InputError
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
        self._config: ModelConfig | None = None
        self.failures: dict[int, tuple[float, str]] = {}

    def refresh(self) -> None:
        """Follow the base path and its config by TF Serving's rules, so that what fails there fails here too."""
        present, config = versions.complete(self.base), ModelConfig(self.base)
        problem = self._objection(config)
        if self._config is None and problem:
            raise InputError(problem)
        self._config = self._config or config
        moved = [number for label, number in config.labels.items() if self.state.labels.get(label, number) != number]
        loaded = self.state.loaded
        if moved or problem:  # A label moves only to a version that the old config loads.
            loaded = self._load_wanted(self._config, present, loaded)
            if not set(moved) <= set(loaded):
                problem = f"{config.uri} moves a label to a version that is not loaded, so it is ignored."
        if not problem:
            self._config, loaded = config, self._load_wanted(config, present, loaded)
        unloads = bool(self.state.loaded.keys() - loaded)
        self.state = _State(loaded, self._config.labels)
        if unloads:
            gc.collect()
        if problem:
            raise InputError(problem)

    def _objection(self, config: ModelConfig) -> str | None:
        if config.base_path and os.path.realpath(config.base_path) != os.path.realpath(self.base):
            return f"{config.uri} sends a server to {config.base_path}. Serve that folder, or correct `base_path`."
        return None

    def _load_wanted(self, config: ModelConfig, present: list[int], loaded: dict[int, Servable]) -> dict[int, Servable]:
        wanted = config.wanted(present)
        available = {
            number: servable for number in wanted[::-1] if (servable := loaded.get(number) or self._load(number))
        }
        self.failures = {number: failure for number, failure in self.failures.items() if number in wanted}
        # What serves now goes on until its successor can.
        return available if available and len(available) == len(wanted) else loaded | available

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
        """A GetModelStatusResponse. Like TF Serving's, it ignores the label."""
        states: dict[int, Any] = {n: {"state": "AVAILABLE", "status": {}} for n in self.state.loaded}
        for number, (_, message) in list(self.failures.items()):
            states[number] = {"state": "END", "status": {"error_code": "UNKNOWN", "error_message": message}}
        if name != MODEL_NAME or (version is not None and version not in states):
            self.find(name, version)
        listed = [{"version": n} | states[n] for n in sorted(states, reverse=True) if version in (None, n)]
        return get_model_status_pb2.GetModelStatusResponse(model_version_status=listed)
