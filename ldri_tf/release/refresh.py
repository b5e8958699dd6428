"""`ldri refresh`: the next export of the same model, and its way to the server."""

import os
from typing import Any, NoReturn, TypedDict

import yaml

from ldri_tf import progress
from ldri_tf.artifacts import versions
from ldri_tf.artifacts.locks import locked
from ldri_tf.artifacts.run_folder import RunFolder
from ldri_tf.artifacts.versions import ExportMetadata
from ldri_tf.config import Config
from ldri_tf.config.reading import NOT_STORED
from ldri_tf.config_file import PATH_KEYS, Overrides, apply_overrides, load_config, overrides_by_key
from ldri_tf.data.rejects import first_rejects
from ldri_tf.errors import InputError, Refused, quote
from ldri_tf.forks import refuse_after_fork
from ldri_tf.io import files
from ldri_tf.io.writing import escape_formulas, write_table
from ldri_tf.refreshing.writing import write_refresh
from ldri_tf.release import registry as changes
from ldri_tf.release.registry import Registry, Version
from ldri_tf.release.verdict import Check, verdict_of

Folder = str | os.PathLike[str]
_KEPT_TRAININGS = 10


class Refreshed(TypedDict):
    export: str
    changed: bool
    rows: int
    rejected: int
    items: int
    versions: list[int]


def refresh(output: Folder, push: Folder | None = None, *, overrides: Overrides = ()) -> Refreshed:
    """Read the new rows and items by a run's config, and write its next export. Nothing is trained.

    Args:
        output: A run folder with an export.
        push: A base path. The models of this run that are live there are refreshed and published.
        overrides: Paths and `export` settings, by dotted key. A run that was trained on DataFrames needs them again.

    Returns:
        The latest `export`, whether it `changed`, the new `rows` and those `rejected`, the live `items`, and the
        `versions` that were published.

    Raises:
        Refused: If no model of this run is live under `push`, or the catalogue has collapsed.

    Example:
        >>> ldri_tf.refresh("runs/news")["rows"]
        0
    """
    refuse_after_fork()
    run = RunFolder(output)
    if not versions.complete(run.exports):
        raise InputError(f"{run.root} has no export. Run `ldri run` for this folder first.")
    with locked(run.exports):
        if push is None:
            found = refresh_export(run, Registry(run.exports).versions[-1], overrides)
        else:
            base = changes.check_base(push, output)
            found, *others = (_refresh_live(run, base, live, overrides) for live in _live_models(run, base))
            found["versions"] += [number for other in others for number in other["versions"]]
        _prune_exports(run)
    return found


def _live_models(run: RunFolder, base: str) -> list[Version]:
    """The canary comes last, so that it stays the highest version."""
    registry, exported = Registry(base), {export.metadata.fingerprint for export in Registry(run.exports).versions}
    labelled = {version.number: version for version in (registry.stable, registry.canary) if version}
    ours = [
        live for live in labelled.values() if live.metadata.fingerprint in exported or live.metadata.run == run.root
    ]
    if not ours:
        detail = f"No model of this run is live in {base}, and a refresh releases none. Run `ldri push` first."
        _refuse(Check(name="live model", passed=False, detail=detail, gauc_change=None), run.exports, base)
    return ours


def _refresh_live(run: RunFolder, base: str, live: Version, overrides: Overrides) -> Refreshed:
    latest = Registry(run.exports).versions[-1]
    if latest.metadata.fingerprint == live.metadata.fingerprint:
        found = refresh_export(run, latest, overrides)
        found["versions"] = publish_refresh(base, found["export"], run_config(run, latest, overrides).gate.min_coverage)
        return found
    # The run has trained since. Its exports stay in order, so this one goes only to the base.
    config = run_config(run, live, overrides)
    with versions.staging(run.exports, is_locked=True) as staged:
        found = _write(run, staged, Registry(base), live, config)
        found["versions"] = publish_refresh(base, staged, config.gate.min_coverage) if found["changed"] else []
    found["export"] = f"{base}/{max(found['versions'], default=live.number)}"
    return found


