"""Run a pipeline on the runner that Beam's flags name, and bring its errors back as ours."""

import argparse
import importlib.util
import logging
import re
import signal
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from unittest import mock

import apache_beam as beam
from apache_beam.options.pipeline_options import (
    GoogleCloudOptions,
    PipelineOptions,
    SetupOptions,
    StandardOptions,
    WorkerOptions,
)
from apache_beam.runners.runner import PipelineState
from apache_beam.utils import interactive_utils

from ldri_tf import progress
from ldri_tf.errors import InputError, LdriError, quote, suggest
from ldri_tf.io import files
from ldri_tf.preprocess.worker_package import build_worker_wheel

# Beam's default runner would first try to download Prism, with no time limit.
_LOCAL_RUNNERS = (None, "direct", "directrunner", "fnapirunner")
_CANCEL_SECONDS = 300


def parse_flags(flags: Sequence[str]) -> PipelineOptions:
    """Beam's options. Beam itself ignores a flag that it does not know, and so a misspelt one."""

    def refuse_unknown(parser: argparse.ArgumentParser) -> None:
        parser.exit_on_error = False
        try:
            unknown = parser.parse_known_args(list(flags))[1]
        except argparse.ArgumentError as error:
            raise InputError(f"Beam's flags: {error}.") from None
        if unknown:
            known = [*re.findall(r"--\w+", parser.format_usage()), "--set", "--data", "--output", "--json", "--force"]
            raise InputError(f"Unknown argument {quote(unknown[0])}.{suggest(unknown[0], known)} See `ldri --help`.")

    PipelineOptions([]).get_all_options(add_extra_args_fn=refuse_unknown)
    return PipelineOptions(list(flags))


@contextmanager
def running(
    flags: Sequence[str], work: str, inputs: Sequence[str], extras: Sequence[str] = ()
) -> Iterator[beam.Pipeline]:
    """A pipeline for the block to build. It runs, and is waited for, when the block ends.

    Args:
        work: A folder that every worker can write to.
        inputs: The files that workers will read.
        extras: Distributions that workers need beyond those for tables.
    """
    options = parse_flags(flags)
    standard, setup = options.view_as(StandardOptions), options.view_as(SetupOptions)
    runner = standard.runner and standard.runner.lower()
    setup.save_main_session = False
    with tempfile.TemporaryDirectory(prefix="ldri-") as scratch:
        if runner in _LOCAL_RUNNERS:
            standard.runner = "FnApiRunner"
        else:
            if "dataflow" in runner:
                _configure_dataflow(options, work, inputs)
            if not (setup.setup_file or options.view_as(WorkerOptions).sdk_container_image):
                setup.extra_packages = [*(setup.extra_packages or []), build_worker_wheel(scratch, extras)]
        try:
            pipeline = beam.Pipeline(options=options)
        except ValueError as error:
            raise InputError(f"Beam's flags: {' '.join(str(error).split())}") from None
        # In a notebook Beam would import its interactive runner, which fails under pandas 3.
        with _without_hint_warnings(), mock.patch.object(interactive_utils, "is_in_ipython", lambda: False):
            yield pipeline
        try:
            state = _run_or_cancel(pipeline)
        except Exception as error:
            _raise_ours(error)
            raise
        if state != "DONE":
            raise LdriError(f"The Beam job ended as {state}. See the runner's log, then run again.")


def _run_or_cancel(pipeline: beam.Pipeline) -> str:
    """The job's last state. A remote job would outlive its launcher, so an interrupted wait cancels it."""
    with _terminate_as_interrupt():
        result = pipeline.run()
        try:
            return result.wait_until_finish()
        except BaseException:
            if not PipelineState.is_terminal(result.state):
                progress.say("cancelling the Beam job")
                result.cancel()
                deadline = time.monotonic() + _CANCEL_SECONDS  # Its files are removed next, so let it stop writing.
                while not PipelineState.is_terminal(result.state) and time.monotonic() < deadline:
                    time.sleep(1)
            raise


@contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    """SIGTERM, which schedulers send, would end the process before it could cancel anything."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def _without_hint_warnings() -> Iterator[None]:
    """Beam warns about the type hints of its own transforms."""

    def is_other(record: logging.LogRecord) -> bool:
        return "type hint will be ignored" not in record.getMessage()

    logging.getLogger().addFilter(is_other)
    try:
        yield
    finally:
        logging.getLogger().removeFilter(is_other)


def _configure_dataflow(options: PipelineOptions, work: str, inputs: Sequence[str]) -> None:
    if not all(map(_installed, ["gcsfs", "google.cloud.storage"])):
        raise InputError(f"Dataflow needs more libraries. {files.GCP_ADVICE}")
    for uri in [work, *inputs]:
        if files.is_local(uri):
            raise InputError(f"Dataflow's workers cannot reach {uri}. Put the inputs and -o under gs://.")
    cloud = options.view_as(GoogleCloudOptions)
    if not (cloud.project and cloud.region):
        raise InputError("Dataflow needs --project and --region.")
    # Without these, Beam would create a bucket of its own.
    cloud.temp_location = cloud.temp_location or f"{work}dataflow"
    cloud.staging_location = cloud.staging_location or cloud.temp_location


def _installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def _raise_ours(error: Exception) -> None:
    """A runner hands back a worker's error with the step's name added, or only as a traceback's text."""
    text = f"{type(error).__name__}: {error}"
    if found := re.findall(r"InputError: (.+?)(?: \[while running .*)?$", text, re.MULTILINE):
        raise InputError(found[-1]) from None
    if found := re.findall(r"\[Errno (\d+)\] ([^\[\n]+)", text):
        raise OSError(int(found[-1][0]), found[-1][1].strip()) from error
