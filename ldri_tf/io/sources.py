"""Where a table's rows come from: files, the folders that jobs write, DataFrames and Arrow streams."""

import fnmatch
import os
import re
import urllib.parse
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ldri_tf.config.reading import SOURCE_ADVICE, Reading, is_frame, is_in_memory, to_arrow
from ldri_tf.errors import InputError
from ldri_tf.io import files
from ldri_tf.io.column_formats import IN_MEMORY, InMemory, Parquet
from ldri_tf.io.delimited import Delimited
from ldri_tf.io.formats import Format, reporting_corruption
from ldri_tf.io.json_lines import JsonLines
from ldri_tf.io.text_blocks import open_bytes

_NOT_DATA = re.compile(
    r"(?i)^([.]|_[^=]*$|~\$|beam-temp-|(success|done|readme|thumbs|desktop)(\.(txt|db|ini))?$)"
    r"|(\.(crc|md5|sha\d+|metadata|tmp|bak|done|md|inprogress|crdownload|_copying_)|manifest(\.json|\.csv)?|\$folder\$|~)$"
)
"""Hidden files and folders, and the markers, checksums and unfinished parts that jobs and editors leave."""
_JSON = re.compile(rb'[\xbb-\xff\s]*(\[\s*)?\{\s*["}]|.*\n\{"[^"]+":')
"""An object or an array of them, after any byte order mark or title line."""
_PARTITIONS = re.compile(r"(/[^/=]+=[^/]*)*$")
_VERSIONED = {"/_delta_log/": "a Delta", "/.hoodie/": "a Hudi", ".metadata.json": "an Iceberg"}


@dataclass(eq=False)
class Source:
    """One file, or one table in memory.

    Attributes:
        name: What messages call it.
        size: A file's bytes.
        stamp: Text that changes when the file does.
    """

    name: str
    uri: str = ""
    size: int = 0
    stamp: str = ""
    in_memory: Any = None

    @property
    def partitions(self) -> dict[str, str]:
        """The columns that the names of its folders give, as in day=2024-04-02/part-0.parquet."""
        folders = files.parent(self.uri).removeprefix(_table_folder(self.uri)).split("/")[1:]
        pairs = (map(urllib.parse.unquote, folder.split("=", 1)) for folder in folders)
        return {column: value.replace("__HIVE_DEFAULT_PARTITION__", "") for column, value in pairs}

    def open(self, reading: Reading, wanted: Sequence[str]) -> Format:
        """Read the header. The first bytes tell the form, whatever the file is named."""
        if not self.uri:
            return InMemory(self.in_memory)
        with reporting_corruption(self.name):
            magic = _first_bytes(self.uri)
            if magic.startswith(b"PAR1"):
                file: Format = Parquet(self.uri)
            elif magic.startswith((b"\xd0\xcf\x11\xe0", b"ORC\n", b"ORC\x11", b"Obj\x01", b"ARROW1")):
                raise InputError(f"{self.name} is a workbook, ORC, Avro or Feather. Save it as CSV or Parquet.")
            elif _JSON.match(magic.replace(b"\0", b"")):
                file = JsonLines(self.uri, reading.encoding, magic)
            else:
                file = Delimited(self.uri, reading, magic, wanted)
        file.name = self.name
        return file


def open_sources(given: Sequence[Any]) -> list[Source]:
    """Each of the sources once, with globs and folders as their files."""
    sources: dict[object, Source] = {}
    for one in given:
        if isinstance(one, Source):
            sources[one.uri or id(one)] = one
        elif isinstance(one, str | os.PathLike):
            for uri, entry in list_files(files.absolute(one)).items():
                sources[uri] = Source(uri, uri, entry["size"], files.stamp(uri, entry))
        elif not is_in_memory(one):
            raise InputError(f"A {type(one).__name__} is not a table: {SOURCE_ADVICE}.")
        elif id(one) not in sources:
            sources[id(one)] = Source(IN_MEMORY, in_memory=one if is_frame(one) else to_arrow(one))
    return list(sources.values())


def list_files(pattern: str) -> dict[str, files.Info]:
    """The data files that a path, a glob or a folder names, with 9 before 10."""
    entries = files.find(pattern) or files.find(f"{pattern}/**")
    if pattern in entries:
        return entries
    named = pattern.split("/")
    asked_for = [part for part in named if _NOT_DATA.search(part)]

    def is_data(uri: str) -> bool:
        skipped = [part for part in uri.split("/") if part not in named and _NOT_DATA.search(part)]
        if not all(any(fnmatch.fnmatchcase(part, wanted) for wanted in asked_for) for part in skipped):
            return False
        with reporting_corruption(uri):  # An empty part has a few bytes once it is compressed.
            return entries[uri]["size"] > 100 or bool(entries[uri]["size"] and _first_bytes(uri).strip())

    uris = sorted(filter(is_data, entries), key=lambda uri: re.sub(r"\d+", lambda number: number[0].zfill(30), uri))
    if not uris:
        raise InputError(
            f"No file matches {pattern}, or none with data. Check the path; in a config it is relative to that file."
        )
    _refuse_versioned_table(pattern, list(entries), _table_folder(uris[0]))
    return {uri: entries[uri] for uri in uris}


def _refuse_versioned_table(pattern: str, uris: list[str], folder: str) -> None:
    """Such a folder keeps the files of replaced and deleted rows, and only its log says which those are."""
    beside = [f"{folder}/{name}/" for name in ("_delta_log", ".hoodie") if files.exists(f"{folder}/{name}")]
    if files.name(folder) == "data":
        beside += files.children(f"{files.parent(folder)}/metadata")
    for sign, kind in _VERSIONED.items():
        if any(sign in uri for uri in [*uris, *beside]):
            raise InputError(
                f"{pattern} is {kind} table, whose folder also holds replaced and deleted rows. Export the table as "
                "plain Parquet or, in Python, read it with its own library and give the result as `path`."
            )


def _table_folder(uri: str) -> str:
    """The folder above a file's partition folders."""
    return _PARTITIONS.sub("", files.parent(uri))


def _first_bytes(uri: str) -> bytes:
    with open_bytes(uri) as stream:
        return stream.read(1024)
