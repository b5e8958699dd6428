"""Audio features for new items: ALPR (Yang et al., WSDM 2019). It needs the `audio` extra."""

import importlib.util

from ldri_tf.errors import InputError

if not all(map(importlib.util.find_spec, ("librosa", "sklearn", "soundfile", "soxr"))):
    raise InputError(
        'Audio needs more libraries. Install the audio extra: run `pip install ".[audio]"` in the ldri-tf checkout.'
    )
