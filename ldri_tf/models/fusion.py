"""Late fusion of a matching score and a recency score. It takes tensors, arrays or columns alike."""

from typing import Any


def fuse(matching: Any, recency: Any, fusion_weight: float) -> Any:
    """beta m + (1 - beta) r (eq. 15)."""
    return fusion_weight * matching + (1 - fusion_weight) * recency


def unfuse(fused: Any, matching: Any, fusion_weight: float) -> Any:
    """The r that `fuse` was given. At beta = 1 it is lost, and the result is 0."""
    return (fused - fusion_weight * matching) / max(1 - fusion_weight, 1e-6)
