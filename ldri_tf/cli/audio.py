"""`ldri audio`."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from ldri_tf.cli import options
from ldri_tf.cli.options import WITH_BEAM_FLAGS, Json, Output, OutputFile, Printable, Seed
from ldri_tf.evaluation.results import ProbeResults
from ldri_tf.report import probe as report
from ldri_tf.report.tables import nested_table

app = typer.Typer(invoke_without_command=True)
Folder = Annotated[str, typer.Argument(metavar="DIR", help="The folder that `ldri audio prepare` made.")]
OtherModel = Annotated[str | None, typer.Option(metavar="DIR", help="Use the networks of another folder.")]
Pca = Annotated[int | None, typer.Option(min=1, help="Keep this many principal components.")]


@app.callback()
def _check_extra(context: typer.Context) -> None:
    """Learn a vector for each item from its audio."""
    import ldri_tf.audio  # noqa: F401  Without the extra, this says what to install.

    if context.invoked_subcommand is None:
        print(context.get_help())


@app.command(context_settings=WITH_BEAM_FLAGS)
def prepare(
    context: typer.Context,
    source: Annotated[
        str, typer.Argument(metavar="FILES", help="Audio files, folders, globs, or a table with a path column.")
    ],
    output: Output,
    size: Annotated[str, typer.Option(help="full is the paper's; small suits one-second clips and a CPU.")] = "full",
    overrides: Annotated[list[str] | None, typer.Option("--set", help="Change a size: sample_rate=16000.")] = None,
    as_json: Json = False,
) -> None:
    """Cut audio files into spectrogram snippets. Other flags go to Beam."""
    from ldri_tf.audio import snippets

    more, flags = options.files_and_flags(context)
    result = snippets.prepare([source, *more], output, size=size, overrides=overrides or (), beam_flags=flags)
    counts = result.counts | ({"skipped_list": result.skipped_uri} if result.counts["skipped"] else {})
    text = "\n".join(f"{name.replace('_', ' ')}: {value}" for name, value in counts.items())
    options.show(counts, as_json, lambda _: [text])


class Loss(StrEnum):
    feature_matching = "feature-matching"
    cross_entropy = "cross-entropy"


@app.command()
def train(
    folder: Folder,
    steps: Annotated[int | None, typer.Option(min=1, help="By default, five passes over the snippets.")] = None,
    loss: Annotated[Loss, typer.Option(help="The generator's loss.")] = Loss.feature_matching,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Train the generator and the discriminator. A killed training resumes."""
    from ldri_tf.audio import training

    result = training.train(folder, steps=steps, loss=loss.value, seed=seed)
    summary = {"history": result.history, "picture": result.picture_uri}
    options.show(summary, as_json, lambda _: [f"picture: {result.picture_uri}"])


@app.command()
def embed(
    folder: Folder,
    output: OutputFile,
    pca: Pca = None,
    minutes: Annotated[float | None, typer.Option(min=0, help="Use only each item's first minutes.")] = None,
    model: OtherModel = None,
    items: Annotated[str | None, typer.Option(metavar="FILE", help="An item table, to add the vectors to.")] = None,
    id_column: Annotated[str, typer.Option("--id", help="That table's id column.")] = "item",
    as_json: Json = False,
) -> None:
    """Write one vector for each item, in a column named audio."""
    from ldri_tf.audio import embedding
    from ldri_tf.io import files
    from ldri_tf.io.writing import check_output_name, write_table

    check_output_name(uri := files.absolute(output))
    vectors = embedding.embed(folder, model=model, pca=pca, minutes=minutes)
    rows = write_table(uri, embedding.joined(vectors, items, id_column) if items else [vectors])
    options.show({"rows": rows, "file": output}, as_json, lambda _: [f"{rows:,} items: {output}"])


@app.command()
def probe(
    folder: Folder,
    labels: Annotated[str, typer.Argument(help="A table with item or path, the labels, and perhaps split.")],
    columns: Annotated[list[str], typer.Option("--label", help="The label columns.")],
    baselines: Annotated[
        str, typer.Option(help="A comma list of untrained, mfcc, ae, vae, is09, is13; or none.")
    ] = "untrained,mfcc",
    vectors: Annotated[str | None, typer.Option(metavar="COLUMN", help="Other vectors, alone and with ALPR's.")] = None,
    minutes: Annotated[list[float] | None, typer.Option(min=0, help="Also try the first minutes. Repeatable.")] = None,
    course: Annotated[str | None, typer.Option(metavar="COLUMN", help="Two groups, to compare over time.")] = None,
    pca: Pca = None,
    model: OtherModel = None,
    output: Annotated[str | None, typer.Option("--output", "-o", help="An .html page with the results.")] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Test the features on your labels, beside baselines."""
    from ldri_tf.audio.probe import probe as run_probe
    from ldri_tf.io import files

    options.check_page_name(output)
    chosen = [name for name in options.listed([baselines]) if name != "none"]
    settings: dict[str, Any] = {"vectors": vectors, "course": course, "pca": pca, "model": model, "seed": seed}
    results = run_probe(folder, labels, options.listed(columns), baselines=chosen, minutes=minutes or (), **settings)
    if output:
        files.write_text(files.absolute(output), report.probe_page(results))
    options.show(results, as_json, _describe_probe)


def _describe_probe(results: ProbeResults) -> list[Printable]:
    courses = [report.course_table(name, slots) for name, slots in results["courses"].items()]
    return [report.LEAD, *(nested_table(name, rows) for name, rows in results["labels"].items()), *courses]
