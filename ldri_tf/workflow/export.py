"""The `export` stage."""

from datetime import UTC, datetime

from ldri_tf import __version__, progress
from ldri_tf.artifacts import versions
from ldri_tf.artifacts.run_folder import FORMAT, RunFolder, Scored, Trained, fingerprint
from ldri_tf.config import Config
from ldri_tf.data.catalogue import open_live_items
from ldri_tf.features.schema import SCORES
from ldri_tf.io import files


def export(config: Config, run: RunFolder, trained: Trained, scored: Scored) -> str:
    """The folder of the current export. A changed model becomes the next version, and none is overwritten."""
    stamps = open_live_items(config).stamps() if config.export.live_items else []
    wanted = fingerprint(trained.fingerprint, scored.fingerprint, config.settings("export"), stamps)
    for number in versions.complete(run.exports)[-1:]:
        folder = f"{run.exports}/{number}"
        if files.is_file(f"{folder}/{versions.RECORD}") and versions.record(folder)["fingerprint"] == wanted:
            progress.say("export: up to date, skipped")
            return folder

    from ldri_tf.export.saved_model import write_export

    record = {
        "format": FORMAT,
        "fingerprint": wanted,
        "model": trained.fingerprint,
        "ldri_tf": __version__,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "data": {name: split.model_dump(exclude={"shards"}) for name, split in trained.splits.items()},
        "config": config.settings(),
        "metrics": {split: {score: found[score] for score in SCORES} for split, found in scored.metrics.items()},
    }
    with progress.bar("export"):
        number = versions.publish(run.exports, lambda folder: write_export(folder, trained, config, record))
    return f"{run.exports}/{number}"
