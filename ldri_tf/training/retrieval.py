"""Candidates for `rank`: an implicit-feedback recommender, fitted to pairs of ids."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from ldri_tf.errors import InputError, examples, quote
from ldri_tf.legacy_keras import keras, tf, tfrs
from ldri_tf.models.implicit import RECOMMENDERS, Factorization
from ldri_tf.models.seeding import seeded

type Ids = Sequence[Any] | np.ndarray | pd.Series | pd.Index
_SCORES_AT_ONCE = 1 << 23
_VALIDATION_PAIRS, _VALIDATION_NEGATIVES = 2000, 100
_PATIENCE = 4


class Retriever:
    """A candidate generator, trained on implicit feedback.

    It trains when `fit` is called, or else on first use.

    Args:
        users: The user of each observed pair.
        items: The item of each observed pair.
        model: `bpr`, `pmf`, `u-cml` or `a-cml`.
        catalogue: More items that may be recommended, beside those in the pairs.
        size: The width of the embeddings.
        epochs: The most passes. Training stops early by the AUC of a tenth of the pairs.
        seed: The same seed gives the same model.

    Raises:
        InputError: If the model is unknown, or users and items are not pairs.

    Example:
        >>> clicks = pd.read_csv("log.csv").query("clicked == 1")
        >>> retriever = ldri_tf.Retriever(clicks["reader"], clicks["story"], "bpr", epochs=2).fit()
        >>> retriever.recommend([7, 8], k=3).shape
        (6, 3)
    """

    def __init__(
        self,
        users: Ids,
        items: Ids,
        model: str = "bpr",
        *,
        catalogue: Ids = (),
        size: int = 50,
        epochs: int = 60,
        seed: int = 0,
    ) -> None:
        if model not in RECOMMENDERS:
            raise InputError(f"There is no recommender {quote(model)}. Use one of {', '.join(RECOMMENDERS)}.")
        if len(users) != len(items) or not len(users):
            raise InputError("A recommender needs one user for each item, and at least one such pair.")
        if size < 1 or epochs < 1:
            raise InputError(f"`size` and `epochs` must be at least 1 (found {size} and {epochs}).")
        self.users = pd.Index(pd.Series(users).unique())
        self.items = pd.Index([*catalogue, *pd.Series(items).unique()]).unique()
        self._pairs = np.unique(self.users.get_indexer(users) * len(self.items) + self.items.get_indexer(items))
        self._recommender, self._size, self._epochs, self._seed = RECOMMENDERS[model], size, epochs, seed
        self._model: Factorization | None = None

    def fit(self) -> Self:
        """Train from the seed.

        Returns:
            This retriever.
        """
        self._rng = np.random.default_rng(self._seed)
        with seeded(self._seed):
            model = self._recommender(len(self.users), len(self.items), self._size)
            # Adagrad updates only the rows in a batch, so that a step's cost does not grow with the users.
            model.compile(keras.optimizers.legacy.Adagrad(0.1))
            self._train(model)
            self._index = tfrs.layers.factorized_top_k.BruteForce().index(model.candidates())
        self._model = model
        return self

    @property
    def model(self) -> Factorization:
        """The trained TFRS model."""
        return self.fit().model if self._model is None else self._model

    def _touched(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        keys = user * len(self.items) + item
        return self._pairs[np.searchsorted(self._pairs, keys).clip(max=len(self._pairs) - 1)] == keys

    def _batch(self, pairs: np.ndarray, negatives: int) -> dict[str, np.ndarray]:
        user, item = np.divmod(pairs, len(self.items))
        drawn = self._rng.integers(len(self.items), size=(len(pairs), negatives))
        rows, columns = np.indices(drawn.shape).reshape(2, -1)
        for _ in range(8):  # A user who has touched nearly everything keeps the last draw.
            again = self._touched(user[rows], drawn[rows, columns])
            rows, columns = rows[again], columns[again]
            drawn[rows, columns] = self._rng.integers(len(self.items), size=len(rows))
        return {"user": user, "item": item, "negatives": drawn}

    def _train(self, model: Factorization) -> None:
        pairs = self._rng.permutation(self._pairs)
        held = min(len(pairs) // 10, _VALIDATION_PAIRS)
        validation, pairs = self._batch(pairs[:held], _VALIDATION_NEGATIVES), pairs[held:]
        step = tf.function(model.train_step, autograph=False, reduce_retracing=True)
        batches = max(8, len(pairs) // 8000)
        best, best_epoch, weights = -1.0, 0, None
        for epoch in range(self._epochs):
            for batch in np.array_split(self._rng.permutation(pairs), min(batches, len(pairs))):
                step(self._batch(batch, model.negatives))
            auc = _auc(model, validation) if held >= 20 else float(epoch)
            if auc > best:
                best, best_epoch, weights = auc, epoch, model.get_weights()
            elif epoch - best_epoch >= _PATIENCE:
                break
        model.set_weights(weights)

    def scores(self, users: Ids) -> np.ndarray:
        """Score every item for each user. An unknown user is the average one.

        Returns:
            A matrix of `users` by `self.items`. Higher is better, within a row.
        """
        queries = self._queries(self.users.get_indexer(users))
        return tf.matmul(queries, self.model.candidates(), transpose_b=True).numpy()

    def _queries(self, codes: np.ndarray) -> tf.Tensor:
        queries = self.model.queries(codes.clip(0))
        if (codes < 0).any():
            average = tf.reduce_mean(self.model.queries(tf.range(min(len(self.users), 10_000))), axis=0)
            return tf.where(codes[:, None] < 0, average, queries)
        return queries

    def recommend(self, users: Ids, k: int = 100) -> pd.DataFrame:
        """Each user's best `k` items among those not yet touched. An unknown user is the average one.

        Returns:
            Rows of `user`, `item` and `score`, with each user's best first.
        """
        asked, frames = pd.Index(users), []
        step = max(1, _SCORES_AT_ONCE // len(self.items))
        for start in range(0, len(asked), step):
            codes = self.users.get_indexer(asked[start : start + step])
            touched = np.diff(np.searchsorted(self._pairs, np.stack([codes, codes + 1]) * len(self.items)), axis=0)
            queries = self._queries(codes)
            top = self._index(queries, k=min(k + int(touched.max()), len(self.items)))
            scores, items = (tensor.numpy() for tensor in top)
            fresh = ~self._touched(codes[:, None], items)
            rows, places = np.nonzero(fresh & (np.cumsum(fresh, axis=1) <= k))
            user, item = asked[start + rows], self.items[items[rows, places]]
            frames.append(pd.DataFrame({"user": user, "item": item, "score": scores[rows, places]}))
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=["user", "item", "score"])

    def similarity(self, first: Ids, second: Ids) -> np.ndarray:
        """The cosine between the embeddings of the items first[n] and second[n].

        Returns:
            One number in [-1, 1] for each pair.

        Raises:
            InputError: If an item is in neither the pairs nor the catalogue.
        """
        if len(unknown := pd.Index(first).append(pd.Index(second)).difference(self.items, sort=False)):
            raise InputError(f"The retriever does not know the items {examples(unknown)}. List them in `catalogue`.")
        q = tf.math.l2_normalize(self.model.q, axis=1).numpy()
        return np.einsum("nk,nk->n", q[self.items.get_indexer(first)], q[self.items.get_indexer(second)])


def _auc(model: Factorization, batch: dict[str, np.ndarray]) -> float:
    items = np.column_stack([batch["item"], batch["negatives"]])
    scores = tf.linalg.matvec(tf.gather(model.candidates(), items), model.queries(batch["user"])).numpy()
    return float(np.mean(scores[:, :1] > scores[:, 1:]))
