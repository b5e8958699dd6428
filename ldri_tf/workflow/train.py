"""The `train` stage."""

from ldri_tf import progress
from ldri_tf.artifacts.run_folder import Prepared, RunFolder, Trained, fingerprint
from ldri_tf.config import Config
from ldri_tf.workflow.earlier_run import check_unseen, earlier_run


def train(config: Config, run: RunFolder, prepared: Prepared) -> Trained:
    wanted = fingerprint(prepared.fingerprint, config.settings("model", "training"))
    if current := run.find(Trained, wanted):
        progress.say("train: up to date, skipped")
        return current
    if earlier := earlier_run(config, run):
        check_unseen(earlier, config, prepared)

    from ldri_tf.models.methods import create_method
    from ldri_tf.training.fitting import fit

    with run.writing(Trained, wanted) as result:
        fit(create_method(prepared.features.schema, config), config, prepared, result, earlier)
        # The model keeps its own copy, so that it still scores after the next `prepare`.
        prepared.features.copy_to(result.features.folder)
        result.config, result.splits = config.settings(), prepared.splits
    return result
