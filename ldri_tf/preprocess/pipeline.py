"""The three passes as one Beam pipeline."""

from collections.abc import Sequence
from typing import Any

import apache_beam as beam

from ldri_tf.data.splits import NEW, SplitFiles
from ldri_tf.io import files
from ldri_tf.preprocess.analyze import Analyze
from ldri_tf.preprocess.clean import CleanLogs
from ldri_tf.preprocess.encode import WriteRecords
from ldri_tf.preprocess.job import Job, Survey
from ldri_tf.preprocess.runners import running


def run_pipeline(job: Job, beam_flags: Sequence[str]) -> None:
    """Fill `job.result` and its folder."""
    sources = [source for table in [*job.logs.values(), *job.tables.values()] for source in table.sources]
    with running(beam_flags, job.work_uri(""), sources) as pipeline:
        parts, survey = pipeline | CleanLogs(job)
        splits = parts | Analyze(job, survey)
        _ = parts | WriteRecords(job, survey, splits)
        _ = splits | "Summarise" >> beam.Map(_write_summary, job, beam.pvalue.AsSingleton(survey))
    summary: dict[str, Any] = files.read_json(job.work_uri("summary.json"))
    job.result.counts = summary["counts"]
    job.result.splits = {name: SplitFiles(**split) for name, split in summary["splits"].items()}
    job.result.new = job.result.splits.pop(NEW, SplitFiles())
    files.remove(job.work_uri("").rstrip("/"))


def _write_summary(splits: dict[str, SplitFiles], job: Job, survey: Survey) -> None:
    summary = {"counts": survey.counts, "splits": {name: split.model_dump() for name, split in splits.items()}}
    files.write_json(job.work_uri("summary.json"), summary)
