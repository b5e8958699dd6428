"""What a base path holds: its versions, which are stable and canary, and which were withdrawn.

All of that is read from notes inside the versions, which never change. So two pushes at once, or a killed one,
leave nothing to repair, and the model config can always be written again.
"""

import functools
from dataclasses import dataclass
from typing import Any

from ldri_tf.artifacts import model_config, versions
from ldri_tf.artifacts.run_folder import FORMAT, read_versioned
from ldri_tf.io import files

_NOTE = f"{versions.EXTRA}/release.json"


@dataclass
class Version:
    number: int
    folder: str

    def _read(self, name: str) -> dict[str, Any]:
        try:
            return read_versioned(f"{self.folder}/{name}")
        except FileNotFoundError:  # It was copied here by hand, or has just been retired.
            return {}

    @functools.cached_property
    def record(self) -> dict[str, Any]:
        return self._read(versions.RECORD)

    @functools.cached_property
    def note(self) -> dict[str, Any]:
        return self._read(_NOTE)

    @property
    def model(self) -> str:
        """The same for every export and copy of one trained model."""
        return self.record.get("model", self.folder)


class Shelf:
    def __init__(self, base: str) -> None:
        self.base = base
        self.versions = [Version(number, f"{base}/{number}") for number in versions.complete(base)]

    @property
    def canary(self) -> Version | None:
        """The highest version, which a request that names none gets."""
        return self.versions[-1] if self.versions else None

    @property
    def stable(self) -> Version | None:
        return next((version for version in self.versions[::-1] if not version.note.get("canary")), self.canary)

    @property
    def labels(self) -> dict[str, int]:
        return {"stable": self.stable.number, "canary": self.canary.number} if self.stable and self.canary else {}

    @property
    def withdrawn(self) -> set[str]:
        """The models that were rolled back."""
        return set(self.canary.note.get("withdrawn", [])) if self.canary else set()

    def add(self, export: str, withdrawn: set[str], **note: Any) -> int:
        """Publish a copy of an export as the next version, and point the labels."""

        def write(folder: str) -> None:
            for path in files.walk(export):
                files.copy(f"{export}/{path}", f"{folder}/{path}")
            files.write_json(f"{folder}/{_NOTE}", {"format": FORMAT, "withdrawn": sorted(withdrawn), **note})

        if self.versions:  # On an object store, what a killed push left takes a place among the latest.
            write_model_config(self.base)
        number = versions.publish(self.base, write)
        write_model_config(self.base)
        return number

    @property
    def served(self) -> list[Version]:
        """The versions from the stable one up, and one more.

        TF Serving refuses a config that moves a label to a version that it has not loaded. With a `latest`
        policy it loads the next version under the old config, and the spare place keeps the labelled ones.
        """
        return self.versions[max(0, self.versions.index(self.stable) - 1) :] if self.stable else []


def write_model_config(base: str) -> None:
    """Whoever writes last has seen every version."""
    written = None
    while True:
        shelf = Shelf(base)
        labelled = sum(number >= shelf.labels["stable"] for number in versions.numbers(base))
        text = model_config.render(base, labelled + 1, shelf.labels)
        if text == written:
            return
        files.write_text(f"{base}/{model_config.NAME}", written := text)


def retire(base: str, keep: int) -> list[int]:
    """Remove all but the `keep` highest versions, except any that is served or labelled. Returns their numbers."""
    shelf = Shelf(base)
    kept = {version.number for version in shelf.versions[-keep:] + shelf.served}
    old = [number for number in versions.numbers(base) if number < min(kept) and _is_ours(base, number)]
    for number in old:
        versions.remove(base, number)
    return old


def _is_ours(base: str, number: int) -> bool:
    return files.is_file(f"{base}/{number}/{_NOTE}")
