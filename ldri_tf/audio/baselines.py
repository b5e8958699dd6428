"""The features that the paper compares ALPR with, for each snippet."""

import importlib.util
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator

import numpy as np
from sklearn.cluster import MiniBatchKMeans

from ldri_tf.audio.embedding import snippet_features
from ldri_tf.audio.learners import Autoencoder, Learner
from ldri_tf.audio.settings import Snippets
from ldri_tf.audio.spectrogram import waveforms
from ldri_tf.audio.training import fit
from ldri_tf.errors import InputError, LdriError
from ldri_tf.models.seeding import seeded

BASELINES = ("untrained", "mfcc", "ae", "vae", "is09", "is13")
_CODEWORDS, _FRAMES_PER_CODEWORD, _FITTED_FRAMES = 4096, 50, 400_000


def baseline_features(name: str, snippets: Snippets, steps: int, seed: int) -> Iterator[np.ndarray]:
    """Like ALPR, those that learn do so without the held-out clips."""
    if name == "mfcc":
        return _codeword_histograms(snippets, seed)
    if name in ("is09", "is13"):
        return _opensmile(name, snippets)
    with seeded(seed):
        trains = name != "untrained"
        learner = Autoencoder(snippets.sizes, seed, name == "vae") if trains else Learner(snippets.sizes, seed)
        fit(learner, snippets, steps if trains else 0, seed)
    return snippet_features(learner, snippets)


def _codeword_histograms(snippets: Snippets, seed: int) -> Iterator[np.ndarray]:
    import librosa

    sizes, clips = snippets.sizes, snippets.clips

    def coefficients(path: str) -> Iterator[np.ndarray]:
        for waveform in waveforms(path, sizes):
            with warnings.catch_warnings(action="ignore"):
                mfcc = librosa.feature.mfcc(
                    y=waveform,
                    sr=sizes.sample_rate,
                    n_mfcc=13,
                    n_fft=sizes.window,
                    hop_length=sizes.hop,
                    n_mels=sizes.mels,
                )
            yield mfcc.T

    sample: list[np.ndarray] = []
    for path in clips["path"][~clips["held_out"]].sample(frac=1, random_state=seed):
        sample += coefficients(path)
        if len(sample) * sizes.frames > _FITTED_FRAMES:
            break
    frames = np.concatenate(sample)
    size = int(np.clip(len(frames) // _FRAMES_PER_CODEWORD, 1, _CODEWORDS))
    codebook = MiniBatchKMeans(size, random_state=seed).fit(frames)
    for path in clips["path"]:
        words = map(codebook.predict, coefficients(path))
        yield np.stack([np.bincount(snippet, minlength=size) / len(snippet) for snippet in words])


def _opensmile(name: str, snippets: Snippets) -> Iterator[np.ndarray]:
    """In a process of its own: openSMILE crashes in one that has loaded TensorFlow."""
    if not importlib.util.find_spec("opensmile"):
        raise InputError(f"{name} needs openSMILE, whose licence is non-commercial. Run `pip install opensmile`.")
    with tempfile.TemporaryDirectory(prefix="ldri-") as folder:
        command = [sys.executable, "-P", "-m", "ldri_tf.audio.smile", snippets.root, name, f"{folder}/features.npy"]
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise LdriError(f"openSMILE failed with exit status {done.returncode}: {done.stderr[-300:]}")
        yield np.load(f"{folder}/features.npy")
