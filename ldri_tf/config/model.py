"""The sections that say what is trained, and how."""

from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic
from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ldri_tf.config.base import Fraction, Rate, Section, Width

BACKBONES = ("deepfm", "nfm", "afm", "dcn")
MLP_BACKBONES = ("deepfm", "nfm", "dcn")
SHAPES_WEIGHTS = object()
"""Marks a setting that decides what a weight means, so that a warm start cannot change it."""
Widths = Annotated[list[Width], Field(min_length=1, max_length=16), SHAPES_WEIGHTS]


class MethodSettings(Section):
    """What every method takes. A subclass has the keys of one method, and `METHODS` gives it its name."""

    compares_policies: ClassVar[bool] = False
    """Whether a comparison gives Policy 2 a row of its own, as the paper does for LDRI."""
    adapted: ClassVar[bool] = False
    """Whether ours is an adaptation of the published method, which a comparison must say."""

    embedding_size: Annotated[Width, SHAPES_WEIGHTS] = 16
    """The width of each field's embedding."""


class BackboneSettings(MethodSettings):
    backbone: Annotated[str, SHAPES_WEIGHTS] = "deepfm"
    """`deepfm`, `nfm`, `afm`, `dcn`, or `module:Class` for a layer of your own."""
    hidden: Widths = [64, 32]
    """The widths of the MLP in `deepfm`, `nfm` and `dcn`."""

    @pydantic.field_validator("backbone")
    @classmethod
    def _known_backbone(cls, name: str) -> str:
        if name not in BACKBONES and ":" not in name:
            raise ValueError(f"use one of {', '.join(BACKBONES)}, or module:Class")
        return name


class PerceptronSettings(BackboneSettings):
    compares_policies = True

    recency_dropout: Rate = 0.3
    """The dropout rate inside the recency perceptron."""
    recency_item_id: Annotated[bool, SHAPES_WEIGHTS] = False
    """Whether the perceptron reads the item id too, as in the paper."""


class FusionSettings(BackboneSettings):
    fusion_weight: Fraction = 0.7
    """Beta of eq. 15: the weight of the matching score in the fused score. The paper has 0.5."""


class IntervalSettings(MethodSettings):
    min_interval_rows: NonNegativeInt = 50
    """An interval with fewer training rows reads the nearest one that has enough. The paper has 0."""


class ResidualSettings(PerceptronSettings):
    knots: Annotated[int, Field(ge=2, le=1000), SHAPES_WEIGHTS] = 6
    """The knots of the piecewise-linear ageing curve."""


class LdriSettings(PerceptronSettings, FusionSettings, IntervalSettings):
    matching_loss_weight: Fraction = 0.6
    """Alpha of eq. 13: the weight of the matching loss in the joint loss."""
    window: Annotated[int, Field(ge=0, le=1000)] = 1
    """N of eq. 12: how many neighbours on each side are averaged with an interval."""
    policy_2: Literal["expectation", "printed"] = "expectation"
    """Policy 2 as eq. 9, or as eq. 16 is printed."""


class AgeFeatureSettings(BackboneSettings):
    pass


class DcrMoeSettings(BackboneSettings):
    expert_hidden: Widths = [32, 16]
    """The widths of each expert's MLP. The original has `[256, 128]`."""


class TccmSettings(IntervalSettings):
    adapted = True


BASELINE = "plain"
METHODS: dict[str, type[MethodSettings]] = {
    BASELINE: BackboneSettings,
    "age-as-feature": AgeFeatureSettings,
    "tafr": FusionSettings,
    "dcr-moe": DcrMoeSettings,
    "ldri": LdriSettings,
    "ldri-residual": ResidualSettings,
    "tccm": TccmSettings,
}
"""Every method's name and settings, in the order of a comparison's rows."""


def methods_taking(key: str) -> list[str]:
    return [name for name, settings in METHODS.items() if key in settings.model_fields]


def used_keys(method: str, backbone: str | None) -> set[str]:
    """The keys of `model` that have an effect under this method and backbone."""
    keys = {"method", *METHODS[method].model_fields}
    return keys if backbone in MLP_BACKBONES else keys - {"hidden"}


class Model(DcrMoeSettings, LdriSettings, ResidualSettings, TccmSettings):
    """The `model` section: the choice of a method, and the keys of all of them side by side."""

    method: Annotated[Literal[*METHODS], SHAPES_WEIGHTS] = "ldri-residual"  # type: ignore[valid-type]
    """How the release interval is treated."""
    base_score: Annotated[str | None, SHAPES_WEIGHTS] = None
    """A column of the log with another ranker's probability. Only a calibration and the ageing curves are fitted."""

    def used(self) -> dict[str, Any]:
        """The settings that have an effect, by key."""
        return self.model_dump(include={"base_score"} if self.base_score else used_keys(self.method, self.backbone))

    def weight_shaping(self) -> dict[str, object]:
        """The used settings that decide what a weight means. A warm start needs the same ones."""
        return {key: value for key, value in self.used().items() if SHAPES_WEIGHTS in Model.model_fields[key].metadata}

    @pydantic.model_validator(mode="after")
    def _refuse_ignored_keys(self, info: pydantic.ValidationInfo) -> Self:
        # A run's config.yaml may list every key, whatever its method.
        stored = info.context == "stored" or self.model_fields_set >= set(Model.model_fields) - {"base_score"}
        for key in sorted(self.model_fields_set - self.used().keys()):
            if stored or getattr(self, key) == Model.model_fields[key].default:
                continue
            if self.base_score:
                raise ValueError(f"`base_score` takes the place of the model, so `{key}` has no effect. Remove it")
            chosen, users = self.method, methods_taking(key)
            if chosen in users:
                chosen, users = self.backbone, list(MLP_BACKBONES)
            raise ValueError(f"{chosen} ignores `{key}`. Remove it, or choose what uses it: {', '.join(users)}")
        return self


class Training(Section):
    epochs: PositiveInt | None = None
    """The most passes over the training rows: by default 30, or without validation rows 4, and 2 in a warm start."""
    patience: PositiveInt | None = 2
    """Stop after this many epochs without a better validation result. `null` trains every epoch."""
    batch_size: Annotated[int, Field(ge=1, le=65536)] | None = None
    """Rows in a batch: by default 1,024, or fewer for a small log."""
    replicas: Annotated[int, Field(ge=1, le=64)] | None = None
    """Batches in a step on each machine, each on its own core. By default up to 8, with 250,000 rows for each."""
    learning_rate: PositiveFloat = 0.003
    """Adam's learning rate, for the dense layers. It is multiplied by the square root of the number of replicas."""
    embedding_optimizer: Literal["adagrad", "adam"] = "adagrad"
    """`adagrad` updates only the rows in a batch. `adam`, the paper's, updates every row at every step."""
    embedding_learning_rate: PositiveFloat = 0.05
    """Adagrad's learning rate, for the embeddings."""
    regularization: NonNegativeFloat = 100.0
    """The L2 strength on embeddings, as the precision of a Gaussian prior. It weighs most on rare values."""
    token_dropout: Rate = 0.02
    """How often training replaces a value by the out-of-vocabulary one, so that its embedding learns."""
    id_dropout: Rate = 0.02
    """The same for the item id, for new items. With activity it is raised to the share of rows with a young item."""
    averaging: Rate = 0.8
    """The decay of the weights' exponential moving average (EMA), at each snapshot. 0 uses the last weights."""
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """The same seed and number of replicas give the same model."""
    warm_start: Annotated[str | None, BeforeValidator(lambda path: path and str(path))] = None
    """An earlier run's folder, whose weights training starts from."""
