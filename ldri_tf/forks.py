"""TensorFlow's threads do not survive a fork, and its next call in the child would wait for them for ever."""

import os
import sys

from ldri_tf.errors import LdriError

_inherited_tensorflow = False


def refuse_after_fork() -> None:
    if _inherited_tensorflow:
        raise LdriError(
            "This process was forked after TensorFlow had started, and TensorFlow cannot run here. Start workers with "
            'multiprocessing.get_context("spawn"), to which a Model can be passed, or fork before the first score.'
        )


def _after_fork_in_child() -> None:
    global _inherited_tensorflow
    config = getattr(sys.modules.get("tensorflow"), "config", None)
    if config:  # Once it has started, and only then, it refuses to change its threads.
        threads = config.threading.get_intra_op_parallelism_threads()
        try:
            config.threading.set_intra_op_parallelism_threads(threads + 1)
            config.threading.set_intra_op_parallelism_threads(threads)
        except RuntimeError:
            _inherited_tensorflow = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
