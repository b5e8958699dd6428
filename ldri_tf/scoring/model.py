"""A trained run, opened for scoring."""

import os
from typing import Any

import pandas as pd
import pyarrow as pa

from ldri_tf.artifacts.run_folder import RunFolder, Scored, Trained, read_versioned
from ldri_tf.artifacts.snapshot import Snapshot
from ldri_tf.config import Config
from ldri_tf.config.reading import is_frame
from ldri_tf.data.shapes.listed import ListedTable
from ldri_tf.errors import InputError, examples
from ldri_tf.io import stored
from ldri_tf.scoring.recommendations import Recommending, every_user, small_blocks, users_table
from ldri_tf.scoring.tables import ADDED, TableScorer, kept_names


class Model:
    """A trained ranker. It scores rows, and gives its metrics and ageing curves.

    It keeps the weights that the folder had when it was opened, whatever is trained there later, and can be pickled.

    Args:
        folder: A run folder with a finished training.

    Example:
        >>> model = ldri_tf.Model("runs/news")
        >>> model.config.model.method
        'ldri-residual'
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._run = RunFolder(folder)
        self._scorer = TableScorer(Snapshot(self._run))

    def __repr__(self) -> str:
        model = self.config.model
        return f"<{model.method} on {model.base_score or model.backbone}, in {self.folder}>"

    @property
    def folder(self) -> str:
        """The run folder's path."""
        return self._run.root

    @property
    def config(self) -> Config:
        """The settings that it was trained with."""
        return self._scorer.config

    @property
    def metrics(self) -> dict[str, Any]:
        """The contents of metrics.json, whose keys docs/evaluation.md lists.

        Example:
            >>> 0.5 < ldri_tf.load("runs/news").metrics["test"]["score"]["gauc"] < 1
            True
        """
        scored, metrics = self._scored(), read_versioned(self._run.metrics_uri)
        if metrics["fingerprint"] != scored.fingerprint:
            raise InputError(f"The evaluation in {self.folder} did not finish. Run `ldri evaluate` again.")
        return metrics

    def _scored(self) -> Scored:
        scored, trained = self._run.require(Scored), self._scorer.trained
        if scored.model != trained.fingerprint or self._run.require(Trained).model != trained.model:
            raise InputError(
                f"The evaluation in {self.folder} is of another model. Run `ldri evaluate`, and load again."
            )
        return scored

    def curves(self) -> pd.DataFrame:
        """The learned ageing curves.

        Returns:
            One row for each item `feature`, `topic` and release `interval`, with the mean `score` and `recency` at
            that `age`, and the training `rows` and `positives` that support them.

        Example:
            >>> curves = ldri_tf.load("runs/news").curves()
            >>> sorted(curves[curves["feature"] == "desk"]["topic"].unique())
            ['NA', 'politics', 'sport']
        """
        return stored.load(self._scored().curves_uri).to_pandas()

    def curve_table(self) -> pd.DataFrame:
        """Under `model.base_score`, the whole adjustment as a table. docs/own-ranker.md says how to apply it.

        Returns:
            Rows of `feature`, `value`, `age_from`, `age_to`, `slope` and `offset`.
        """
        from ldri_tf.export.curve_table import curve_table
        from ldri_tf.models.methods.base_score import BaseScore
        from ldri_tf.models.storage import load_method

        if not isinstance(method := load_method(self._scorer.trained), BaseScore):
            raise InputError("Only a model with `model.base_score` is a table. `curves` has this one's mean curves.")
        return curve_table(method, self._scorer.store)

    def scored(self, split: str = "test") -> pd.DataFrame:
        """The scored table of a held-out split.

        Args:
            split: "validation", "test" or "random_exposure".

        Returns:
            Its rows, with `user`, `item`, `label`, the four scores and `release_interval`.

        Example:
            >>> {"user", "item", "label", "score"} <= set(ldri_tf.load("runs/news").scored("validation"))
            True
        """
        scored = self._scored()
        if split not in scored.metrics:
            raise InputError(f"{self.folder} has no {split!r} rows. It has: {', '.join(scored.metrics) or 'none'}.")
        return stored.load(scored.table_uri(split)).to_pandas()

    def recommend(self, users: Any = None, k: int = 10, time: Any = None, **context: Any) -> pd.DataFrame:
        """Each user's best live items among those not yet liked.

        Args:
            users: An id, a list of ids, or a DataFrame with the config's user column and any context columns.
                By default, every user.
            k: The length of each list.
            time: Unix seconds, a datetime or an ISO time. Now by default.
            context: Context columns that are the same for all. One that is left out is missing.

        Returns:
            The config's user and item columns as text, with `rank` from 1 and `score`.

        Example:
            >>> list(ldri_tf.load("runs/news").recommend(["003"], k=3, time="2024-04-05T12:00")["rank"])
            [1, 2, 3]
        """
        scorer, log = self._scorer, self.config.interactions
        task = Recommending(scorer, k, time)
        if unknown := context.keys() - set(log.feature_columns):
            raise InputError(f"The model has no context {examples(unknown)}. It has: {examples(log.feature_columns)}.")
        if users is None:
            users = every_user(scorer).to_pandas()
        if not is_frame(users):
            users = pd.DataFrame({log.user: list(users) if pd.api.types.is_list_like(users) else [users]})
        users = users.assign(**{name: [value] * len(users) for name, value in context.items()})
        blocks = small_blocks(users_table(scorer, [users]), k)
        return pa.concat_tables([task.empty, *(task(scorer, block) for block in blocks)]).to_pandas()

    def score(self, rows: Any) -> pd.DataFrame:
        """Score rows with the config's user, item, time and context columns.

        Args:
            rows: A DataFrame, any Arrow stream, or a path.

        Returns:
            The rows, in order, with `score`, `score_iter`, `matching`, `recency` and `release_interval` added.
            A column that had one of those names becomes `input_NAME`.

        Example:
            >>> scored = ldri_tf.load("runs/news").score("log.csv")
            >>> list(scored)[-5:]
            ['score', 'score_iter', 'matching', 'recency', 'release_interval']
        """
        scorer = self._scorer
        table = scorer.joiner.open([rows])
        if not is_frame(rows) or isinstance(table, ListedTable):
            return pa.concat_tables(scorer.scored_parts(table), promote_options="permissive").to_pandas()
        table.optional = scorer.joiner.optional_columns
        added = pa.concat_tables([ADDED.empty_table(), *map(scorer.score_block, table.blocks())])
        frame = added.to_pandas(types_mapper={pa.int32(): pd.Int32Dtype()}.get)
        return rows.rename(columns=kept_names(list(rows.columns))).assign(**{name: frame[name].array for name in frame})
