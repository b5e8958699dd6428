"""From an audio file to mel-spectrogram snippets in [-1, 1], a snippet at a time."""

import functools
from collections.abc import Iterator

import numpy as np
import scipy.fft
import soundfile
import soxr

from ldri_tf.audio.mel import mel_filters
from ldri_tf.audio.settings import Sizes
from ldri_tf.io import files

_READ_VALUES = 1 << 17
_CACHED_VALUES = 1 << 16
_BAND_GROUPS = 8


class Unreadable(Exception):
    """A file that has no sound to give."""


def waveforms(uri: str, sizes: Sizes) -> Iterator[np.ndarray]:
    """Mono snippets at the wanted rate. A last one under half the length is dropped, unless it is the only one."""
    try:
        with files.open_file(uri) as stream, soundfile.SoundFile(uri if files.is_local(uri) else stream) as sound:
            buffer, count = np.zeros(0, np.float32), 0
            pending: list[np.ndarray] = []
            for samples in _resampled(sound, sizes.sample_rate):
                pending.append(samples)
                if len(buffer) + sum(map(len, pending)) >= sizes.samples:
                    buffer, pending = np.concatenate([buffer, *pending]), []
                while len(buffer) >= sizes.samples:
                    yield buffer[: sizes.samples]
                    buffer, count = buffer[sizes.samples :], count + 1
                    if count == sizes.max_snippets:
                        return
            buffer = np.concatenate([buffer, *pending])
    except (soundfile.SoundFileError, OSError, ValueError) as error:
        raise Unreadable(getattr(error, "error_string", None) or str(error)) from None
    if not count and not len(buffer):
        raise Unreadable("It has no samples.")
    if not count or 2 * len(buffer) >= sizes.samples:
        yield buffer


def _resampled(sound: soundfile.SoundFile, rate: int) -> Iterator[np.ndarray]:
    resampler = soxr.ResampleStream(sound.samplerate, rate, 1) if sound.samplerate != rate else None
    frames = max(1, _READ_VALUES // sound.channels * min(sound.samplerate, rate) // rate)
    mix = np.full(sound.channels, 1 / sound.channels, np.float32)
    # Scaling integers here is quicker than having the decoder do it.
    is_int16 = sound.subtype == "PCM_16"
    while True:
        block = sound.read(frames, "int16" if is_int16 else "float32", always_2d=True)
        mono = sum(block[:, n] * (weight / 32768 if is_int16 else weight) for n, weight in enumerate(mix))
        mono = mono if is_int16 else np.nan_to_num(mono, copy=False, posinf=0, neginf=0)
        yield resampler.resample_chunk(mono, last=not len(block)) if resampler else np.asarray(mono)
        if not len(block):
            return


def spectrogram(waveform: np.ndarray, sizes: Sizes) -> np.ndarray:
    """[mels, frames]. As in ALPR's code, the mel filters average log magnitudes. Silence is -1."""
    padded = np.zeros(sizes.samples + sizes.hop, np.float32)
    np.subtract(waveform, waveform.mean(dtype=np.float64), out=padded[: len(waveform)], casting="same_kind")
    frames = np.lib.stride_tricks.sliding_window_view(padded, sizes.window)[:: sizes.hop]
    window, step = _hamming(sizes.window), max(1, _CACHED_VALUES // sizes.window)
    levels = np.empty((sizes.frames, sizes.hop), np.float32)
    for start in range(0, sizes.frames, step):  # A few frames at a time stay in the CPU's cache.
        spectrum = scipy.fft.rfft(frames[start : start + step] * window, overwrite_x=True)
        np.abs(spectrum[:, :-1], out=levels[start : start + step])
    peak = max(float(levels.max()), 1e-30)
    np.log10(np.maximum(levels, np.float32(peak * 1e-4), out=levels), out=levels)
    bands = [levels[:, bins] @ filters for bins, filters in _banded(sizes.sample_rate, sizes.window, sizes.mels)]
    return ((np.concatenate(bands, axis=1).T - np.float32(np.log10(peak) - 2)) / 2).clip(-1, 1)


@functools.cache
def _hamming(window: int) -> np.ndarray:
    return np.hamming(window).astype(np.float32)


@functools.cache
def _banded(sample_rate: int, window: int, mels: int) -> list[tuple[slice, np.ndarray]]:
    """Groups of filters, each with just the bins that it touches."""
    groups = np.array_split(mel_filters(sample_rate, window, mels), _BAND_GROUPS)
    spans = [slice(used[0], used[-1] + 1) for used in (np.flatnonzero(group.any(axis=0)) for group in groups)]
    return [(span, np.ascontiguousarray(group[:, span].T)) for span, group in zip(spans, groups, strict=True)]
