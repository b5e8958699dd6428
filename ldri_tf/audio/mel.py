"""ALPR's mel filterbank."""

import numpy as np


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