def refresh_export(run: RunFolder, latest: Version, overrides: Overrides = ()) -> Refreshed:
    """Add a refresh of the run's latest export, if anything is new. The caller holds the lock of the exports."""
    with versions.staging(run.exports, is_locked=True) as staged:
        found = _write(run, staged, Registry(run.exports), latest, run_config(run, latest, overrides))
        if found["changed"]:
            number = versions.next_number(run.exports)
            versions.commit(staged, run.exports, number)
            found["export"] = f"{run.exports}/{number}"
    return found


def _write(run: RunFolder, staged: str, registry: Registry, previous: Version, config: Config) -> Refreshed:
    original = registry.original(previous)
    if not files.is_file(f"{original.folder}/{versions.UPKEEP}"):
        cause = (
            "the export that its training wrote is gone" if previous.metadata.refreshed else "it predates refreshing"
        )
        raise InputError(f"{previous.folder} cannot be refreshed: {cause}. Run `ldri run` for {run.root} once.")
    written = write_refresh(staged, original.folder, previous.folder, config, original.metadata)
    for reject in first_rejects(written.rejects)[:1]:
        write_table(run.refresh_rejects_uri, [escape_formulas(written.rejects)])
        progress.say(f"refresh: rejected {reject.file}, row {reject.row}. {run.refresh_rejects_uri} has all and why.")
    items = (versions.metadata(staged) or previous.metadata).live_items
    return Refreshed(
        export=previous.folder,
        changed=written.is_changed,
        rows=written.rows,
        rejected=len(written.rejects),
        items=items,
        versions=[],
    )


def run_config(run: RunFolder, export: Version, overrides: Overrides) -> Config:
    """An export's settings, with the paths and the `export` and `gate` sections of the folder's last command."""
    paths = [".".join(key) for key in PATH_KEYS]
    for key, _ in overrides_by_key(overrides):
        if key not in paths and key.partition(".")[0] not in ("export", "gate"):
            raise InputError(f"A refresh takes paths, `export` and `gate`. To change {quote(key)}, run `ldri run`.")
    settings, last = export.metadata.config, yaml.safe_load(files.read_bytes(run.config_uri))
    current: dict[str, Any] = {section: last.get(section) for section in ("export", "gate")}
    for section in "interactions", "items", "users":
        if settings[section].get("path") and (path := last.get(section, {}).get("path")):
            current[f"{section}.path"] = path
    settings = apply_overrides(apply_overrides(settings, current | {"interactions.random_exposure": None}), overrides)
    for section, key in PATH_KEYS:
        given = (settings.get(section) or {}).get(key)
        if isinstance(given, list) and NOT_STORED in [source for source in given if isinstance(source, str)]:
            raise InputError(f"`{section}.{key}` was a DataFrame. Give it, or a file, as an override of that key.")
    return load_config(settings)


def publish_refresh(base: str, export: str, min_coverage: float) -> list[int]:
    """Put a refresh in the place of the live version of its model, unless that is as new. Returns its number."""
    metadata, registry = versions.metadata(export), Registry(base)
    assert metadata is not None
    live = registry.live(metadata.fingerprint)
    if live is None or live.metadata.refreshed >= metadata.refreshed:
        return []
    if not (check := catalogue_holds(metadata, live.metadata, min_coverage))["passed"]:
        _refuse(check, export, base)
    number = changes.release_refresh(base, export, metadata.fingerprint)
    return [number] if number else []


def catalogue_holds(new: ExportMetadata, old: ExportMetadata, min_coverage: float) -> Check:
    """A table that was cut short would leave `rank` knowing little."""
    lost = [side for side, count in new.listed.items() if count < min_coverage * old.listed.get(side, 0)]
    detail = " ".join(f"It lists {new.listed[side]:,} {side}s, where there were {old.listed[side]:,}." for side in lost)
    remedy = "Check the tables and `export.live_items`, or lower `gate.min_coverage` once."
    return Check(name="catalogue", passed=not lost, detail=f"{detail} {remedy}", gauc_change=None)


def _refuse(check: Check, export: str, base: str) -> NoReturn:
    raise Refused(f"The refresh was not published. {check['detail']}", verdict_of([check], export, base))


def _prune_exports(run: RunFolder) -> None:
    exports = Registry(run.exports)
    originals = [export for export in exports.versions if not export.metadata.refreshed]
    for export in exports.versions[:-2]:
        if export not in originals[-_KEPT_TRAININGS:]:
            versions.remove(run.exports, export.number)
