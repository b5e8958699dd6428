"""What every section of the config is made of."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt


def as_list(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple) else [value]


Fraction = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Width = Annotated[int, Field(ge=1, le=4096)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", coerce_numbers_to_str=True, use_attribute_docstrings=True, allow_inf_nan=False
    )


class MetricSettings(Section):
    """What a run's `evaluation` and `ldri metrics` both take."""

    k: Annotated[list[PositiveInt], BeforeValidator(as_list), Field(min_length=1)] = [5, 10]
    """The list lengths for top-K metrics."""
    gamma: Annotated[float, Field(ge=-1, le=10)] | None = None
    """The exponent of the popularity model. By default it is fitted."""
    clip: Annotated[float, Field(gt=0, le=1)] = 1.0
    """SNIPS weights above this quantile are lowered to it."""
