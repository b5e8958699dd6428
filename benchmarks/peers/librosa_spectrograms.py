"""ALPR's spectrograms, written plainly with librosa."""

import functools

import librosa
import numpy as np

from ldri_tf.audio.settings import Sizes


@functools.cache
def mel_filters(sample_rate: int, window: int, mels: int) -> np.ndarray:
    """ALPR rounds each edge down to an FFT bin and scales each filter to sum to 1, so `librosa.filters.mel` differs."""
    hertz = librosa.mel_frequencies(mels + 2, fmin=0, fmax=sample_rate / 2, htk=True)
    edges = np.floor((window + 1) * hertz / sample_rate).astype(int)
    filters = np.zeros((mels, window // 2 + 1))
    for band, (left, centre, right) in enumerate(zip(edges, edges[1:], edges[2:], strict=False)):
        filters[band, left:centre] = np.linspace(0, 1, centre - left, endpoint=False)
        filters[band, centre:right] = np.linspace(1, 0, right - centre, endpoint=False)
    return (filters[:, :-1] / filters.sum(axis=1, keepdims=True)).astype(np.float32)


def spectrograms(path: str, sizes: Sizes) -> np.ndarray:
    sound, _ = librosa.load(path, sr=sizes.sample_rate, duration=sizes.seconds * sizes.max_snippets)
    filters, images = mel_filters(sizes.sample_rate, sizes.window, sizes.mels), []
    for start in range(0, len(sound) - sizes.samples + 1, sizes.samples):
        snippet = sound[start : start + sizes.samples]
        padded = np.pad(snippet - snippet.mean(), (0, sizes.hop))
        levels = np.abs(
            librosa.stft(
                padded, n_fft=sizes.window, hop_length=sizes.hop, window=np.hamming(sizes.window), center=False
            )
        )[:-1]
        images.append((filters @ np.log10(np.maximum(levels / levels.max(), 1e-4)) + 2) / 2)
    return np.array(images)
