"""The deep and cross network (Wang et al., 2021), from TensorFlow Recommenders' cross layers."""

from collections.abc import Sequence

from ldri_tf.legacy_keras import keras, tf, tfrs
from ldri_tf.models.backbones.additive import MLP, flatten


class DCN(keras.layers.Layer):
    """logit = h . [x_L; MLP(x_0)], where x_0 = [e_1; ...; e_F] and x_{l+1} = x_0 * (U_l V_l x_l + b_l) + x_l.

    The representation is the last hidden layer and the cross network's share of the logit.
    """

    def __init__(self, hidden: Sequence[int], depth: int = 2, rank: int = 32) -> None:
        super().__init__()
        self.crosses = [tfrs.layers.dcn.Cross(rank, kernel_initializer="glorot_uniform") for _ in range(depth)]
        self.cross_head = keras.layers.Dense(1, use_bias=False)
        self.mlp = MLP(hidden)
        self.head = keras.layers.Dense(1, use_bias=False)

    def call(self, embeddings: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        crossed = start = flatten(embeddings)
        for cross in self.crosses:
            crossed = cross(start, crossed)
        crossed, hidden = self.cross_head(crossed), self.mlp(start)
        return tf.squeeze(crossed + self.head(hidden), 1), tf.concat([crossed, hidden], axis=1)
