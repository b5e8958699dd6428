"""TaFR (Wang et al., 2023), with release intervals as its periods."""

import numpy as np

from ldri_tf import progress
from ldri_tf.config import Config
from ldri_tf.config.model import FusionSettings
from ldri_tf.errors import CannotFit
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.schema import INTERVAL, ITEM, LABEL, RELEASED, Schema
from ldri_tf.io import stored
from ldri_tf.io.lookup import Lookup
from ldri_tf.legacy_keras import tf
from ldri_tf.models import survival
from ldri_tf.models.backbones.additive import Terms
from ldri_tf.models.batches import Features
from ldri_tf.models.fusion import fuse
from ldri_tf.models.methods.base import Scores, TrainingRows, outputs
from ldri_tf.models.methods.plain import Plain
from ldri_tf.models.recency import gather_interval, interval_prior, with_average


class Tafr(Plain):
    """score = beta m + (1 - beta) S(a | x): a backbone trained alone, and the chance that the item is still alive.

    x is the item's like rate in its first intervals. Policy 2 averages S over P(A).
    """

    fitted_output = "matching"

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__(schema, config)
        settings: FusionSettings = config.model
        self.fusion_weight, self.seed = settings.fusion_weight, config.training.seed
        self.prior = interval_prior(schema)
        self.risk = self.add_weight("risk", [schema[ITEM].size], initializer="ones", trainable=False)
        self.hazard = self.add_weight("hazard", [schema.intervals.count], initializer="zeros", trainable=False)

    def learn_statistics(self, training_rows: TrainingRows, store: FeatureStore) -> None:
        schema, rng = store.schema, np.random.default_rng(self.seed)
        intervals = schema.intervals
        catalogue = stored.load(store.catalogue_uri("item"), [ITEM, RELEASED])
        rows = Lookup(catalogue[ITEM]).find(store.tokens(schema[ITEM]))
        released = np.append(0, catalogue[RELEASED].to_numpy()[rows])
        last_seen = intervals.bucketize(np.int64(schema.last_time), released)
        watched = (released != 0) & (intervals.age_axis(released) >= intervals.age_axis(schema.first_time))
        watched &= last_seen >= survival.OBSERVED
        if not watched.any():
            raise CannotFit(
                "TaFR learns from items' first days, and no item was released early enough within the training log. "
                "Give a log that covers releases, or choose another `model.method`."
            )
        shown, liked = np.zeros((2, len(released), intervals.count + 1), np.float32)
        for batch in training_rows():
            cells = batch[ITEM].numpy(), batch[INTERVAL].numpy()
            np.add.at(shown, cells, np.float32(1))
            np.add.at(liked, cells, np.float32(batch[LABEL]))
        shown[0] = 0
        ranks = survival.rate_ranks(shown[:, :-1], liked[:, :-1], rng)
        duration, died = survival.deactivation(ranks[watched], last_seen[watched])
        if not died.any():
            progress.say("train: no item died within the log, so TaFR's survival is 1 everywhere")
        rates = np.where(shown > 0, liked / np.maximum(shown, 1), -1)[:, : survival.OBSERVED]
        covariates = (rates - rates[watched].mean(axis=0)) / np.maximum(rates[watched].std(axis=0), 0.01)
        risk = np.exp((covariates @ survival.fit_cox(covariates[watched], duration, died, rng)).clip(-20, 20))
        self.risk.assign(risk.astype(np.float32))
        self.hazard.assign(survival.baseline_hazard(risk[watched], duration, died, intervals.count).astype(np.float32))

    def side_terms(self, features: Features, side: str, training: bool = False) -> Terms:
        terms = super().side_terms(features, side, training)
        if side == "item":
            alive = tf.exp(-tf.gather(self.risk, features[ITEM])[:, None] * self.hazard)
            terms["alive"] = with_average(alive, self.prior)
        return terms

    def from_terms(self, terms: Terms, row_features: Features) -> Scores:
        matching = tf.sigmoid(self.matching(terms)[0])
        alive = gather_interval(terms["alive"], row_features[INTERVAL])
        averaged = fuse(matching, terms["alive"][:, -1], self.fusion_weight)
        return outputs(fuse(matching, alive, self.fusion_weight), averaged, matching, recency=alive)
