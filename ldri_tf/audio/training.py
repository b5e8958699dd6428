"""`ldri audio train`, and the loop that the learned baselines share."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ldri_tf import progress
from ldri_tf.artifacts.run_folder import RunFolder, fingerprint
from ldri_tf.audio.learners import CROSS_ENTROPY, FEATURE_MATCHING, Alpr, Learner
from ldri_tf.audio.settings import Networks, Snippets
from ldri_tf.errors import InputError, quote
from ldri_tf.io import files
from ldri_tf.legacy_keras import no_autograph, prefetched, tf
from ldri_tf.models.seeding import seeded
from ldri_tf.models.storage import restore_checkpoint, save_checkpoint
from ldri_tf.report.drawing import Picture, as_svg
from ldri_tf.training.resume import Checkpoints, History

_STEPS_PER_CHECKPOINT = 250
_SHUFFLED_BYTES = 256 << 20
_CALIBRATION_BATCHES = 30


@contextmanager
def open_snippets(snippets: Snippets, seed: int | None = None) -> Iterator[tf.data.Dataset]:
    """Batches [B, mels, frames, 1]: all in order, or with a seed, the training snippets shuffled without end."""
    sizes = snippets.sizes
    spec = {name: tf.io.FixedLenFeature([], tf.string) for name in ("held_out", "spectrogram")}

    def decode(batch: dict[str, tf.Tensor]) -> tf.Tensor:
        values = tf.cast(tf.io.decode_raw(batch["spectrogram"], tf.float16), tf.float32)
        return tf.reshape(values, [batch["held_out"].shape[0] or -1, sizes.mels, sizes.frames, 1])

    with files.local_copy(f"{snippets.folder}/records") as local:
        paths = [f"{local}/{shard}.tfrecord" for shard in snippets.shards]
        order = paths if seed is None else np.random.default_rng(seed).permutation(paths)
        rows = tf.data.TFRecordDataset(order).map(no_autograph(lambda record: tf.io.parse_single_example(record, spec)))
        if seed is not None:
            rows = rows.filter(no_autograph(lambda row: row["held_out"] == "0"))
            rows = rows.shuffle(max(2, _SHUFFLED_BYTES // (2 * sizes.mels * sizes.frames)), seed).repeat()
        yield prefetched(rows.batch(sizes.batch_size, drop_remainder=seed is not None).map(no_autograph(decode)))


def fit(learner: Learner, snippets: Snippets, steps: int, seed: int, resume_folder: str | None = None) -> History:
    """Train, with a checkpoint every few hundred steps if there is a folder for them. Returns the mean losses."""
    if snippets.clips["held_out"].all():
        raise InputError("Every clip's `split` is test, so there is nothing to train on. Mark some as train.")
    checkpoints = Checkpoints(resume_folder, tf.train.Checkpoint(learner=learner)) if resume_folder else None
    history = checkpoints.resume() if checkpoints else []
    done = history[-1]["steps"] if history else 0
    if done:
        progress.say(f"audio: resuming after step {done}")
    step = tf.function(learner.step, autograph=False)
    with open_snippets(snippets, seed + done) as dataset, progress.bar("train", steps - done) as advance:
        batches = iter(dataset)
        while done < steps:
            count, totals = min(_STEPS_PER_CHECKPOINT, steps - done), dict[str, float]()
            for _ in range(count):
                totals = {name: totals.get(name, 0) + float(loss) / count for name, loss in step(next(batches)).items()}
                advance(1)
            if not all(map(math.isfinite, totals.values())):
                raise InputError("Training diverged: a loss became NaN, so nothing was saved. Try another --seed.")
            done += count
            history.append({"epoch": len(history) + 1, "steps": done, **totals})
            losses = ", ".join(f"{name} loss {value:.4g}" for name, value in totals.items())
            progress.say(f"audio: step {done}, {losses}")
            if checkpoints:
                checkpoints.save(history, best_epoch=0)
        learner.calibrate(next(batches) for _ in range(_CALIBRATION_BATCHES))
    return history


def train(folder: str, *, steps: int | None = None, loss: str = FEATURE_MATCHING, seed: int = 0) -> Networks:
    """Train ALPR on the folder's snippets, except held-out ones. A killed training resumes.

    Args:
        folder: The folder that `prepare` made.
        steps: By default, five passes over the snippets.
        loss: The generator's: `feature-matching` or `cross-entropy`.
        seed: The same seed gives the same networks.

    Returns:
        The stored networks, with the `history` of their losses, and `picture_uri`, an SVG of real and generated
        spectrograms.

    Example:
        >>> from ldri_tf import audio
        >>> _ = audio.prepare(["sounds"], "runs/alpr", size="small", overrides={"width": 2})
        >>> audio.train("runs/alpr", steps=2).history[-1]["steps"]
        2
    """
    if loss not in (FEATURE_MATCHING, CROSS_ENTROPY):
        raise InputError(f"There is no loss {quote(loss)}. Use {FEATURE_MATCHING} or {CROSS_ENTROPY}.")
    run = RunFolder(folder)
    snippets = run.require(Snippets)
    steps = steps or _default_steps(snippets)
    wanted = fingerprint(snippets.fingerprint, steps, loss, seed)
    if current := run.find(Networks, wanted):
        progress.say("audio: up to date, skipped")
        return current
    with run.writing(Networks, wanted) as result, seeded(seed):
        learner, result.sizes = Alpr(snippets.sizes, seed, loss), snippets.sizes
        result.history = fit(learner, snippets, steps, seed, result.resume_folder)
        save_checkpoint(tf.train.Checkpoint(encoder=learner.encoder), f"{result.folder}/weights")
        with open_snippets(snippets, seed) as dataset, files.replacing(result.picture_uri) as stream:
            real, generated = next(iter(dataset)), learner.generate(snippets.sizes.batch_size)
            stream.write(as_svg(_picture(real.numpy(), generated.numpy())))
    return result


def _default_steps(snippets: Snippets) -> int:
    """Five passes, up to the paper's 75,000 steps. After many more, the discriminator knows the snippets by heart."""
    count = snippets.clips.loc[~snippets.clips["held_out"], "snippets"].sum()
    return int(np.clip(5 * count // snippets.sizes.batch_size, 10, 75_000))


def load_encoder(networks: Networks) -> Learner:
    with seeded(0):
        learner = Learner(networks.sizes, seed=0)
    restore_checkpoint(tf.train.Checkpoint(encoder=learner.encoder), f"{networks.folder}/weights")
    return learner


def _picture(real: np.ndarray, generated: np.ndarray) -> Picture:
    figure = Picture((11, 3.6), layout="constrained")
    rows = figure.subplots(2, min(5, len(real)))
    for axes, batch, name in zip(rows, (real, generated), ("real", "generated"), strict=True):
        for axis, snippet in zip(axes, batch, strict=False):
            axis.imshow(snippet[:, :, 0], origin="lower", aspect="auto", vmin=-1, vmax=1, cmap="magma")
            axis.set(xticks=[], yticks=[])
        axes[0].set_ylabel(name)
    figure.suptitle("Spectrograms: time runs to the right, and frequency upwards")
    return figure
