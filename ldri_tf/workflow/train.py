"""The `train` stage."""

from collections.abc import Callable
from typing import Any

from ldri_tf import progress
from ldri_tf.artifacts.run_folder import Prepared, RunFolder, Trained
from ldri_tf.config import Config
from ldri_tf.errors import InputError
from ldri_tf.training.cluster import ALONE, Cluster
from ldri_tf.workflow import fingerprints, warm_start

OnEpoch = Callable[[dict[str, Any]], object]


def train(
    config: Config, run: RunFolder, prepared: Prepared, on_epoch: OnEpoch | None = None, cluster: Cluster = ALONE
) -> Trained:
    wanted = fingerprints.of_train(config, prepared.fingerprint)
    current = run.find(Trained, wanted)
    cluster.from_chief(current is None)
    if current:
        progress.say("train: up to date, skipped")
        return current
    earlier = warm_start.prepared_for(prepared, config, run)

    from ldri_tf.legacy_keras import naming_full_disk
    from ldri_tf.models.methods import create_method
    from ldri_tf.models.seeding import seeded
    from ldri_tf.training.fitting import fit

    with run.writing(Trained, wanted) as result, naming_full_disk(run.root):
        with seeded(config.training.seed):
            fit(create_method(prepared.features.schema, config), config, prepared, result, earlier, cluster, on_epoch)
        # The model keeps its own copy, so that it still scores after the next `prepare`.
        prepared.features.copy_to(result.features.folder)
        result.config, result.splits, result.bookmarks = config.settings(), prepared.splits, prepared.bookmarks
        result.ancestors = [*earlier.ancestors, earlier.model] if earlier else []
    return result


def assist_training(config: Config, run: RunFolder, cluster: Cluster) -> None:
    """On a machine that is not the chief: wait until that has prepared the rows, and train with it if it does."""
    if not cluster.from_chief(0):
        return
    from ldri_tf.models.methods import create_method
    from ldri_tf.models.seeding import seeded
    from ldri_tf.training.fitting import assist

    if (prepared := run.find(Prepared)) is None:
        raise InputError(f"{run.root} lacks the chief's prepared/. Give -o a folder that all machines share.")
    earlier = warm_start.prepared_for(prepared, config, run)
    result = Trained(root=run.root, fingerprint=fingerprints.of_train(config, prepared.fingerprint))
    with seeded(config.training.seed):
        assist(create_method(prepared.features.schema, config), config, prepared, result, earlier, cluster)
