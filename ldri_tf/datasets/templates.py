"""The configs of the presets."""

from importlib import resources
from typing import Any

import yaml


def template(name: str) -> dict[str, Any]:
    """The preset's config, with paths relative to its data."""
    suffix = "sim" if name == "demo" else name.removeprefix("kuairand-")
    text = resources.files(__package__).joinpath("kuairand.yaml").read_text()
    config = yaml.safe_load(text.replace("SUFFIX", suffix))
    if name != "demo":
        config["split"] = {"validation_days": 3, "test_days": 7}
    if suffix in ("1k", "27k"):
        config["evaluation"] = {"k": [300, 500]}
    return config
