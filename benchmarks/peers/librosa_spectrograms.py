"""ALPR's spectrograms, written plainly with librosa."""

import librosa
import numpy as np

from ldri_tf.audio.settings import Sizes
from ldri_tf.audio.spectrogram import mel_filters


def spectrograms(path: str, sizes: Sizes) -> np.ndarray:
    sound, _ = librosa.load(path, sr=sizes.sample_rate, duration=sizes.seconds * sizes.max_snippets)
    filters, found = mel_filters(sizes.sample_rate, sizes.window, sizes.mels), []
    for start in range(0, len(sound) - sizes.samples + 1, sizes.samples):
        snippet = sound[start : start + sizes.samples]
        padded = np.pad(snippet - snippet.mean(), (0, sizes.hop))
        levels = np.abs(
            librosa.stft(
                padded, n_fft=sizes.window, hop_length=sizes.hop, window=np.hamming(sizes.window), center=False
            )
        )[:-1]
        found.append((filters @ np.log10(np.maximum(levels / levels.max(), 1e-4)) + 2) / 2)
    return np.array(found)
