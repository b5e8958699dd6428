"""What `ldri recommend` and `Model.recommend` share: whom to recommend to, and under which names."""

import dataclasses
import time as clock
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from ldri_tf.errors import InputError, quote
from ldri_tf.features.kinds import read_features
from ldri_tf.features.schema import TIME, USER
from ldri_tf.forks import refuse_after_fork
from ldri_tf.io import cells, stored
from ldri_tf.io.tables import Block, Table
from ldri_tf.scoring.tables import TableScorer, kept_names
from ldri_tf.serving.client_inputs import row_to_arrays
from ldri_tf.serving.tensors import Spec, check_k

_USERS_AT_ONCE, _RESULTS_AT_ONCE = 2_000, 200_000


class Recommending:
    """A task for a `TableScorer`: the best `k` items at one time, for a part of the users.

    Args:
        time: Unix seconds, a datetime or an ISO time, in the config's zone if it has none. Now by default.
    """

    def __init__(self, scorer: TableScorer, k: int, time: Any) -> None:
        if scorer.store.schema.activity is None:
            raise InputError("This run does not hold what its users liked. Run `ldri run` for its folder once.")
        if not scorer.store.schema.recommends:
            raise InputError("This model needs a base score or per-item features for each item. Use `score` or `rank`.")
        given = {TIME: int(clock.time()) if time is None else time}
        self.k, self.time = (
            check_k(k),
            int(row_to_arrays(given, {TIME: Spec("int64")}, scorer.config.timezone)[TIME][0]),
        )
        if not self.time:
            raise InputError(f"{quote(time)} is not a time. Write one like 2024-04-02T18:00, or give Unix seconds.")
        added, log = pa.schema({"rank": pa.int32(), "score": pa.float32()}), scorer.config.interactions
        ids = kept_names([log.user, log.item], added.names).values()
        self.empty = pa.schema([*((name, pa.string()) for name in ids), *added]).empty_table()

    def __call__(self, scorer: TableScorer, block: Block) -> pa.Table:
        """For a block of `users_table`."""
        refuse_after_fork()
        block.refuse_malformed()
        given = [field for field in scorer.store.schema.of_side("context") if field.column in block]
        columns, faults = read_features(block, given)
        block.refuse(*faults)
        if not len(block):
            return self.empty
        users = pa.table({USER: cells.ids(block, scorer.config.interactions.user), **columns})
        return scorer.recommender(self.time)(users, self.k, self.time).rename_columns(self.empty.column_names)


def users_table(scorer: TableScorer, sources: list[Any]) -> Table:
    """User ids, with any context columns. Without sources, every user of the catalogue."""
    log = scorer.config.interactions
    return Table(sources or [every_user(scorer)], scorer.joiner.reading, [log.user], log.feature_columns)


def every_user(scorer: TableScorer) -> pa.Table:
    return stored.load(scorer.store.catalogue_uri("user"), [USER]).rename_columns([scorer.config.interactions.user])


def small_blocks(table: Table, k: int) -> Iterator[Block]:
    """Few enough users in each that their lists are small, and that workers can share them."""
    step = min(_USERS_AT_ONCE, _RESULTS_AT_ONCE // k)
    for block in table.blocks():
        block.refuse_malformed()
        for start in range(0, len(block), step):
            yield dataclasses.replace(
                block, cells=block.cells[start : start + step], numbers=block.numbers[start : start + step]
            )
