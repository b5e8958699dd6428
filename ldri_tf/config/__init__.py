"""The typed config. Each field's docstring is its entry in docs/config.md."""

from typing import Any, Self

from pydantic import model_validator

from ldri_tf.config.data import DataConfig
from ldri_tf.config.model import Model, Training
from ldri_tf.config.release import Evaluation, Export, Gate


class Config(DataConfig):
    """A run's checked settings, as `Model.config` gives them. Each section of the config file is an attribute."""

    model: Model = Model()
    training: Training = Training()
    evaluation: Evaluation = Evaluation()
    export: Export = Export()
    gate: Gate = Gate()

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        """The config in a run's manifest. It may hold values for keys that its method ignores."""
        return cls.model_validate(stored, context="stored")

    def settings(self, *sections: str) -> dict[str, Any]:
        """The named sections, or all, as plain values that validate to an equivalent config.

        `model` has only the keys that its method uses.
        """
        plain = self.model_dump(mode="json", include=set(sections) or None, exclude_none=True)
        if "model" in plain:
            plain["model"] = {"method": self.model.method} | self.model.used()
        if "training" in plain:
            plain["training"]["patience"] = self.training.patience
        return plain

    @model_validator(mode="before")
    @classmethod
    def _skip_empty_sections(cls, value: Any) -> Any:
        return {k: v for k, v in value.items() if v is not None} if isinstance(value, dict) else value

    @model_validator(mode="after")
    def _evaluation_fits_the_data(self) -> Self:
        if self.evaluation.topic not in (None, *self.items.categorical, *self.items.multi_valued):
            raise ValueError("`evaluation.topic` must be one of the items' categorical or multi-valued columns")
        if self.evaluation.catalogue_users and self.interactions.positives_only:
            raise ValueError("clicks alone are already ranked among live items; remove `evaluation.catalogue_users`")
        return self
