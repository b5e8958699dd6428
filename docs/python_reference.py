"""Prints docs/python.md from the docstrings of the public names: `make docs`."""

import inspect
import re
from collections.abc import Iterator
from typing import Any

import ldri_tf
from ldri_tf import audio, intent, report
from ldri_tf.report import figures

HEAD = """# Python reference

Generated from the docstrings by `make docs`. The tests run every example, after `import pandas as pd, ldri_tf`, in a
folder with the files of [own-data.md](own-data.md) and a finished run in `runs/news`.
"""
_SECTION = re.compile(r"^(Args|Returns|Raises|Example|Attributes|Call arguments):\n((?:(?: {4}.*)?\n)*)", re.MULTILINE)


def public_names() -> Iterator[tuple[str, Any]]:
    """Each public function and class, and each class's own public methods and properties."""
    for module in ldri_tf, report, figures, audio, intent:
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.ismodule(value):
                continue
            yield f"{module.__name__}.{name}", value
            if inspect.isclass(value) and value is not ldri_tf.Config:
                members = {key: member for key, member in vars(value).items() if not key.startswith("_")}
                yield from (
                    (f"{name}.{key}", member)
                    for key, member in members.items()
                    if inspect.isroutine(member) or isinstance(member, property)
                )


def signature(value: Any) -> str:
    if (
        isinstance(value, property)
        or value is ldri_tf.Config
        or (inspect.isclass(value) and issubclass(value, Exception))
    ):
        return ""
    found = inspect.signature(value)
    parameters = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
    return str(found.replace(parameters=parameters, return_annotation=found.empty))


def as_markdown(section: re.Match[str]) -> str:
    title, body = section[1], inspect.cleandoc("\n" + section[2])
    if title == "Example":
        return f"```pycon\n{body}\n```\n\n"
    if title == "Returns" or not re.match(r"[\w*, ]+: ", body):
        return f"**{title}.** {' '.join(body.split())}\n\n"
    items = [" ".join(item.split()).split(": ", 1) for item in re.split(r"\n(?=[\w*, ]+: )", body)]
    return "".join(f"- {'Raises ' if title == 'Raises' else ''}`{name}`: {text}\n" for name, text in items) + "\n"


def reference() -> Iterator[str]:
    yield HEAD
    for name, value in public_names():
        yield f"{'##' if name.startswith('ldri_tf') else '###'} `{name}`\n"
        if parameters := signature(value):
            yield f"`{name.rpartition('.')[2]}{parameters}`\n"
        yield _SECTION.sub(as_markdown, f"{inspect.getdoc(value)}\n").strip() + "\n"


if __name__ == "__main__":
    print("\n".join(reference()), end="")
