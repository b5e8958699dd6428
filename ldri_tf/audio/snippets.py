"""`ldri audio prepare`: audio files to TFRecords of spectrogram snippets, with Beam."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ldri_tf import progress
from ldri_tf.artifacts.run_folder import RunFolder, fingerprint
from ldri_tf.audio.clips import list_clips
from ldri_tf.audio.settings import PRESETS, Sizes, Snippets
from ldri_tf.audio.spectrogram import Unreadable, spectrogram, waveforms
from ldri_tf.config_file import Overrides, apply_overrides, validate
from ldri_tf.errors import InputError, quote
from ldri_tf.features import records
from ldri_tf.io import files, stored
from ldri_tf.io.writing import escape_formulas, write_table

_FILES_PER_SHARD = 64
_WORKER_PACKAGES = ("librosa", "scikit-learn", "soundfile", "soxr")


def prepare(
    sources: Sequence[str],
    output: str,
    *,
    size: str = "full",
    overrides: Overrides = (),
    beam_flags: Sequence[str] = (),
) -> Snippets:
    """Cut audio files into spectrogram snippets. A corrupt or empty file is skipped and listed.

    Each record is a `tf.train.Example` with the `item`, `held_out` and one float16 `spectrogram`.

    Args:
        sources: Audio files, folders, globs, or tables with `path` and perhaps `item` and `split`.
        output: The folder to write to.
        size: `full`, the paper's, or `small`, for one-second clips and a CPU.
        overrides: Single sizes, such as {"sample_rate": 16000}.
        beam_flags: Beam's own flags.

    Returns:
        The stored snippets, with their `counts`, and `clips`, a DataFrame of the usable files.

    Example:
        >>> from ldri_tf import audio
        >>> audio.prepare(["sounds"], "runs/alpr", size="small", overrides={"width": 2}).counts
        {'files': 24, 'snippets': 24, 'skipped': 0}
    """
    if size not in PRESETS:
        raise InputError(f"There is no size {quote(size)}. Use {' or '.join(PRESETS)}.")
    sizes = validate(Sizes, apply_overrides(dict(PRESETS[size]), overrides), "--set")
    clips, run = list_clips(sources), RunFolder(output)
    stamps = [files.is_file(path) and files.stamp(path) for path in clips["path"]]
    wanted = fingerprint(sizes.model_dump(), clips.to_numpy().tolist(), stamps)
    if current := run.find(Snippets, wanted):
        progress.say("audio: up to date, skipped")
        return current

    import apache_beam as beam

    from ldri_tf.preprocess.runners import running

    with run.writing(Snippets, wanted) as result, progress.bar("spectrograms"):
        result.sizes, work = sizes, f"{result.folder}/temp"
        result.shards = [f"{n:06}" for n in range(math.ceil(len(clips) / _FILES_PER_SHARD))]
        # The list travels in files, because a job's request has a size limit.
        for shard, part in clips.groupby(clips.index // _FILES_PER_SHARD):
            stored.save(f"{work}/{shard:06}.parquet", pa.Table.from_pandas(part, preserve_index=False))
        with running(beam_flags, f"{work}/", list(clips["path"]), _WORKER_PACKAGES) as pipeline:
            shards = pipeline | "Shards" >> beam.Create(result.shards)
            _ = shards | "Spectrograms" >> beam.Map(_write_shard, result.folder, sizes)
        done = pd.concat(stored.load(f"{work}/{shard}-done.parquet").to_pandas() for shard in result.shards)
        files.remove(work)
        usable, skipped = done[done["snippets"] > 0], done[done["problem"] != ""]
        if usable.empty:
            first = skipped.iloc[0]
            raise InputError(f"No file could be read. For example {first['path']}: {first['problem']}")
        stored.save(result.clips_uri, pa.Table.from_pandas(usable.drop(columns="problem"), preserve_index=False))
        if len(skipped):
            problems = pa.Table.from_pandas(skipped[["path", "problem"]], preserve_index=False)
            write_table(result.skipped_uri, [escape_formulas(problems)])
        result.counts = {"files": len(usable), "snippets": int(usable["snippets"].sum()), "skipped": len(skipped)}
    return result


def _write_shard(shard: str, folder: str, sizes: Sizes) -> None:
    clips: list[dict[str, Any]] = stored.load(f"{folder}/temp/{shard}.parquet").to_pylist()

    def examples() -> Iterator[bytes]:
        for clip in clips:
            clip |= {"snippets": 0, "problem": ""}
            about = {"item": clip["item"].encode(), "held_out": b"%d" % clip["held_out"]}
            try:
                # All or nothing, so that a file which breaks halfway leaves no trace. `max_snippets` bounds this.
                images = [
                    spectrogram(waveform, sizes).astype(np.float16) for waveform in waveforms(clip["path"], sizes)
                ]
            except Unreadable as error:
                clip["problem"] = str(error)
            else:
                clip["snippets"] = len(images)
                yield from (records.example(about | {"spectrogram": snippet.tobytes()}) for snippet in images)

    records.write_records(f"{folder}/records/{shard}.tfrecord", examples())
    stored.save(f"{folder}/temp/{shard}-done.parquet", pa.Table.from_pylist(clips))
