"""openSMILE's features for every snippet of a folder: `python -m ldri_tf.audio.smile FOLDER is09|is13 OUTPUT`."""

import sys

import numpy as np
import opensmile

from ldri_tf.artifacts.run_folder import RunFolder
from ldri_tf.audio.settings import Snippets
from ldri_tf.audio.spectrogram import waveforms


def main(folder: str, name: str, output: str) -> None:
    snippets, smile = RunFolder(folder).require(Snippets), opensmile.Smile(opensmile.FeatureSet[name.upper()])
    paths, sizes = snippets.clips["path"], snippets.sizes
    features = [smile(waveform, sizes.sample_rate).ravel() for path in paths for waveform in waveforms(path, sizes)]
    np.save(output, np.nan_to_num(np.stack(features)))


if __name__ == "__main__":
    main(*sys.argv[1:])
