"""Audio features for new items: ALPR (Yang et al., WSDM 2019). It needs the `audio` extra."""

import importlib.util
import pkgutil
from typing import Any

from ldri_tf.errors import InputError

if not all(map(importlib.util.find_spec, ("librosa", "sklearn", "soundfile", "soxr"))):
    raise InputError('Audio needs the audio extra. Run `pip install ".[audio]"` in the ldri-tf checkout.')

__all__ = ["embed", "linear_probe", "prepare", "train"]
_HOMES = {
    "embed": "embedding:embed",
    "linear_probe": "probe:probe",
    "prepare": "snippets:prepare",
    "train": "training:train",
}


def __getattr__(name: str) -> Any:
    """Import a function when it is first used: Beam's workers and openSMILE must not load TensorFlow."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"{__name__}.{_HOMES[name]}")
