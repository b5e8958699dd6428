"""The `export` stage."""

from datetime import UTC, datetime

from ldri_tf import __version__, progress
from ldri_tf.artifacts import versions
from ldri_tf.artifacts.locks import locked
from ldri_tf.artifacts.run_folder import RunFolder, Scored, Trained
from ldri_tf.artifacts.versions import ExportMetadata
from ldri_tf.config import Config
from ldri_tf.features.schema import SCORES
from ldri_tf.io import files
from ldri_tf.workflow import fingerprints


def export(config: Config, run: RunFolder, trained: Trained, scored: Scored) -> str:
    """The folder of the current export. A changed model becomes the next version, and none is overwritten."""
    wanted = fingerprints.of_export(config, scored)
    latest = versions.latest(run.exports)
    current = versions.metadata(latest) if files.is_file(f"{latest}/{versions.GRAPH}") else None
    if current and current.fingerprint == wanted and not run.force:
        progress.say("export: up to date, skipped")
        return latest

    from ldri_tf.export.saved_model import write_export
    from ldri_tf.legacy_keras import naming_full_disk

    metadata = ExportMetadata(
        fingerprint=wanted,
        model=trained.model,
        ancestors=trained.ancestors,
        probability=trained.probability,
        ldri_tf=__version__,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        data=trained.splits,
        run=run.root,
        training=trained.fingerprint,
        config=config.settings(),
        metrics={split: {score: metrics[score] for score in SCORES} for split, metrics in scored.metrics.items()},
    )
    with run.locked(), progress.bar("export"), versions.staging(run.exports) as staged:
        with files.local_target(staged) as local, naming_full_disk(run.root):
            write_export(local, trained, config, metadata)
        with locked(run.exports):
            number = versions.next_number(run.exports)
            versions.commit(staged, run.exports, number)
    return f"{run.exports}/{number}"
