"""From what the user gave (a file, a preset or a dict, and overrides) to a checked `Config`."""

import importlib.util
import os
import sys
import typing
from collections.abc import Mapping, Sequence
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from ldri_tf.config import Config
from ldri_tf.config.reading import is_in_memory
from ldri_tf.datasets import presets
from ldri_tf.datasets.templates import template
from ldri_tf.errors import InputError, quote, suggest
from ldri_tf.io import files

MAX_CONFIG_BYTES = 1 << 18
PATH_KEYS = [
    ("interactions", "path"),
    ("interactions", "random_exposure"),
    ("items", "path"),
    ("users", "path"),
    ("export", "live_items"),
]

ConfigLike = Config | Mapping[str, Any] | str | os.PathLike[str]
Overrides = Mapping[str, Any] | Sequence[str]


def load_config(source: ConfigLike, overrides: Overrides = (), data: str | None = None) -> Config:
    """Read and check a config.

    Args:
        source: A YAML file, a preset's name, a dict or a `Config`.
        overrides: Settings by dotted key, as a dict or as "key=value" strings.
        data: The folder that holds a preset's files.
    """
    if isinstance(source, str) and source in presets.NAMES:
        load_config(template(source), overrides)  # Refuse a bad override before a long download.
        source = presets.fetch(source, data)
    elif data is not None:
        raise InputError("--data is for presets. A config file names its own paths.")
    if isinstance(source, Config):
        name, folder, raw = "config", "", _plain(source)
    elif isinstance(source, Mapping):
        name, folder, raw = "config", "", dict(source)
    else:
        name = os.fspath(source)
        folder, raw = files.parent(files.absolute(name)), _read(name)
    config = validate(Config, apply_overrides(raw, overrides), name)
    _resolve_paths(config, folder)
    if earlier := config.training.warm_start:  # As an override it pairs with -o, so it starts from the same folder.
        in_file = earlier == (raw.get("training") or {}).get("warm_start")
        config.training.warm_start = files.absolute(earlier, folder if in_file else "")
    config.model.backbone = _locate_backbone(config.model.backbone, folder)
    return validate(Config, _plain(config), name)


def _locate_backbone(backbone: str, folder: str) -> str:
    """`module:Class` as `FILE.py:Class`, if the module is beside the config and Python would not find it."""
    module, _, layer = backbone.rpartition(":")
    if module.endswith(".py"):
        return f"{files.absolute(module, folder)}:{layer}"
    path, package = files.absolute(module.replace(".", "/") + ".py", folder), module.partition(".")[0]
    if package and os.path.isfile(path) and package not in sys.modules and not importlib.util.find_spec(package):
        return f"{path}:{layer}"
    return backbone


def apply_overrides(raw: dict[str, Any], overrides: Overrides) -> dict[str, Any]:
    for key, value in overrides_by_key(overrides):
        raw = _with(raw, key.split("."), value)
    return raw


def overrides_by_key(overrides: Overrides) -> list[tuple[str, Any]]:
    return list(overrides.items() if isinstance(overrides, Mapping) else map(_assignment, overrides))


def validate[SectionT: BaseModel](section: type[SectionT], raw: Any, name: str) -> SectionT:
    """Check `raw` against a section's type, and put the first fault into one message."""
    try:
        return section.model_validate(raw)
    except ValidationError as error:
        # A misspelt key also shows as a missing one, and the misspelling is the cause.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    path = [str(part) for part in fault["loc"]]
    key = ".".join(path)
    if fault["type"] == "extra_forbidden":
        raise InputError(f"{name}: unknown key {quote(key)}.{_key_hint(section, path)}")
    if fault["type"] == "missing":
        raise InputError(f"{name}: `{key}` is missing. Add it; docs/config.md lists every key.")
    found = f" (found {quote(fault['input'])})" if isinstance(fault["input"], str | int | float) else ""
    problem = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "model_type":
        problem = "expected `key: value` lines"
    raise InputError(f"{name}: {f'`{key}`: ' if key else ''}{problem}{found}.")


