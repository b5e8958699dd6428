"""From an audio file to mel-spectrogram snippets in [-1, 1], a snippet at a time."""

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import scipy.fft
import soundfile
import soxr

from ldri_tf.io import files

if TYPE_CHECKING:
    from ldri_tf.audio.settings import Sizes

_READ_VALUES = 1 << 17
_CACHED_VALUES = 1 << 16
_BAND_GROUPS = 8


class Unreadable(Exception):
    """A file that has no sound to give."""


def waveforms(uri: str, sizes: "Sizes") -> Iterator[np.ndarray]:
    """Mono snippets at the wanted rate. A last one under half the length is dropped, unless it is the only one."""
    try:
        with files.open_file(uri) as stream, soundfile.SoundFile(uri if files.is_local(uri) else stream) as sound:
            held, count = np.zeros(0, np.float32), 0
            pending: list[np.ndarray] = []
            for samples in _resampled(sound, sizes.sample_rate):
                pending.append(samples)
                if len(held) + sum(map(len, pending)) >= sizes.samples:
                    held, pending = np.concatenate([held, *pending]), []
                while len(held) >= sizes.samples:
                    yield held[: sizes.samples]
                    held, count = held[sizes.samples :], count + 1
                    if count == sizes.max_snippets:
                        return
            held = np.concatenate([held, *pending])
    except (soundfile.SoundFileError, OSError, ValueError) as error:
        raise Unreadable(getattr(error, "error_string", None) or str(error)) from None
    if not count and not len(held):
        raise Unreadable("It has no samples.")
    if not count or 2 * len(held) >= sizes.samples:
        yield held


def _resampled(sound: soundfile.SoundFile, rate: int) -> Iterator[np.ndarray]:
    resampler = soxr.ResampleStream(sound.samplerate, rate, 1) if sound.samplerate != rate else None
    frames = max(1, _READ_VALUES // sound.channels * min(sound.samplerate, rate) // rate)
    mix = np.full(sound.channels, 1 / sound.channels, np.float32)
    # Scaling whole numbers here is quicker than having the decoder do it.
    whole = sound.subtype == "PCM_16"
    while True:
        block = sound.read(frames, "int16" if whole else "float32", always_2d=True)
        mono = sum(block[:, n] * (weight / 32768 if whole else weight) for n, weight in enumerate(mix))
        mono = mono if whole else np.nan_to_num(mono, copy=False, posinf=0, neginf=0)
        yield resampler.resample_chunk(mono, last=not len(block)) if resampler else np.asarray(mono)
        if not len(block):
            return


def spectrogram(waveform: np.ndarray, sizes: "Sizes") -> np.ndarray:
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
def mel_filters(sample_rate: int, window: int, mels: int) -> np.ndarray:
    """[mels, window / 2]: triangles on the mel scale, each of sum 1."""
    hertz = 700 * (10 ** np.linspace(0, np.log10(1 + sample_rate / 2 / 700), mels + 2) - 1)
    edges = np.floor((window + 1) * hertz / sample_rate)[:, None]
    left, centre, right, bins = edges[:-2], edges[1:-1], edges[2:], np.arange(window // 2)
    rising, falling = (bins - left) / np.maximum(centre - left, 1), (right - bins) / np.maximum(right - centre, 1)
    filters = np.where(bins < centre, rising, falling).clip(0)
    if not filters.any(axis=1).all():
        raise ValueError("some mel bands would be empty; lower `mels` or raise `window`")
    return (filters / filters.sum(axis=1, keepdims=True)).astype(np.float32)


@functools.cache
def _banded(sample_rate: int, window: int, mels: int) -> list[tuple[slice, np.ndarray]]:
    """Groups of filters, each with just the bins that it touches."""
    groups = np.array_split(mel_filters(sample_rate, window, mels), _BAND_GROUPS)
    spans = [slice(used[0], used[-1] + 1) for used in (np.flatnonzero(group.any(axis=0)) for group in groups)]
    return [(span, np.ascontiguousarray(group[:, span].T)) for span, group in zip(spans, groups, strict=True)]
