"""What every section of the config is made of."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field


def as_list(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple) else [value]


Fraction = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Width = Annotated[int, Field(ge=1, le=4096)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", coerce_numbers_to_str=True, use_attribute_docstrings=True, allow_inf_nan=False
    )
