"""serve, push, refresh, rollback, remove and versions."""

import json
import os
import signal
import threading
from collections.abc import Mapping
from typing import Annotated, Any

import typer

from ldri_tf.cli import options
from ldri_tf.cli.data import describe_drift
from ldri_tf.cli.options import Json, Printable
from ldri_tf.errors import Refused
from ldri_tf.report import tables

app = typer.Typer()
Base = Annotated[str, typer.Argument(metavar="BASE", help="The folder that holds the numbered versions.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")]


def _load_models_quickly() -> None:
    """oneDNN's passes over a graph add a fifth to its loading time, and gain nothing on ops this small."""
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")


@app.command()
def serve(
    base: Base,
    rest_port: Port = 8501,
    grpc_port: Port = 8500,
    host: Annotated[str, typer.Option(help="The address to listen on. There is no authentication.")] = "127.0.0.1",
    as_json: Json = False,
) -> None:
    """Serve the numbered versions as model `ldri`, in TF Serving's protocol."""
    _load_models_quickly()
    from ldri_tf.serving.local.server import Server

    stopped = threading.Event()
    with Server(base, rest_port, grpc_port, host) as server:
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, lambda *_: stopped.set())
        words = f"REST: {server.rest_url}/v1/models/ldri\ngRPC: {server.grpc_url}"
        print(json.dumps({"rest": server.rest_url, "grpc": server.grpc_url}) if as_json else words, flush=True)
        while not stopped.wait(1):
            pass


@app.command()
def push(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="A run folder.")],
    base: Annotated[str, typer.Option("--to", metavar="BASE", help="The folder that the server watches.")],
    rows: Annotated[
        list[str] | None, typer.Option(help="Labelled rows to compare on, in place of the test rows.")
    ] = None,
    canary: Annotated[bool, typer.Option("--canary", help="Leave the stable label where it is.")] = False,
    keep: Annotated[int, typer.Option(min=1, help="How many versions to keep.")] = 10,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", help="A gate setting, such as gate.tolerance=0.01.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Gate a run against the live model, and release it. A refusal exits with 3."""
    from ldri_tf.release.push import push as release_run

    try:
        verdict = release_run(folder, base, rows=rows or (), canary=canary, keep=keep, overrides=overrides or ())
    except Refused as refusal:
        options.show(refusal.verdict, as_json, describe_verdict)
        raise
    options.show(verdict, as_json, describe_verdict)


@app.command()
def refresh(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="A run folder.")],
    base: Annotated[
        str | None, typer.Option("--push", metavar="BASE", help="Publish it here, if its model is live there.")
    ] = None,
    overrides: Annotated[list[str] | None, typer.Option("--set", help="A path, or an export or gate setting.")] = None,
    as_json: Json = False,
) -> None:
    """Read the new rows and items, and write the next export with the same weights. A refusal exits with 3."""
    _load_models_quickly()
    from ldri_tf.release.refresh import refresh as refresh_run

    options.show(refresh_run(folder, base, overrides=overrides or ()), as_json, _describe_refresh)


def _describe_refresh(found: Mapping[str, Any]) -> list[Printable]:
    counts = f"{found['rows']:,} new rows, {found['rejected']:,} rejected, {found['items']:,} live items"
    released = [f"Released as version {number}." for number in found["versions"]]
    return [" ".join([f"{counts if found['changed'] else 'Nothing is new'}: {found['export']}.", *released])]


def describe_verdict(verdict: Mapping[str, Any]) -> list[Printable]:
    if verdict.get("already_live"):
        return [f"This export is already version {verdict['version']}."]
    checks = "\n".join(f"{'pass' if c['passed'] else 'FAIL'}  {c['name']}: {c['detail']}" for c in verdict["checks"])
    outcome = f"Released as version {verdict['version']}." if verdict["passed"] else "Refused. No version was added."
    return [checks, *(describe_drift(verdict["drift"]) if verdict.get("drift") else []), outcome]


@app.command()
def rollback(
    base: Base,
    to: Annotated[int | None, typer.Option(help="The version to restore. By default, the last good one.")] = None,
    as_json: Json = False,
) -> None:
    """Withdraw the newest version, and serve the one before it again."""
    from ldri_tf.release.push import rollback as go_back

    sentence = "Withdrew version {withdrew}. Version {version} is a copy of version {copy_of}."
    options.show(go_back(base, to), as_json, lambda found: [sentence.format(**found)])


@app.command()
def remove(base: Base, version: Annotated[int, typer.Argument(metavar="VERSION")], as_json: Json = False) -> None:
    """Delete a version that has no label, such as a withdrawn one, so that servers unload it."""
    from ldri_tf.release.push import remove_version

    remove_version(base, version)
    options.show({"removed": version}, as_json, lambda _: [f"Removed version {version}."])


@app.command()
def versions(base: Base, as_json: Json = False) -> None:
    """List the released versions, with their data and metrics."""
    from ldri_tf.release.push import list_versions

    header = ["version", "trained from", "to", "rows", "test GAUC", "gate GAUC", ""]
    options.show(list_versions(base), as_json, lambda found: [[header, *map(_version_row, found)]])


def _version_row(version: dict[str, Any]) -> list[str]:
    train = version["data"].get("train")
    window = [tables.moment(train[key], version["timezone"]) if train else "-" for key in ("first_time", "last_time")]
    gauc = version["metrics"].get("test", {}).get("score", {}).get("gauc")
    notes = list(version["labels"])
    if version["withdrawn"]:
        notes.append("withdrawn")
    if version["refreshed"]:
        notes.append(f"refreshed {version['refreshed'][:16]}Z")
    if version["copy_of"]:
        notes.append(f"copy of {version['copy_of']}")
    return [
        str(version["version"]),
        *window,
        *map(tables.cell, (train and train["rows"], gauc, version["gate_gauc"])),
        ", ".join(notes),
    ]
