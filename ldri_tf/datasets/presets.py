"""Named configs, and the data that they run on."""

import fnmatch
import os
from typing import Any

from ldri_tf.datasets.templates import template
from ldri_tf.errors import InputError
from ldri_tf.io import files

NAMES = ("demo", "kuairand-pure", "kuairand-1k", "kuairand-27k")


def fetch(name: str, folder: str | None) -> dict[str, Any]:
    """The preset's config for the files in `folder`, or else for files simulated or downloaded to a cache."""
    config = template(name)
    folder = _find_data(files.absolute(folder), config["users"]["path"]) if folder else _cached(name)
    log = config["interactions"]
    if not any(fnmatch.fnmatch(file, log["random_exposure"]) for file in files.children(folder)):
        del log["random_exposure"]
    for section in config["interactions"], config["items"], config["users"]:
        section.update({key: f"{folder}/{section[key]}" for key in ("path", "random_exposure") if key in section})
    return config


def _find_data(root: str, needed: str) -> str:
    """The folder with the files: `root`, or where an archive unpacked there puts them."""
    archives = [f"{root}/{name}/data" for name in ("KuaiRand-Pure", "KuaiRand-1K", "KuaiRand-27K")]
    for folder in [root, f"{root}/data", *archives]:
        if files.is_file(f"{folder}/{needed}"):
            return folder
    raise InputError(f"{root} has no {needed}. Give --data the folder with this preset's files, or leave it out.")


def _cached(name: str) -> str:
    import pooch

    from ldri_tf import __version__
    from ldri_tf.datasets import kuairand, simulator

    cache = os.environ.get("LDRI_CACHE") or str(pooch.os_cache("ldri-tf"))
    if name != "demo":
        return kuairand.download(name, cache)
    folder = f"{cache}/demo-{__version__}"
    if not files.is_file(f"{folder}/ldri.yaml"):
        simulator.simulate(folder, simulator.Scenario())
    return folder
