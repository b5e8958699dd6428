"""Ways to learn the encoder without labels: ALPR, and the autoencoders that it is compared with."""

from collections.abc import Callable, Iterable

from ldri_tf.audio import networks
from ldri_tf.audio.settings import Sizes
from ldri_tf.legacy_keras import keras, tf

Losses = dict[str, tf.Tensor]
Adam = tuple[keras.optimizers.Optimizer, list[tf.Variable]]
"""An optimiser, and the weights that it trains."""
FEATURE_MATCHING, CROSS_ENTROPY = "feature-matching", "cross-entropy"


class Learner(tf.Module):
    """The encoder as it starts. Subclasses add a training `step`. `seeded` makes its weights repeatable."""

    def __init__(self, sizes: Sizes, seed: int) -> None:
        super().__init__()
        self.encoder = networks.encoder(sizes)
        self.random = tf.random.Generator.from_seed(seed)

    def step(self, real: tf.Tensor) -> Losses:
        return {}

    def features(self, spectrograms: tf.Tensor) -> tf.Tensor:
        return self.encoder(spectrograms, training=False)

    def calibrate(self, batches: Iterable[tf.Tensor]) -> None:
        """Set batch normalisation's statistics from real snippets alone. Training mixes generated ones in."""
        statistics, measured = self.encoder.non_trainable_variables, []
        for batch in batches:
            for statistic in statistics:
                statistic.assign(tf.zeros_like(statistic))
            self.encoder(batch, training=True)
            measured.append([statistic / (1 - networks.MOMENTUM) for statistic in statistics])
        for statistic, values in zip(statistics, zip(*measured, strict=True), strict=True):
            statistic.assign(tf.reduce_mean(values, axis=0))


def _adam(*models: keras.Model) -> Adam:
    weights = [weight for model in models for weight in model.trainable_variables]
    optimizer = keras.optimizers.Adam(2e-4, beta_1=0.5, jit_compile=False)
    optimizer.build(weights)
    return optimizer, weights


def _descend(adam: Adam, objective: Callable[[], tf.Tensor]) -> tf.Tensor:
    """Take one step, and return the loss before it."""
    optimizer, weights = adam[0], list(adam[1])
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(weights)
        loss = objective()
    optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
    return loss


class Alpr(Learner):
    """A GAN whose discriminator's last hidden layer D(x) is the feature. A step updates it once, then G twice.

        discriminator loss = BCE(real, 1) + BCE(generated, 0)
        generator loss     = mean((E D(x) - E D(G(z)))^2)       (feature matching)

    With `cross-entropy`, the generator's loss is BCE(generated, 1). `step` takes spectrograms [B, mels, frames, 1]
    and returns both losses; `features` returns [B, 64 * width].
    """

    def __init__(self, sizes: Sizes, seed: int, loss: str = FEATURE_MATCHING) -> None:
        super().__init__(sizes, seed)
        self.generator, self.head, self.loss = networks.generator(sizes), networks.head(64 * sizes.width, 1), loss
        self.discriminator_adam, self.generator_adam = _adam(self.encoder, self.head), _adam(self.generator)

    def generate(self, count: int) -> tf.Tensor:
        return self.generator(self.random.uniform([count, networks.NOISE], -1, 1), training=True)

    def _both(self, real: tf.Tensor, fake: tf.Tensor) -> list[tf.Tensor]:
        """Their features, as one batch. Normalised apart, both would have the same mean: nothing to match."""
        return tf.split(self.encoder(tf.concat([real, fake], axis=0), training=True), 2)

    def step(self, real: tf.Tensor) -> Losses:
        fake = self.generate(real.shape[0])

        def discriminator_loss() -> tf.Tensor:
            on_real, on_fake = map(self.head, self._both(real, fake))
            return tf.reduce_mean(tf.nn.softplus(-on_real) + tf.nn.softplus(on_fake))

        def generator_loss() -> tf.Tensor:
            of_real, of_fake = self._both(real, self.generate(real.shape[0]))
            if self.loss == CROSS_ENTROPY:
                return tf.reduce_mean(tf.nn.softplus(-self.head(of_fake)))
            return tf.reduce_mean(tf.square(tf.reduce_mean(of_fake - of_real, axis=0)))

        losses = {"discriminator": _descend(self.discriminator_adam, discriminator_loss)}
        for _ in range(2):
            losses["generator"] = _descend(self.generator_adam, generator_loss)
        return losses


class Autoencoder(Learner):
    """The encoder, with the generator as its decoder. A variational one adds KL to the summed squared error."""

    def __init__(self, sizes: Sizes, seed: int, variational: bool = False) -> None:
        super().__init__(sizes, seed)
        size = 64 * sizes.width
        self.decoder = networks.generator(sizes, size, first_map=4)
        self.heads = [networks.head(size, size), networks.head(size, size)] if variational else []
        self.adam = _adam(self.encoder, self.decoder, *self.heads)

    def features(self, spectrograms: tf.Tensor) -> tf.Tensor:
        encoded = super().features(spectrograms)
        return self.heads[0](encoded) if self.heads else encoded

    def step(self, real: tf.Tensor) -> Losses:
        def loss() -> tf.Tensor:
            code, divergence = self.encoder(real, training=True), 0.0
            if self.heads:
                mean, log_variance = (head(code) for head in self.heads)
                code = mean + tf.exp(log_variance / 2) * self.random.normal(tf.shape(mean))
                divergence = tf.reduce_sum(tf.square(mean) + tf.exp(log_variance) - 1 - log_variance) / 2
            error = tf.reduce_sum(tf.square(self.decoder(code, training=True) - real))
            return (error + divergence) / real.shape.num_elements()

        return {"reconstruction": _descend(self.adam, loss)}
