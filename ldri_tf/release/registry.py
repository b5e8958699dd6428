"""The released versions under a base path. The rules:

1. Every change adds a version with the next number, under the base's lock. No version is ever altered.
2. `canary` is the highest version. `stable` is the highest that was not pushed as a canary, or else the first.
3. A rollback adds a copy of an earlier version, and withdraws everything in between.
4. A refresh takes the place, and the labels, of a live version of its model. That is the one exception to rule 2.
5. What is withdrawn, or descends from it by warm start, is never released again, unless a rollback restores it.

All of this is read from `ReleaseInfo` inside the versions, so adding one is the only step that counts. A killed
command has changed nothing, or has only the model config left to write, which the next command does.
"""

import functools
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from pydantic import BaseModel

from ldri_tf.artifacts import versions
from ldri_tf.artifacts.locks import locked
from ldri_tf.artifacts.model_config import ModelConfig
from ldri_tf.artifacts.run_folder import FORMAT, RunFolder, read_versioned
from ldri_tf.artifacts.versions import ExportMetadata
from ldri_tf.errors import InputError
from ldri_tf.io import files

_RELEASE_INFO = f"{versions.EXTRA}/release.json"


class ReleaseInfo(BaseModel):
    """How a version came to be released, in its release.json."""

    format: int = FORMAT
    version: int | None = None
    base: str | None = None
    """The number and the base path under which it was written."""
    canary: bool = False
    beside_canary: bool = False
    """Whether it is a refresh of the stable version, which left the canary's label where it was."""
    copy_of: int | None = None
    withdrawn: list[str] = []
    """Every export and model that was withdrawn by then."""
    gauc: float | None = None
    coverage: float | None = None
    """At its gate: its GAUC, and the share of rows whose item `rank` knew."""


@dataclass
class Version:
    number: int
    folder: str

    @functools.cached_property
    def metadata(self) -> ExportMetadata:
        """A SavedModel from elsewhere is known by its number."""
        return versions.metadata(self.folder) or ExportMetadata(fingerprint=f"#{self.number}", model=f"#{self.number}")

    @functools.cached_property
    def release(self) -> ReleaseInfo:
        """Empty for a version that was copied here by hand."""
        with suppress(FileNotFoundError):
            return ReleaseInfo.model_validate(read_versioned(f"{self.folder}/{_RELEASE_INFO}"))
        return ReleaseInfo()


class Registry:
    """A base path as it is now. Read it again after a change."""

    def __init__(self, base: str) -> None:
        self.base = base
        self.versions = [Version(number, f"{base}/{number}") for number in versions.complete(base)]

    @property
    def canary(self) -> Version | None:
        return next((version for version in reversed(self.versions) if not version.release.beside_canary), self.stable)

    @property
    def stable(self) -> Version | None:
        return next(reversed(self._once_stable), None)

    @property
    def _once_stable(self) -> list[Version]:
        return [version for version in self.versions if not version.release.canary] or self.versions[:1]

    @property
    def labels(self) -> dict[str, int]:
        return {"stable": self.stable.number, "canary": self.canary.number} if self.stable and self.canary else {}

    @property
    def live_models(self) -> list[str]:
        """The fingerprints of the stable version and of the canary, which no refresh changes."""
        return [version.metadata.fingerprint for version in (self.stable, self.canary) if version]

    def live(self, fingerprint: str) -> Version | None:
        return next((v for v in (self.stable, self.canary) if v and v.metadata.fingerprint == fingerprint), None)

    def original(self, version: Version) -> Version:
        """The export that a refresh was made from, if that is here. Otherwise the version itself."""
        alike = (
            other for other in reversed(self.versions) if other.metadata.fingerprint == version.metadata.fingerprint
        )
        return (
            next((other for other in alike if not other.metadata.refreshed), version)
            if version.metadata.refreshed
            else version
        )

    @functools.cached_property
    def withdrawn(self) -> set[str]:
        withdrawn: set[str] = set()
        for version in self.versions:
            if version.release.version == version.number:  # It was written here under the lock, so it lists them all.
                withdrawn.clear()
            withdrawn.update(version.release.withdrawn)
            if version.release.copy_of:
                withdrawn -= version.metadata.lineage
        return withdrawn

    def is_withdrawn(self, export: ExportMetadata) -> bool:
        return bool(export.lineage & self.withdrawn)

    @property
    def fallback(self) -> Version | None:
        """Where a rollback goes: the last stable version that is another export than the highest, and still good."""
        highest = self.canary.metadata.fingerprint if self.canary else None
        good = [version for version in self._once_stable if not self.is_withdrawn(version.metadata)]
        return next((version for version in reversed(good) if version.metadata.fingerprint != highest), None)

    def numbered(self, number: int) -> Version:
        for version in self.versions:
            if version.number == number:
                return version
        raise InputError(f"{self.base} has no version {number}. `ldri versions` lists what it holds.")

    def server_path(self) -> str:
        """The base path for the model config: this one, unless someone has set another there for their server."""
        configured = ModelConfig(self.base).base_path
        if configured not in ("", self.base) and not self.versions:
            raise InputError(
                f"{self.base}/models.config already serves a model named ldri, from {configured}. "
                "Push to that folder, rename its entry, or choose another base path."
            )
        ours = {"", *(version.release.base or configured for version in self.versions[-1:])}
        return self.base if configured in ours else configured


def check_base(base: str | os.PathLike[str], output: str | os.PathLike[str]) -> str:
    """The base path's URI, if a push can write there."""
    uri, run = files.absolute(base), RunFolder(output)
    if files.is_file(uri) or uri in (run.root, run.exports):
        raise InputError(f"{uri} cannot be a base path. Give a folder outside the run, for the released versions.")
    Registry(uri).server_path()
    return uri


