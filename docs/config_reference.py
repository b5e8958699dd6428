"""Prints docs/config.md from the config's types: `make docs`."""

import json
import typing
from collections.abc import Iterator

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from ldri_tf.config import Config
from ldri_tf.config.data import Features
from ldri_tf.config.model import METHODS, methods_taking
from ldri_tf.config_file import keys_of
from ldri_tf.datasets.world import Scenario

HEAD = """# Config reference

Generated from `ldri_tf/config/` by `make docs`. Paths are relative to the config file, and may be globs, lists or
URIs. `--set key=value` changes any key, and an unknown key is an error. Only `interactions` and `items` are required.
"""


def rows(fields: dict[str, FieldInfo], by_method: bool = False) -> Iterator[str]:
    header = ["Key", "Default", "Meaning", *(["Methods"] if by_method else [])]
    yield f"| {' | '.join(header)} |\n|{'---|' * len(header)}"
    for key, field in fields.items():
        cells = [f"`{key}`", default(field), meaning(field), *([methods(key)] if by_method else [])]
        yield f"| {' | '.join(cell.replace('|', '&#124;') for cell in cells)} |"


def default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    return "" if field.default in (None, []) else f"`{json.dumps(field.default)}`"


def meaning(field: FieldInfo) -> str:
    text = " ".join((field.description or "").split())
    if typing.get_origin(field.annotation) is typing.Literal:
        text += f" One of `{'`, `'.join(typing.get_args(field.annotation))}`."
    return text


def methods(key: str) -> str:
    names = methods_taking(key)
    return "all" if len(names) in (0, len(METHODS)) else f"`{'`, `'.join(names)}`"


def reference() -> Iterator[str]:
    yield HEAD
    yield from rows({"timezone": Config.model_fields["timezone"]})
    yield "\n## On each of `interactions`, `items` and `users`\n\nFeatures on `interactions` are request context.\n"
    yield from rows(Features.model_fields)
    for name, section in Config.model_fields.items():
        if isinstance(section.annotation, type) and issubclass(section.annotation, BaseModel):
            yield f"\n## `{name}`\n"
            fields = {key: f for key, f in keys_of(section.annotation).items() if key not in Features.model_fields}
            if name == "model":
                yield "A key that the chosen method or backbone ignores is refused, unless it repeats its default.\n"
                fields = dict(sorted(fields.items(), key=lambda item: -len(methods_taking(item[0]) or METHODS)))
            yield from rows(fields, by_method=name == "model")
    yield "\n## Simulated worlds\n\nNot keys of a config, but of `ldri simulate --set` and `ldri_tf.simulate`.\n"
    yield from rows(Scenario.model_fields)


if __name__ == "__main__":
    print("\n".join(reference()))
