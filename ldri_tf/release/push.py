"""Release a run's export, go back to an earlier one, and list them."""

import os
from collections.abc import Sequence
from typing import Any

import yaml

from ldri_tf.artifacts import versions
from ldri_tf.artifacts.run_folder import RunFolder, Trained
from ldri_tf.config import Config
from ldri_tf.config.base import Section
from ldri_tf.config.release import Gate
from ldri_tf.config_file import Overrides, apply_overrides, validate
from ldri_tf.errors import InputError, Refused
from ldri_tf.io import files
from ldri_tf.release.gate import Check, judge
from ldri_tf.release.shelf import Shelf, retire, write_model_config

Folder = str | os.PathLike[str]


class _Settings(Section):
    gate: Gate = Gate()


def push(
    output: Folder,
    base: Folder,
    *,
    rows: Sequence[Any] = (),
    canary: bool = False,
    keep: int = 10,
    overrides: Overrides = (),
) -> dict[str, Any]:
    """Gate a run's export against the stable version under `base`, and publish it. Returns the verdict.

    Args:
        rows: Labelled files or DataFrames to compare on, in place of the run's test rows.
        canary: Move only the canary label. Pushing the same run again without this makes it stable.
        keep: How many versions to keep.
        overrides: Settings of the `gate` section, by dotted key.

    Raises:
        Refused: with the verdict, and then no version was added.
    """
    run, base = RunFolder(output), check_base(base, output)
    trained, numbers = run.require(Trained), versions.complete(run.exports)
    export = f"{run.exports}/{max(numbers, default=1)}"
    record = versions.record(export) if numbers else {}
    if record.get("model") != trained.fingerprint:
        raise InputError(f"{run.root} has no export of its current model. Run `ldri export` first.")
    settings = validate(_Settings, apply_overrides({"gate": _gate_of(run)}, overrides), "--set").gate
    rows = list(rows) if isinstance(rows, list | tuple) else [rows]
    while True:
        shelf = Shelf(base)
        current = shelf.canary if canary else shelf.stable
        if current and current.record.get("fingerprint") == record["fingerprint"]:
            write_model_config(base)  # A push that was killed may not have come this far.
            return {"passed": True, "version": current.number, "already_live": True, "checks": []}
        if record["model"] in shelf.withdrawn:
            check = Check("rolled back", False, "This model was rolled back. `ldri rollback --to VERSION` restores it.")
            verdict: dict[str, Any] = {"passed": False, "candidate": export, "checks": [check._asdict()]}
        else:
            verdict = judge(run, export, shelf.stable, settings, rows)
        if Shelf(base).labels == shelf.labels:  # Otherwise another push came first, and is now the one to beat.
            break
    if verdict["passed"]:
        verdict["version"] = shelf.add(export, shelf.withdrawn, canary=canary, gauc=verdict["gauc"])
        verdict["retired"] = retire(base, max(keep, 1))
    files.write_json(run.verdict_uri, verdict)
    if not verdict["passed"]:
        failed = " ".join(f"{check['name']}: {check['detail']}" for check in verdict["checks"] if not check["passed"])
        raise Refused(f"The gate refused {export}. {failed}", verdict)
    return verdict


def check_base(base: Folder, output: Folder) -> str:
    uri = files.absolute(base)
    if files.is_file(uri) or uri == RunFolder(output).exports:
        raise InputError(f"{uri} cannot be a base path. Give a folder outside the run, for the released versions.")
    return uri


def _gate_of(run: RunFolder) -> dict[str, Any]:
    stored = (
        yaml.safe_load(files.read_bytes(run.config_uri))
        if files.is_file(run.config_uri)
        else run.require(Trained).config
    )
    return validate(Config, stored, run.config_uri).gate.model_dump()


def rollback(base: Folder, to: int | None = None) -> dict[str, Any]:
    """Withdraw the highest version, by publishing a copy of the last stable one before it, or of `to`.

    A copy works on every server, with a model config or without, and whatever it has loaded.
    """
    shelf = _filled_shelf(base)
    withdrawn = shelf.withdrawn | {shelf.versions[-1].model}
    if to is None:
        earlier = [
            version for version in shelf.versions if version.model not in withdrawn and not version.note.get("canary")
        ]
    else:
        earlier = [version for version in shelf.versions if version.number == to]
    if not earlier:
        which = "no earlier version to go back to" if to is None else f"no version {to}"
        raise InputError(f"{shelf.base} has {which}. `ldri versions` lists what it holds.")
    target = earlier[-1]
    number = shelf.add(target.folder, withdrawn - {target.model}, copy_of=target.number, gauc=target.note.get("gauc"))
    return {"version": number, "copy_of": target.number, "withdrew": shelf.versions[-1].number}


def list_versions(base: Folder) -> list[dict[str, Any]]:
    shelf = _filled_shelf(base)
    return [
        {
            "version": version.number,
            "labels": [label for label, number in shelf.labels.items() if number == version.number],
            "copy_of": version.note.get("copy_of"),
            "withdrawn": version.model in shelf.withdrawn,
            "gate_gauc": version.note.get("gauc"),
            "timezone": version.record.get("config", {}).get("timezone"),
        }
        | {key: version.record.get(key) for key in ("created", "data", "metrics")}
        for version in shelf.versions
    ]


def _filled_shelf(base: Folder) -> Shelf:
    shelf = Shelf(files.absolute(base))
    if not shelf.versions:
        raise InputError(f"{shelf.base} has no versions. Give the folder that `ldri push --to` fills.")
    return shelf
