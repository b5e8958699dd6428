"""Keep TensorFlow's, gRPC's and Beam's chatter off standard error, unless LDRI_VERBOSE is set."""

import faulthandler
import logging
import os
import sys
import warnings


def silence_libraries() -> None:
    if os.environ.get("LDRI_VERBOSE"):
        return
    # Native code writes some lines before it reads any log level. Python's own stream gets a new descriptor.
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    faulthandler.enable()
    warnings.simplefilter("ignore")
    logging.captureWarnings(True)
    logging.getLogger().addHandler(logging.NullHandler())
    logging.getLogger("tensorflow").disabled = logging.getLogger("absl").disabled = True
    dataflow = logging.getLogger("apache_beam.runners.dataflow")  # It gives the job's address and state.
    dataflow.setLevel(logging.INFO)
    dataflow.addHandler(logging.StreamHandler())
