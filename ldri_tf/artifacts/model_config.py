"""TF Serving's model config: the file that `ldri push` keeps under a base path, and `ldri serve` reads."""

from contextlib import suppress
from typing import Any

from google.protobuf import text_format
from tensorflow_serving.config import model_server_config_pb2

from ldri_tf.errors import InputError, quote
from ldri_tf.io import files

MODEL_NAME = "ldri"
FILE_NAME = "models.config"


class ModelConfig:
    """The file under a base path, or an empty one. Other models' entries, and comments, survive `save`."""

    def __init__(self, base: str) -> None:
        self.uri, self._text = f"{base}/{FILE_NAME}", ""
        with suppress(FileNotFoundError):
            self._text = files.read_bytes(self.uri).decode(errors="replace")
        try:
            self._message = text_format.Parse(self._text, model_server_config_pb2.ModelServerConfig())
        except text_format.ParseError as error:
            raise InputError(f"{self.uri} is not a model config: {quote(error, 200)}. Mend or remove it.") from None
        ours = [entry for entry in self._message.model_config_list.config if entry.name == MODEL_NAME]
        self._entry: Any = ours[0] if ours else self._message.model_config_list.config.add(name=MODEL_NAME)

    @property
    def base_path(self) -> str:
        """Where a server looks for the versions, wherever the file is. Empty without an entry for our model."""
        return self._entry.base_path

    @property
    def labels(self) -> dict[str, int]:
        return dict(self._entry.version_labels)

    def wanted(self, present: list[int]) -> list[int]:
        """The versions that the entry's policy loads."""
        policy = self._entry.model_version_policy
        if policy.HasField("all"):
            return present
        if policy.HasField("specific"):
            return [number for number in present if number in policy.specific.versions]
        return present[-max(policy.latest.num_versions, 1) :]

    def save(self, base_path: str, latest: int, labels: dict[str, int]) -> None:
        """Make our entry serve the `latest` highest versions under these labels."""
        entry = self._entry
        entry.base_path, entry.model_platform = base_path, "tensorflow"
        entry.model_version_policy.latest.num_versions = latest
        entry.version_labels.clear()
        entry.version_labels.update(labels)
        comments = [line.strip() + "\n" for line in self._text.splitlines() if line.strip().startswith("#")]
        text = "".join(comments) + text_format.MessageToString(self._message, as_utf8=True)
        if text != self._text:
            files.write_text(self.uri, text)
