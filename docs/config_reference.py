"""Prints docs/config.md from the config's types: `make docs`."""

import json
import typing
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from ldri_tf.config import Config
from ldri_tf.config.data import Features
from ldri_tf.config_file import keys_of

HEAD = """# Config reference

Generated from `ldri_tf/config/` by `make docs`. Paths are relative to the config file, and may be globs, lists or
URIs. `--set key=value` changes any key, and an unknown key is an error. Only `interactions` and `items` are required.
"""


def rows(fields: dict[str, Any]) -> Iterator[str]:
    yield "| Key | Default | Meaning |\n|---|---|---|"
    for key, field in fields.items():
        default = (
            "required"
            if field.is_required()
            else ""
            if field.default in (None, [])
            else f"`{json.dumps(field.default)}`"
        )
        choices = typing.get_args(field.annotation) if typing.get_origin(field.annotation) is typing.Literal else ()
        meaning = " ".join([*field.description.split(), *([f"One of `{'`, `'.join(choices)}`."] if choices else [])])
        yield f"| `{key}` | {default.replace('|', '&#124;')} | {meaning.replace('|', '&#124;')} |"


def reference() -> Iterator[str]:
    yield HEAD
    yield from rows({"timezone": Config.model_fields["timezone"]})
    yield "\n## On each of `interactions`, `items` and `users`\n\nFeatures on `interactions` are request context.\n"
    yield from rows(Features.model_fields)
    for name, section in Config.model_fields.items():
        if isinstance(section.annotation, type) and issubclass(section.annotation, BaseModel):
            yield f"\n## `{name}`\n"
            yield from rows(
                {key: f for key, f in keys_of(section.annotation).items() if key not in Features.model_fields}
            )


if __name__ == "__main__":
    print("\n".join(reference()))
