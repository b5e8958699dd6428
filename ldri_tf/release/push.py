"""Release a run's export, go back to an earlier one, and list them."""

import os
from collections.abc import Sequence
from typing import Any, TypedDict

import yaml

from ldri_tf import progress
from ldri_tf.artifacts import versions
from ldri_tf.artifacts.locks import locked
from ldri_tf.artifacts.run_folder import RunFolder, Trained
from ldri_tf.artifacts.versions import ExportMetadata
from ldri_tf.config.base import Section
from ldri_tf.config.release import Gate
from ldri_tf.config_file import Overrides, apply_overrides, validate
from ldri_tf.errors import InputError, Refused
from ldri_tf.io import files
from ldri_tf.release import registry as changes
from ldri_tf.release.refresh import publish_refresh, refresh_export
from ldri_tf.release.registry import Registry, ReleaseInfo, check_base
from ldri_tf.release.verdict import Check, Verdict, verdict_of

Folder = str | os.PathLike[str]


class Rollback(TypedDict):
    version: int
    copy_of: int
    withdrew: int


class VersionSummary(TypedDict):
    version: int
    labels: list[str]
    copy_of: int | None
    refreshed: str | None
    withdrawn: bool
    gate_gauc: float | None
    timezone: str | None
    created: str
    data: dict[str, dict[str, int]]
    metrics: dict[str, dict[str, dict[str, float | None]]]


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
) -> Verdict:
    """Gate a run's export against the stable version under `base`, and publish it as the next version.

    Args:
        output: A run folder.
        base: The folder that the server watches.
        rows: Labelled files or DataFrames to compare on, in place of the run's test rows.
        canary: Move only the canary label. Pushing the same run again without this makes it stable.
        keep: How many versions to keep.
        overrides: Settings of the `gate` section, by dotted key.

    Returns:
        The verdict, with the new `version`. docs/daily.md lists its keys.

    Raises:
        Refused: with the verdict, and then no version was added.

    Example:
        >>> verdict = ldri_tf.push("runs/news", "released")
        >>> verdict["passed"], verdict["version"]
        (True, 1)
    """
    run, base = RunFolder(output), check_base(base, output)
    run.require(Trained)
    settings = validate(_Settings, apply_overrides({"gate": _gate_of(run)}, overrides), "--set").gate
    rows = list(rows) if isinstance(rows, list | tuple) else [rows]
    with run.locked():
        verdict = None
        while verdict is None:  # Another push or a rollback came first, and changed the version to beat.
            verdict = _attempt(run, Registry(base), settings, rows, canary)
        if verdict["passed"]:
            _follow_with_refresh(run, base, settings, verdict)
            verdict["retired"] = changes.prune(base, max(keep, 1))
    if not verdict["passed"]:
        failed = " ".join(f"{check['name']}: {check['detail']}" for check in verdict["checks"] if not check["passed"])
        raise Refused(f"The gate refused {verdict['candidate']}. {failed}", verdict)
    return verdict


def _attempt(run: RunFolder, registry: Registry, settings: Gate, rows: list[Any], canary: bool) -> Verdict | None:
    from ldri_tf.release.gate import evaluate_candidate

    export, metadata = _current_export(run)
    if registry.versions:
        changes.write_model_config(registry.base)  # A command that was killed may not have come this far.
    current = registry.canary if canary else registry.stable
    was_refreshed = registry.stable and registry.stable.metadata.refreshed
    if current and current.metadata.fingerprint == metadata.fingerprint:
        verdict = verdict_of([], export, registry.base)
        verdict["version"], verdict["already_live"] = current.number, True
        if not files.is_file(run.verdict_uri) or files.read_json(run.verdict_uri)["passed"] is False:
            files.write_json(run.verdict_uri, verdict)
        return verdict
    if registry.is_withdrawn(metadata):
        verdict = verdict_of([_withdrawal(registry, metadata)], export, registry.base)
    else:
        verdict = evaluate_candidate(run, export, registry, settings, rows)
    files.write_json(run.verdict_uri, verdict)  # Before the version, so that the next run knows of this base.
    if verdict["passed"]:
        if was_refreshed:
            _catch_up(run)
        info = ReleaseInfo(canary=canary, gauc=verdict["gauc"], coverage=verdict["coverage"])
        number = changes.release(registry, export, info)
        if number is None:
            return None
        verdict["version"] = number
        files.write_json(run.verdict_uri, verdict)
    return verdict


