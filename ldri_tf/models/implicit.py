"""Four recommenders for implicit feedback, as in Yang et al.'s study: BPR, PMF, U-CML and A-CML."""

from ldri_tf.legacy_keras import keras, tf, tfrs

Batch = dict[str, tf.Tensor]
"""`user` and `item` [B] of observed pairs, and `negatives` [B, J] that the user has not touched."""


class Factorization(tfrs.Model):
    """User vectors p, item vectors q and item biases b. Losses are sums, with L2 on the rows that were read.

    A subclass gives the affinity s_ui, and the loss of an observed item i against sampled negatives j.

    Args:
        users: The rows of p.
        items: The rows of q and b.
        size: The width of p and q.
        l2: The L2 strength.
    """

    negatives = 1

    def __init__(self, users: int, items: int, size: int = 50, l2: float = 0.001) -> None:
        super().__init__()
        self.p = self.add_weight("p", [users, size], initializer=keras.initializers.TruncatedNormal(0, 0.01))
        self.q = self.add_weight("q", [items, size], initializer=keras.initializers.TruncatedNormal(0, 0.01))
        self.b = self.add_weight("b", [items], initializer="zeros")
        self.l2 = l2

    def affinity(self, p: tf.Tensor, q: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(p * q, axis=-1) + b

    def pair_loss(self, positive: tf.Tensor, negative: tf.Tensor) -> tf.Tensor:
        """Each pair's loss, from the affinities of its item [B, 1] and of its negatives [B, J]."""
        raise NotImplementedError

    def compute_loss(self, batch: Batch, training: bool = False) -> tf.Tensor:
        items = tf.concat([batch["item"][:, None], batch["negatives"]], axis=1)
        p, q = tf.gather(self.p, batch["user"])[:, None], tf.gather(self.q, items)
        scores = self.affinity(p, q, tf.gather(self.b, items))
        loss = tf.reduce_sum(self.pair_loss(scores[:, :1], scores[:, 1:]))
        return loss + self.l2 * (tf.nn.l2_loss(p) + tf.nn.l2_loss(q))

    def queries(self, users: tf.Tensor) -> tf.Tensor:
        """Vectors whose product with `candidates` orders a user's items as their affinities do."""
        return tf.pad(tf.gather(self.p, users), [(0, 0), (0, 1)], constant_values=1)

    def candidates(self) -> tf.Tensor:
        return tf.concat([self.q, self.b[:, None]], axis=1)


class BPR(Factorization):
    """s = p . q + b; loss = -log sig(s_ui - s_uj)."""

    def pair_loss(self, positive: tf.Tensor, negative: tf.Tensor) -> tf.Tensor:
        return tf.nn.softplus(negative - positive)


class PMF(Factorization):
    """s = sig(p . q + b); loss = (y - s)^2 / 2, with as many negatives as positives."""

    def pair_loss(self, positive: tf.Tensor, negative: tf.Tensor) -> tf.Tensor:
        return (tf.square(1 - tf.sigmoid(positive)) + tf.square(tf.sigmoid(negative))) / 2


class UCML(Factorization):
    """s = b - |p - q|^2; loss = max(0, 1 - s_ui + s_uj). Vectors stay inside the unit ball."""

    def affinity(self, p: tf.Tensor, q: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
        return b - tf.reduce_sum(tf.square(p - q), axis=-1)

    def pair_loss(self, positive: tf.Tensor, negative: tf.Tensor) -> tf.Tensor:
        return tf.nn.relu(1 - positive + negative)

    def train_step(self, batch: Batch) -> dict[str, tf.Tensor]:
        metrics = super().train_step(batch)
        items = tf.concat([batch["item"], tf.reshape(batch["negatives"], [-1])], axis=0)
        for table, rows in (self.p, batch["user"]), (self.q, items):
            table.scatter_update(tf.IndexedSlices(tf.clip_by_norm(tf.gather(table, rows), 1, axes=1), rows))
        return metrics

    def candidates(self) -> tf.Tensor:
        return tf.concat([2 * self.q, (self.b - tf.reduce_sum(tf.square(self.q), axis=1))[:, None]], axis=1)


class ACML(UCML):
    """U-CML's hardest of J negatives, weighted by the log of the positive's approximate rank."""

    negatives = 5

    def pair_loss(self, positive: tf.Tensor, negative: tf.Tensor) -> tf.Tensor:
        hinge = super().pair_loss(positive, negative)
        impostors = tf.reduce_sum(tf.cast(hinge > 0, tf.float32), axis=1)
        return tf.math.log1p(tf.floor(self.q.shape[0] * impostors / self.negatives)) * tf.reduce_max(hinge, axis=1)


RECOMMENDERS = {"u-cml": UCML, "a-cml": ACML, "bpr": BPR, "pmf": PMF}
