"""Candidates for `rank`: an implicit-feedback recommender, fitted to pairs of ids."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ldri_tf.errors import InputError, quote
from ldri_tf.legacy_keras import keras, tf, tfrs
from ldri_tf.models.implicit import RECOMMENDERS

Ids: TypeAlias = Sequence[Any] | np.ndarray | pd.Series | pd.Index
_SCORES_AT_ONCE = 1 << 23
_VALIDATION_PAIRS, _VALIDATION_NEGATIVES = 2000, 100
_PATIENCE = 4


class Retriever:
    """Fits at once, to the pairs (users[n], items[n]), and stops early by the AUC of a tenth of them.

    Args:
        model: `bpr`, `pmf`, `u-cml` or `a-cml`.
        catalogue: Every item that may be recommended. By default, those in the pairs.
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
        self.users, self.items = (
            pd.Index(pd.unique(pd.Series(users))),
            pd.Index([*catalogue, *pd.Series(items).unique()]).unique(),
        )
        self._pairs = np.unique(self.users.get_indexer(users) * len(self.items) + self.items.get_indexer(items))
        self._rng = np.random.default_rng(seed)
        keras.utils.set_random_seed(seed)
        self.model = RECOMMENDERS[model](len(self.users), len(self.items), size)
        # Adagrad updates only the rows in a batch, so that a step's cost does not grow with the users.
        self.model.compile(keras.optimizers.legacy.Adagrad(0.1))
        self._fit(epochs)
        self.index = tfrs.layers.factorized_top_k.BruteForce().index(self.model.candidates())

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

    def _fit(self, epochs: int) -> None:
        model, pairs = self.model, self._rng.permutation(self._pairs)
        held = min(len(pairs) // 10, _VALIDATION_PAIRS)
        validation, pairs = self._batch(pairs[:held], _VALIDATION_NEGATIVES), pairs[held:]
        step = tf.function(model.train_step, autograph=False, reduce_retracing=True)
        batches = max(8, len(pairs) // 8000)
        best, best_epoch, weights = -1.0, 0, None
        for epoch in range(epochs):
            for batch in np.array_split(self._rng.permutation(pairs), min(batches, len(pairs))):
                step(self._batch(batch, model.negatives))
            auc = self._auc(validation) if held >= 20 else float(epoch)
            if auc > best:
                best, best_epoch, weights = auc, epoch, model.get_weights()
            elif epoch - best_epoch >= _PATIENCE:
                break
        model.set_weights(weights)

    def _auc(self, batch: dict[str, np.ndarray]) -> float:
        items = np.column_stack([batch["item"], batch["negatives"]])
        scores = tf.linalg.matvec(tf.gather(self.model.candidates(), items), self.model.queries(batch["user"])).numpy()
        return float(np.mean(scores[:, :1] > scores[:, 1:]))

    def scores(self, users: Ids) -> np.ndarray:
        """[users, self.items], in the order of the affinities. An unknown user is the average one."""
        return tf.matmul(
            self._queries(self.users.get_indexer(users)), self.model.candidates(), transpose_b=True
        ).numpy()

    def _queries(self, codes: np.ndarray) -> tf.Tensor:
        queries = self.model.queries(codes.clip(0))
        if (codes < 0).any():
            average = tf.reduce_mean(self.model.queries(tf.range(min(len(self.users), 10_000))), axis=0)
            return tf.where(codes[:, None] < 0, average, queries)
        return queries

    def recommend(self, users: Ids, k: int = 100) -> pd.DataFrame:
        """Each user's best `k` items among those not yet touched: `user`, `item` and `score`, best first."""
        asked, frames = pd.Index(users), []
        step = max(1, _SCORES_AT_ONCE // len(self.items))
        for start in range(0, len(asked), step):
            codes = self.users.get_indexer(asked[start : start + step])
            touched = np.diff(np.searchsorted(self._pairs, np.stack([codes, codes + 1]) * len(self.items)), axis=0)
            found = self.index(self._queries(codes), k=min(k + int(touched.max()), len(self.items)))
            scores, items = (tensor.numpy() for tensor in found)
            fresh = ~self._touched(codes[:, None], items)
            rows, places = np.nonzero(fresh & (np.cumsum(fresh, axis=1) <= k))
            columns = {
                "user": asked[start + rows],
                "item": self.items[items[rows, places]],
                "score": scores[rows, places],
            }
            frames.append(pd.DataFrame(columns))
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=["user", "item", "score"])

    def similarity(self, first: Ids, second: Ids) -> np.ndarray:
        """The cosine between the vectors of each pair of items."""
        q = tf.math.l2_normalize(self.model.q, axis=1).numpy()
        return np.einsum("nk,nk->n", q[self.items.get_indexer(first)], q[self.items.get_indexer(second)])