def _follow_with_refresh(run: RunFolder, base: str, settings: Gate, verdict: Verdict) -> None:
    """The gate judges the export that the training wrote. If the run has a refresh of it, that is served."""
    with locked(run.exports):
        export = versions.latest(run.exports)
        for number in publish_refresh(base, export, settings.min_coverage):
            verdict["version"] = number
            verdict.pop("already_live", None)
            files.write_json(run.verdict_uri, verdict)


def _catch_up(run: RunFolder) -> None:
    """Where refreshes keep the live model current, its successor must not forget what came during the training."""
    try:
        with locked(run.exports):
            refresh_export(run, Registry(run.exports).versions[-1])
    except InputError as error:
        progress.say(f"push: the export is released without a refresh, because {error}")


def _current_export(run: RunFolder) -> tuple[str, ExportMetadata]:
    """As its training wrote it."""
    with locked(run.exports):
        exports = Registry(run.exports)
        export = exports.original(exports.versions[-1]).folder if exports.versions else ""
    metadata = versions.metadata(export) if export else None
    if metadata is None or metadata.model != run.require(Trained).model:
        raise InputError(f"{run.root} has no export of its current model. Run `ldri export` first.")
    return export, metadata


def _withdrawal(registry: Registry, metadata: ExportMetadata) -> Check:
    detail = "This model was rolled back. `ldri rollback --to VERSION` restores it."
    if registry.withdrawn.isdisjoint({metadata.model, metadata.fingerprint}):
        detail = "It descends by warm start from a model that was rolled back. The next training starts cold."
    return Check(name="rolled back", passed=False, detail=detail, gauc_change=None)


def _gate_of(run: RunFolder) -> dict[str, Any]:
    """The settings of the last command in the folder, which may be later than its model."""
    if files.is_file(run.config_uri):
        return yaml.safe_load(files.read_bytes(run.config_uri)).get("gate") or {}
    return run.require(Trained).config["gate"]


def rollback(base: Folder, to: int | None = None) -> Rollback:
    """Serve an earlier version again, by publishing a copy of it, and withdraw the versions since.

    A copy works on every server, with a model config or without, and whatever it has loaded.

    Args:
        base: The folder that `push` fills.
        to: The version to restore. By default, the last stable one before the highest.

    Returns:
        The new `version`, the one that it is a `copy_of`, and the highest that it `withdrew`.

    Example:
        >>> _ = ldri_tf.push("runs/news", "rolled-back")
        >>> ldri_tf.rollback("rolled-back", to=1)
        {'version': 2, 'copy_of': 1, 'withdrew': 1}
    """
    copy, displaced = changes.restore(_filled(base).base, to)
    return Rollback(version=copy.number, copy_of=copy.release.copy_of or 0, withdrew=displaced.number)


def remove_version(base: Folder, number: int) -> None:
    changes.remove(_filled(base).base, number)


def list_versions(base: Folder) -> list[VersionSummary]:
    registry = _filled(base)
    return [
        VersionSummary(
            version=version.number,
            labels=[label for label, number in registry.labels.items() if number == version.number],
            copy_of=version.release.copy_of,
            refreshed=version.metadata.refreshed or None,
            withdrawn=registry.is_withdrawn(version.metadata),
            gate_gauc=version.release.gauc,
            timezone=version.metadata.config.get("timezone"),
            created=version.metadata.created,
            data={name: split.model_dump(exclude={"shards"}) for name, split in version.metadata.data.items()},
            metrics=version.metadata.metrics,
        )
        for version in registry.versions
    ]


def _filled(base: Folder) -> Registry:
    registry = Registry(files.absolute(base))
    if not registry.versions:
        raise InputError(f"{registry.base} has no versions. Give the folder that `ldri push --to` fills.")
    return registry
