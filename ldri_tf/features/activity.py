"""What activity state is kept, and the keys under which ids and topics are kept in it."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from ldri_tf.io.stored import one_array
from ldri_tf.io.tokens import SYNONYMS

FOREVER = 1e15
"""A half-life without decay, and a time after all others."""
LIST_SLOTS = 3
"""How many of a multi-valued field's first values count as the item's topics."""
LIKED, SHOWN = 32, 128
"""How many of a user's latest positives, and of their latest rows, are read."""
PAIR_REACH = 3
"""A positive counts as following this many of the user's earlier ones."""
HASH_KEY = "ldri-tf activity"
KEY_RANGE = 1 << 62


class ActivitySpec(BaseModel):
    """Everything that the state and its features depend on. Times are in seconds."""

    enabled: bool
    """If not, only the positives are kept, for the simple rules and for `recommend`."""
    clicks_only: bool
    unit: int
    """An hour or a day: the scale on which things change."""
    period: int
    """Counts know the log up to the last whole period."""
    recent: bool
    """Whether the user's positives are known up to the moment."""
    slots: list[str]
    """For each of an item's topics, the field that it comes from."""
    main_topic: str | None = None
    common_topics: list[int] = []
    """The field by which users' histories are embedded, and the keys of its commonest values."""
    horizon: int = 0
    """The oldest state that training saw."""

    @property
    def half_lives(self) -> list[float]:
        units = (0.25, 1, 4, 24, 168) if self.clicks_only else (2, 24)
        return [*(self.unit * count for count in units), FOREVER]

    @property
    def pair_half_lives(self) -> list[float]:
        return [4 * self.unit, FOREVER]

    def half_lives_of(self, table: str) -> list[float]:
        return self.pair_half_lives if table == "pairs" else self.half_lives

    @property
    def counts_impressions(self) -> bool:
        return self.enabled and not self.clicks_only

    @property
    def longest_delay(self) -> int:
        """How late state may be: training sees it up to this, and later counts of clicks are ignored."""
        return max(self.horizon, 2 * self.period)

    @property
    def topics(self) -> list[str]:
        return list(dict.fromkeys(self.slots))


def text_keys(text: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """SipHash, because a SavedModel has it too, as `to_hash_bucket_strong`. A missing value is 0."""
    distinct = pc.dictionary_encode(one_array(text))
    usual = distinct.dictionary
    for first, *others in SYNONYMS:
        usual = pc.if_else(pc.is_in(usual, pa.array(others)), first, usual)
    hashes = pd.util.hash_array(usual.to_numpy(zero_copy_only=False), hash_key=HASH_KEY, categorize=False)
    # pandas ends with SplitMix64's finaliser, which is undone here.
    for shift, inverse in (31, 0x319642B2D24D8EC3), (27, 0x96DE1B173F119089), (30, 1):
        hashes = (hashes ^ hashes >> shift ^ hashes >> 2 * shift) * np.uint64(inverse)
    keys = np.where(pc.equal(usual, ""), 0, (hashes % KEY_RANGE).astype(np.int64))
    return keys[distinct.indices.to_numpy()]


def slot_keys(tokens: pa.ListArray, slots: int) -> np.ndarray:
    """[rows, slots]: short keys of each list's first tokens, and 0 where it has fewer."""
    lengths = np.minimum(tokens.value_lengths().to_numpy(), slots)
    keys = np.zeros((len(tokens), slots), np.int32)
    keys[np.arange(slots) < lengths[:, None]] = text_keys(pc.list_slice(tokens, 0, slots).flatten())
    return keys
