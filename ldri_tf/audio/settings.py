"""The sizes of the spectrogram and of the networks, and what the audio stages store."""

from functools import cached_property
from typing import Annotated, Any, Self

import pandas as pd
from pydantic import Field, PositiveInt, model_validator

from ldri_tf.artifacts.run_folder import Result
from ldri_tf.audio.mel import mel_filters
from ldri_tf.config.base import Section
from ldri_tf.io import stored

MapLength = Annotated[int, Field(ge=16, le=4096, multiple_of=16)]


class Sizes(Section):
    """The paper's, by default."""

    sample_rate: Annotated[int, Field(ge=1000, le=192_000)] = 44_100
    window: Annotated[int, Field(ge=32, le=16_384, multiple_of=2)] = 2048
    """The samples in one FFT. Frames are half of that apart."""
    mels: MapLength = 128
    frames: MapLength = 512
    """The frames in one snippet."""
    max_snippets: PositiveInt = 50
    """How much of each file is used."""
    width: Annotated[int, Field(ge=1, le=128)] = 64
    """The channels of the first convolution. The feature has 64 times as many numbers."""
    batch_size: Annotated[int, Field(ge=2, le=1024)] = 64

    @property
    def hop(self) -> int:
        return self.window // 2

    @property
    def samples(self) -> int:
        return self.hop * self.frames

    @property
    def seconds(self) -> float:
        return self.samples / self.sample_rate

    @model_validator(mode="after")
    def _filters_are_not_empty(self) -> Self:
        mel_filters(self.sample_rate, self.window, self.mels)
        return self


PRESETS: dict[str, dict[str, int]] = {
    "full": {},
    "small": {"sample_rate": 8000, "window": 256, "mels": 32, "frames": 64, "width": 16, "batch_size": 32},
}


class Snippets(Result):
    """What `prepare` stored. `counts` has `files`, `snippets` and `skipped`."""

    stage = "snippets"
    command = "ldri audio prepare"
    sizes: Sizes = Sizes()
    shards: list[str] = []
    counts: dict[str, int] = {}

    @property
    def clips_uri(self) -> str:
        """One row for each usable file, in the order of the records: `item`, `path`, `held_out` and `snippets`."""
        return f"{self.folder}/clips.parquet"

    @cached_property
    def clips(self) -> pd.DataFrame:
        return stored.load(self.clips_uri).to_pandas()

    @property
    def skipped_uri(self) -> str:
        return f"{self.folder}/skipped.csv"


class Networks(Result):
    """What `train` stored. `history` has the mean losses at each checkpoint."""

    stage = "networks"
    command = "ldri audio train"
    sizes: Sizes = Sizes()
    history: list[dict[str, Any]] = []

    @property
    def picture_uri(self) -> str:
        return f"{self.folder}/real-and-generated.svg"
