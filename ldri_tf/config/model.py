"""The sections that say what is trained, and how."""

from typing import Annotated, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from ldri_tf.config.base import Fraction, Rate, Section, Width

BACKBONES = ("deepfm", "nfm", "afm", "dcn")


class Model(Section):
    backbone: str = "deepfm"
    """`deepfm`, `nfm`, `afm`, `dcn`, or `module:Class` for a layer of your own."""
    method: Literal["ldri-residual", "ldri", "plain", "tafr", "dcr-moe", "tccm"] = "ldri-residual"
    """How the release interval is treated."""
    embedding_size: Width = 16
    """The width of each field's embedding."""
    hidden: Annotated[list[Width], Field(min_length=1, max_length=16)] = [64, 32]
    """The widths of the backbone's MLP."""
    expert_hidden: Annotated[list[Width], Field(min_length=1, max_length=16)] = [32, 16]
    """The widths of each of DCR-MoE's experts. The original has `[256, 128]`."""
    knots: Annotated[int, Field(ge=2, le=1000)] = 6
    """The points between which `ldri-residual` draws an ageing curve straight."""
    matching_loss_weight: Fraction = 0.6
    """Alpha of eq. 13: the matching loss's share of the joint loss."""
    fusion_weight: Fraction = 0.7
    """Beta of eq. 15: the matching score's share of the fused score, in `ldri` and `tafr`. The paper has 0.5."""
    window: Annotated[int, Field(ge=0, le=1000)] = 1
    """N of eq. 12: how many neighbours on each side are averaged with an interval."""
    recency_dropout: Rate = 0.3
    """Dropout inside the recency perceptron."""
    recency_item_id: bool = False
    """Whether the perceptron reads the item id too, as in the paper."""
    min_interval_rows: NonNegativeInt = 50
    """An interval with fewer training rows reads the nearest one that has enough. The paper has 0."""
    policy_2: Literal["expectation", "printed"] = "expectation"
    """Policy 2 as eq. 9, or as eq. 16 is printed."""

    @field_validator("backbone")
    @classmethod
    def _known_backbone(cls, name: str) -> str:
        if name not in BACKBONES and ":" not in name:
            raise ValueError(f"use one of {', '.join(BACKBONES)}, or module:Class")
        return name


class Training(Section):
    epochs: PositiveInt | None = None
    """The most passes over the training rows: by default 30, or without validation rows 4, and 2 in a warm start."""
    patience: PositiveInt | None = 2
    """Stop after this many epochs without a better validation result. `null` trains every epoch."""
    batch_size: Annotated[int, Field(ge=1, le=65536)] | None = None
    """Rows in a step: by default 1,024, or fewer for a small log."""
    learning_rate: PositiveFloat = 0.001
    """Adam's rate, for the dense layers."""
    embedding_optimizer: Literal["adagrad", "adam"] = "adagrad"
    """`adagrad` updates only the rows in a batch. `adam`, the paper's, updates every row at every step."""
    embedding_learning_rate: PositiveFloat = 0.05
    """Adagrad's rate."""
    regularization: NonNegativeFloat = 100.0
    """The precision of a Gaussian prior on each embedding: L2 decay that weighs most on rare values."""
    token_dropout: Rate = 0.02
    """How often training hides a value, so that the unknown rows learn."""
    id_dropout: Rate = 0.02
    """How often training hides the item id, so that new items are scored well from their content."""
    averaging: Rate = 0.8
    """How much of the running average of the weights each new snapshot keeps. 0 uses the last weights."""
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """The same seed gives the same model."""
    warm_start: Annotated[str | None, BeforeValidator(lambda path: path and str(path))] = None
    """An earlier run's folder, whose weights training starts from."""