def keys_of(section: type[BaseModel], prefix: str = "") -> dict[str, Any]:
    """Every dotted key under `section`, with its pydantic field."""
    keys = {}
    for name, field in section.model_fields.items():
        keys[prefix + name] = field
        for option in typing.get_args(field.annotation) or [field.annotation]:
            if isinstance(option, type) and issubclass(option, BaseModel):
                keys |= keys_of(option, f"{prefix}{name}.")
    return keys


def _key_hint(section: type[BaseModel], path: list[str]) -> str:
    keys = [key.split(".") for key in keys_of(section)]
    siblings = [key[-1] for key in keys if key[:-1] == path[:-1]]
    elsewhere = [".".join(key) for key in keys if key[-1] == path[-1]]
    if elsewhere:
        return f" Did you mean {quote(elsewhere[0])}?"
    return suggest(path[-1], siblings) or f" The keys here are: {', '.join(siblings)}."


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, which YAML would let hide the first, and aliases, which can explode."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.MarkedYAMLError(None, None, "write the value out, not an alias", self.peek_event().start_mark)
        node = super().compose_node(parent, index)
        if isinstance(node, yaml.MappingNode):
            seen = set()
            for key, _ in node.value:
                if str(key.value) in seen:
                    raise yaml.MarkedYAMLError(None, None, f"{quote(key.value)} is given twice", key.start_mark)
                seen.add(str(key.value))
        return node


def _parse(text: str | bytes, name: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{name}{line}: not valid YAML: {error.problem}.") from None
    except yaml.YAMLError:
        raise InputError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise InputError(f"{name}: not valid YAML: {error}.") from None
    except RecursionError:
        raise InputError(f"{name} is nested too deeply to be a config.") from None


def _read(path: str) -> dict[str, Any]:
    if not files.is_file(path):
        raise InputError(
            f"There is no config file {quote(path, 200)}. Give a YAML file, or a preset: "
            f"{', '.join(presets.NAMES)}.{suggest(path, presets.NAMES)}"
        )
    with files.open_file(path) as stream:
        text = stream.read(MAX_CONFIG_BYTES + 1)
    if len(text) > MAX_CONFIG_BYTES:
        raise InputError(f"{path} is over {MAX_CONFIG_BYTES >> 10} KiB, too large for a config. Give a YAML file.")
    raw = _parse(text, path)
    if not isinstance(raw, dict):
        raise InputError(f"{path} is not a config: it needs `interactions` and `items`. `ldri init` drafts one.")
    return raw


def _assignment(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set takes key=value, such as training.epochs=3 (found {quote(text)}).")
    literal = key.endswith(("time_format", "decimal", "delimiter", "separators"))
    return key.strip(), value if literal else _parse(value, f"--set {key}")


def _with(raw: Any, path: list[str], value: Any) -> dict[str, Any]:
    section = dict(raw) if isinstance(raw, Mapping) else {}
    return section | {path[0]: _with(section.get(path[0]), path[1:], value) if path[1:] else value}


def _plain(config: Config) -> dict[str, Any]:
    """The config's settings, with its DataFrames still in place."""
    raw = config.settings()
    for section, key in PATH_KEYS:
        if sources := getattr(getattr(config, section), key, None):
            raw[section][key] = sources
    return raw


def _resolve_paths(config: Config, folder: str) -> None:
    for name, key in PATH_KEYS:
        section = getattr(config, name)
        if sources := getattr(section, key, None):
            setattr(section, key, [s if is_in_memory(s) else files.absolute(s, folder) for s in sources])
    log = [id(s) if is_in_memory(s) else s for s in config.interactions.path]
    for side in (config.users, config.items):
        # A log named as its own table is a flat log: each row keeps the values it had at the time.
        if [id(s) if is_in_memory(s) else s for s in side.path or []] == log:
            side.path = None
