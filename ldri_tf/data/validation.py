"""Signs that the data is not what the config says. Each stops the run before a model learns from it."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd

from ldri_tf.config import Config
from ldri_tf.data.rejects import Reject
from ldri_tf.data.splits import SplitFiles, Splitter
from ldri_tf.errors import InputError, examples, quote


def check_rejects(config: Config, log: str, counts: Counter[str], sample: list[Reject]) -> None:
    """`sample` has some of the rejected rows."""
    if not counts["read"]:
        raise InputError(f"{log} has a header but no rows. Export it again, or change `interactions.path`.")
    if counts["rejected"] > config.interactions.max_rejected * counts["read"] or not counts["kept"]:
        commonest = Counter((row.column, row.reason) for row in sample).most_common(1)[0][0]
        row = next(row for row in sample if (row.column, row.reason) == commonest)
        column = f", column {quote(row.column)}" if row.column else ""
        raise InputError(
            f"{counts['rejected']:,} of {counts['read']:,} rows were rejected. For example {row.file}, "
            f"row {row.row}{column}: {quote(row.value)} {row.reason}. {row.remedy}. "
            "To go on without such rows, raise `interactions.max_rejected`."
        )


def check_join(config: Config, side: str, counts: Counter[str], table: str, lost: list[str], ids: list[str]) -> None:
    """`lost` has ids that only the log has, and `ids` some of the table's."""
    share = 1 - counts[f"{side}_not_in_table"] / counts["kept"]
    if share < config.side(side).min_joined:
        raise InputError(
            f"Only {share:.0%} of the log's rows find their {side} in {table}. The log's column "
            f"{quote(getattr(config.interactions, side))} has {examples(lost)}; the table's column "
            f"{quote(config.id_column(side))} has {examples(ids)}. Write the ids the same way in both, "
            f"or lower `{side}s.min_joined` if the table really covers so few."
        )
    with_features = share - counts[f"before_first_{side}_version"] / counts["kept"]
    if with_features < config.side(side).min_joined:
        raise InputError(
            f"Only {with_features:.0%} of the log's rows find a version of their {side} in {table}: the others are "
            f"earlier than its first {quote(config.side(side).as_of)}. Check that `{side}s.as_of` says from when a "
            f"row holds, add older versions, or lower `{side}s.min_joined`."
        )


def check_release_times(config: Config, counts: Counter[str]) -> None:
    column = f"`items.released` ({quote(config.items.released)})"
    if counts["no_release_time"] == counts["kept"]:
        raise InputError(f"No row has a release time. Check that {column} is the column that holds them.")
    if counts["before_release"] > counts["kept"] / 2:
        raise InputError(
            f"{counts['before_release']:,} of {counts['kept']:,} rows are earlier than their item's release. "
            f"Check that {column} and `interactions.time` are the right columns, and check `timezone`."
        )


def check_splits(config: Config, splitter: Splitter, splits: Mapping[str, SplitFiles], first: int, last: int) -> None:
    """`splits` has the rows and positives of each; `first` and `last` are the log's extreme times."""
    span = " to ".join(f"{pd.Timestamp(t, unit='s', tz=config.timezone):%Y-%m-%d %H:%M}" for t in (first, last))
    for name in splitter.wanted:
        if not splits[name].rows:
            remedy = "Give more rows" if splitter.random else "Choose `split` dates inside that span"
            if config.interactions.positives_only:
                remedy += ", and check that other items were live at the time of its clicks"
            raise InputError(f"The {name} split is empty. The log runs from {span}. {remedy}.")
    for name in splitter.wanted:
        if splits[name].positives in (0, splits[name].rows) and config.interactions.label:
            raise InputError(
                f"Every row of the {name} split has label {int(splits[name].positives > 0)}, and a ranker needs both "
                f"classes. Check `interactions.label` ({examples(config.interactions.label_columns)}) and `split`; "
                "if the log holds only what was liked, set `interactions.positives_only: true` in place of the label."
            )


def check_training_intervals(config: Config, interval_rows: np.ndarray) -> None:
    if not interval_rows.sum() and config.items.first_seen:
        raise InputError("No item first appears after the log's start. Give more days, or `items.released`.")
    if not interval_rows.sum():
        raise InputError(
            f"No training row has a release time. Fill in `items.released` ({quote(config.items.released)}) "
            "for the items that were shown before the validation days."
        )
