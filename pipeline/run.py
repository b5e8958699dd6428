"""Run every stage: `python pipeline/run.py [CONFIG] -o DIR`, the same as `ldri run`."""

import sys

from ldri_tf.cli import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])
