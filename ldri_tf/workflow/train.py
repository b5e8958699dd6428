"""The `train` stage."""

from collections.abc import Callable
from typing import Any

from ldri_tf import progress
from ldri_tf.artifacts.run_folder import Prepared, RunFolder, Trained
from ldri_tf.config import Config
from ldri_tf.workflow import fingerprints, warm_start

OnEpoch = Callable[[dict[str, Any]], object]


def train(config: Config, run: RunFolder, prepared: Prepared, on_epoch: OnEpoch | None = None) -> Trained:
    wanted = fingerprints.of_train(config, prepared.fingerprint)
    if current := run.find(Trained, wanted):
        progress.say("train: up to date, skipped")
        return current
    earlier = warm_start.prepared_for(prepared, config, run)

    from ldri_tf.legacy_keras import naming_full_disk
    from ldri_tf.models.methods import create_method
    from ldri_tf.models.seeding import seeded
    from ldri_tf.training.fitting import fit

    with run.writing(Trained, wanted) as result, naming_full_disk(run.root):
        with seeded(config.training.seed):
            fit(create_method(prepared.features.schema, config), config, prepared, result, earlier, on_epoch)
        # The model keeps its own copy, so that it still scores after the next `prepare`.
        prepared.features.copy_to(result.features.folder)
        result.config, result.splits, result.bookmarks = config.settings(), prepared.splits, prepared.bookmarks
        result.ancestors = [*earlier.ancestors, earlier.model] if earlier else []
    return result
