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
        if self.evaluation.catalogue_users and (self.interactions.per_item or self.model.base_score):
            raise ValueError(
                "only logged rows have `per_item` values or a base score; remove `evaluation.catalogue_users`"
            )
        return self

    @model_validator(mode="after")
    def _base_score_is_logged(self) -> Self:
        log = self.interactions
        if self.model.base_score and (log.label is None or log.label.listed_in):
            raise ValueError("`model.base_score` needs a log with one row, and one score, for each item that was shown")
        if self.model.base_score in log.label_columns:
            raise ValueError("`model.base_score` names the label. Name the column with your ranker's probability")
        return self

    def log_features(self) -> list[str]:
        """The log's own columns that the model reads."""
        return [self.model.base_score] if self.model.base_score else self.interactions.feature_columns