def release(seen: Registry, export: str, info: ReleaseInfo) -> int | None:
    """Add a copy of an export as the next version. Returns its number, or None if the base is no longer as `seen`."""
    seen_models = seen.live_models
    with _staged(export, seen.base) as staged, locked(seen.base):
        registry = Registry(seen.base)
        if registry.live_models != seen_models:
            return None
        is_canary = info.canary and bool(registry.versions)
        return _commit(registry, staged, info.model_copy(update={"canary": is_canary}), registry.withdrawn)


def release_refresh(base: str, export: str, fingerprint: str) -> int | None:
    """Add a refresh in the place of its model's live version. Returns its number, or None if that model has gone."""
    with _staged(export, base, linked=True) as staged, locked(base):
        registry = Registry(base)
        if (live := registry.live(fingerprint)) is None:
            return None
        info = ReleaseInfo(gauc=live.release.gauc, coverage=live.release.coverage, canary=live is not registry.stable)
        info.beside_canary = live is not registry.canary
        number = _commit(registry, staged, info, registry.withdrawn)
        _remove_superseded(base)
        return number


def restore(base: str, number: int | None) -> tuple[Version, Version]:
    """Add a copy of a version, by default of the fallback. Returns that copy, and the version that it displaced."""
    with locked(base):
        registry = Registry(base)
        highest, served = registry.canary or registry.versions[-1], ModelConfig(base).labels
        if number is None and highest.release.copy_of and served.get("stable", highest.number) < highest.number:
            write_model_config(base)  # A rollback was killed before this. Another would go one step too far.
            return highest, registry.numbered(served["canary"])
        target = registry.fallback if number is None else registry.numbered(number)
        if target is None:
            raise InputError(f"{base} has no earlier version to go back to. `ldri versions` lists what it holds.")
        later = [
            version.metadata
            for version in registry.versions
            if version.number > target.number or version is registry.canary
        ]
        withdrawn = registry.withdrawn | {name for export in later for name in (export.fingerprint, export.model)}
        info = ReleaseInfo(copy_of=target.number, gauc=target.release.gauc, coverage=target.release.coverage)
        with _staged(target.folder, base) as staged:
            copy = _commit(registry, staged, info, withdrawn - target.metadata.lineage)
        return Registry(base).numbered(copy), highest


@contextmanager
def _staged(export: str, base: str, linked: bool = False) -> Iterator[str]:
    transfer = files.link if linked else files.copy
    with versions.staging(base) as staged:
        for path in files.walk(export):
            transfer(f"{export}/{path}", f"{staged}/{path}")
        yield staged


def _commit(registry: Registry, staged: str, info: ReleaseInfo, withdrawn: set[str]) -> int:
    base = registry.base
    write_model_config(base)
    info.version, info.base, info.withdrawn = versions.next_number(base), base, sorted(withdrawn)
    files.write_json(f"{staged}/{_RELEASE_INFO}", info.model_dump())
    server_path = registry.server_path()
    versions.commit(staged, base, info.version)
    write_model_config(base, server_path)
    return info.version


def write_model_config(base: str, server_path: str | None = None) -> None:
    """Bring the labels up to date, and load every version from the stable one up, and one more.

    TF Serving refuses a config that moves a label to a version that it has not loaded. With a `latest` policy
    it loads the next version under the old config, and the spare place keeps the labelled ones meanwhile.
    """
    with locked(base):
        registry = Registry(base)
        if registry.stable:
            labelled = sum(number >= min(registry.labels.values()) for number in versions.numbers(base))
            # A refresh adds a version for each label.
            spare = len(set(registry.live_models)) if registry.versions[-1].metadata.refreshed else 1
            ModelConfig(base).save(server_path or registry.server_path(), labelled + spare, registry.labels)


def prune(base: str, keep: int) -> list[int]:
    """Remove all but the `keep` highest versions, not counting refreshes. Returns the numbers that went.

    Those that the server has loaded stay, and so do the fallback and any that no push wrote. A refresh stays
    as long as its original does.
    """
    with locked(base):
        registry, present = Registry(base), versions.numbers(base)
        gated = [version for version in registry.versions if not version.metadata.refreshed]
        kept = {version.number for version in gated[-keep:]} | set(ModelConfig(base).wanted(present))
        kept |= {registry.fallback.number} if registry.fallback else set()
        kept |= {registry.original(version).number for version in registry.versions if version.number in kept}
        kept |= {version.number for version in registry.versions if registry.original(version).number in kept}
        old = [number for number in present if number not in kept and files.is_file(f"{base}/{number}/{_RELEASE_INFO}")]
        for number in old:
            versions.remove(base, number)
        return old


def _remove_superseded(base: str) -> None:
    """Of a model's refreshes only the last stays, and while it is live the one before, which a server may still use."""
    registry, later = Registry(base), Counter[str]()
    for version in reversed(registry.versions):
        if version.metadata.refreshed and version.release.version is not None:
            later[fingerprint := version.metadata.fingerprint] += 1
            if later[fingerprint] > (2 if registry.live(fingerprint) else 1):
                versions.remove(base, version.number)
    write_model_config(base)


def remove(base: str, number: int) -> None:
    """Delete a version that has no label. If it was withdrawn, it stays so."""
    with locked(base):
        registry = Registry(base)
        if registry.numbered(number).number in registry.labels.values():
            raise InputError(f"Version {number} is in use, as stable or canary. Roll it back first.")
        write_model_config(base)
        versions.remove(base, number)
        write_model_config(base)
