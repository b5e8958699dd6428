"""The `prepare` stage: check the inputs, and run the pipeline unless its result is current."""

from collections.abc import Sequence

import pandas as pd

from ldri_tf import progress
from ldri_tf.activity.keys import declare_activity
from ldri_tf.artifacts.run_folder import Prepared, RunFolder, Trained
from ldri_tf.config import Config
from ldri_tf.errors import quote
from ldri_tf.features.schema import declare_fields
from ldri_tf.io import files
from ldri_tf.preprocess.launch import launch, open_inputs
from ldri_tf.workflow import fingerprints, warm_start


def prepare(config: Config, run: RunFolder, beam_flags: Sequence[str] = (), base: str | None = None) -> Prepared:
    """`base` is where the run will be pushed, whose withdrawn models must seed nothing."""
    fields, inputs = declare_fields(config), open_inputs(config)
    stamps, earlier = inputs.stamps(), warm_start.named_model(config, run)
    if earlier and _is_this_training(earlier, config, run, stamps):
        parent = earlier.parent
    else:
        parent = earlier.model if earlier and warm_start.may_seed(earlier, config, base) else None
    wanted = fingerprints.of_prepare(config, stamps, parent)
    if beam_flags:
        from ldri_tf.preprocess.runners import parse_flags

        parse_flags(beam_flags)
    if current := run.find(Prepared, wanted):
        progress.say("prepare: up to date, skipped")
        return current

    with run.writing(Prepared, wanted) as result:
        activity = declare_activity(config, fields)
        if earlier and parent:
            activity = warm_start.inherit_activity(activity, earlier)
            fields = warm_start.inherit_fields(fields, earlier)
            result.warm_start, result.learned_until = parent, earlier.splits["train"].last_time
        launch(config, fields, activity, inputs, result, beam_flags)
    sizes = ", ".join(f"{split.rows:,} {name}" for name, split in result.splits.items())
    progress.say(f"prepare: {result.counts['read']:,} rows read; {sizes}")
    if result.counts.get("rejected"):
        with files.open_file(result.rejects_uri) as stream:
            first = pd.read_csv(stream, nrows=1, dtype=str, keep_default_na=False).iloc[0]
        where = f"{first['file']}, row {first['row']}" + (
            f", column {quote(first['column'])}" if first["column"] else ""
        )
        progress.say(f"prepare: {result.counts['rejected']:,} rejected, such as {where}, which {first['reason']}")
    return result


def _is_this_training(model: Trained, config: Config, run: RunFolder, stamps: list[list[str]]) -> bool:
    """Whether the folder's own model came from this very command. Running it again must not train on from there."""
    wanted = fingerprints.of_train(config, fingerprints.of_prepare(config, stamps, model.parent))
    return model.root == run.root and model.fingerprint == wanted and not run.force
