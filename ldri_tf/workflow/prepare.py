"""The `prepare` stage: check the inputs, and run the pipeline unless its result is current."""

from collections.abc import Sequence

from ldri_tf import progress
from ldri_tf.artifacts.run_folder import Prepared, RunFolder, fingerprint
from ldri_tf.config import Config
from ldri_tf.config.data import DataConfig
from ldri_tf.features.schema import declare_fields
from ldri_tf.preprocess.launch import launch, open_inputs
from ldri_tf.workflow.earlier_run import earlier_run, inherit_fields


def prepare(config: Config, run: RunFolder, beam_flags: Sequence[str] = ()) -> Prepared:
    fields = declare_fields(config)
    if earlier := earlier_run(config, run):
        fields = inherit_fields(fields, earlier)
    inputs = open_inputs(config)
    # A run's own model is left out, or each training would put its own data out of date.
    start = earlier.fingerprint if earlier and earlier.root != run.root else None
    wanted = fingerprint(config.settings(*DataConfig.model_fields), inputs.stamps(), start)
    if beam_flags:
        from ldri_tf.preprocess.runners import parse_flags

        parse_flags(beam_flags)
    if current := run.find(Prepared, wanted):
        progress.say("prepare: up to date, skipped")
        return current

    with run.writing(Prepared, wanted) as result:
        result.learned_until = earlier.splits["train"].last_time if earlier else None
        launch(config, fields, inputs, result, beam_flags)
    sizes = ", ".join(f"{split.rows:,} {name}" for name, split in result.splits.items())
    progress.say(f"prepare: {result.counts['read']:,} rows read; {sizes}")
    return result
