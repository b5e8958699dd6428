"""A method's weights in a run folder."""

from ldri_tf.artifacts.run_folder import Trained
from ldri_tf.config import Config
from ldri_tf.errors import InputError
from ldri_tf.io import files
from ldri_tf.legacy_keras import tf
from ldri_tf.models.methods import create_method
from ldri_tf.models.methods.base import Method


def save_checkpoint(checkpoint: tf.train.Checkpoint, folder: str) -> None:
    with files.local_target(folder) as local:
        checkpoint.write(f"{local}/checkpoint")


def restore_checkpoint(checkpoint: tf.train.Checkpoint, folder: str) -> None:
    with files.local_copy(folder) as local:
        try:
            checkpoint.read(f"{local}/checkpoint").expect_partial().assert_existing_objects_matched()
        except (tf.errors.OpError, AssertionError, ValueError, IndexError) as error:
            raise InputError(f"The weights in {folder} are damaged ({type(error).__name__}). Train again.") from None


def load_method(trained: Trained) -> Method:
    """The trained method of a run, ready to score."""
    method = create_method(trained.features.schema, Config.from_stored(trained.config))
    restore_checkpoint(tf.train.Checkpoint(method=method), trained.weights_folder)
    return method
