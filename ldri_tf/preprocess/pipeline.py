"""The three passes as one Beam pipeline."""

from collections.abc import Sequence

import apache_beam as beam
from apache_beam.pvalue import AsSingleton

from ldri_tf.data.splits import NEW, SplitFiles
from ldri_tf.io import files
from ldri_tf.preprocess.analyze import Analyze
from ldri_tf.preprocess.clean import CleanLogs
from ldri_tf.preprocess.encode import WriteRecords
from ldri_tf.preprocess.job import Job, JobResult
from ldri_tf.preprocess.runners import running
from ldri_tf.preprocess.survey import survey


def run_pipeline(job: Job, beam_flags: Sequence[str]) -> None:
    """Fill `job.result` and its folder."""
    uris = [source.uri for table in [*job.logs.values(), *job.tables.values()] for source in table.sources]
    with running(beam_flags, job.work_uri(""), uris) as pipeline:
        parts, summary = pipeline | CleanLogs(job)
        summary = parts | "Collect" >> beam.combiners.ToList() | "Survey" >> beam.Map(survey, job, AsSingleton(summary))
        fitted = parts | Analyze(job, summary)
        _ = parts | WriteRecords(job, summary, fitted)
    result = JobResult.model_validate(files.read_json(job.result_uri))
    job.result.new = result.splits.pop(NEW, SplitFiles())
    job.result.counts, job.result.splits = result.counts, result.splits
    files.remove(job.work_uri("").rstrip("/"))
