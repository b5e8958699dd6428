"""Files by path or URI. Everything that is read or stored goes through here, and so through fsspec."""

import glob
import json
import os
import posixpath
import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import fsspec

from ldri_tf.errors import InputError

GCP_ADVICE = 'Install the gcp extra: run `pip install ".[gcp]"` in the ldri-tf checkout.'


def is_local(uri: str) -> bool:
    return "://" not in uri


def absolute(uri: str | os.PathLike[str], folder: str = "") -> str:
    """`uri` made independent of the working directory; a relative one is taken from `folder`."""
    uri = os.path.expanduser(os.fspath(uri).removeprefix("file://"))
    if is_local(uri) and not os.path.isabs(uri) and folder:
        uri = f"{folder}/{uri}"
    return os.path.abspath(uri) if is_local(uri) else uri.rstrip("/")


def parent(uri: str) -> str:
    return posixpath.dirname(uri)


def name(uri: str) -> str:
    return posixpath.basename(uri.rstrip("/"))


def system(uri: str) -> fsspec.AbstractFileSystem:
    scheme = "file" if is_local(uri) else uri.partition("://")[0]
    try:
        # Other processes write to the same folders, so a remembered listing would mislead.
        return fsspec.filesystem(scheme, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        advice = GCP_ADVICE if scheme in ("gs", "gcs") else f"fsspec says: {error}."
        raise InputError(f"{uri}: {scheme}:// cannot be opened with what is installed. {advice}") from None


def exists(uri: str) -> bool:
    return system(uri).exists(uri)


def is_file(uri: str) -> bool:
    return system(uri).isfile(uri)


def size(uri: str) -> int:
    return system(uri).size(uri)


def children(folder: str) -> list[str]:
    """The names in a folder; none if there is no such folder."""
    try:
        return sorted(name(path) for path in system(folder).ls(folder, detail=False))
    except FileNotFoundError:
        return []


def expand(pattern: str) -> list[str]:
    """The files that a path, a glob or a folder names, in order."""
    if is_file(pattern):
        return [pattern]
    fs = system(pattern)
    if fs.isdir(pattern):
        found = [path for path in fs.find(pattern) if not name(path).startswith((".", "_"))]
    else:
        # Folders that exist are taken literally: "exports [old]" is a name, not a character class.
        root = parent(pattern)
        while glob.has_magic(root) and not fs.isdir(root):
            root = parent(root)
        literal = re.sub(r"\[", "?", root) + pattern[len(root) :]
        matches = fs.glob(literal, detail=True)
        start = root.partition("://")[2] or root
        found = [p for p, info in matches.items() if info["type"] != "directory" and start.strip("/") in p]
    if not found:
        raise InputError(f"No file matches {pattern}. Check the path; in a config it is relative to that file.")
    return sorted(
        path if is_local(pattern) else f"{pattern.partition('://')[0]}://{path.lstrip('/')}" for path in found
    )


def stamp(uri: str) -> str:
    """Text that changes when the file does."""
    info = system(uri).info(uri)
    keys = "size", "mtime", "created", "generation", "etag", "ETag"
    return f"{uri} {[str(info[key]) for key in keys if key in info]}"


def open_file(uri: str, mode: str = "rb") -> IO[bytes]:
    if mode != "rb" and is_local(uri):
        os.makedirs(parent(uri) or ".", exist_ok=True)
    return system(uri).open(uri, mode)


@contextmanager
def replacing(uri: str) -> Iterator[IO[bytes]]:
    """Write a file so that readers see the old one or the whole new one, never a part."""
    temporary = posixpath.join(parent(uri), f".{name(uri)}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with open_file(temporary, "wb") as stream:
            yield stream
        if is_local(uri):
            os.replace(temporary, uri)
        else:
            system(uri).cp_file(temporary, uri)
    finally:
        remove(temporary)


def read_bytes(uri: str) -> bytes:
    with open_file(uri) as stream:
        return stream.read()


def write_text(uri: str, text: str) -> None:
    with replacing(uri) as stream:
        stream.write(text.encode())


def read_json(uri: str) -> Any:
    try:
        return json.loads(read_bytes(uri))
    except ValueError:
        raise InputError(f"{uri} is damaged. Delete it and run again.") from None


def write_json(uri: str, value: Any) -> None:
    write_text(uri, json.dumps(value, indent=2, allow_nan=False) + "\n")


def copy(source: str, target: str) -> None:
    """Copy one file, between any two file systems."""
    with open_file(source) as reader, open_file(target, "wb") as writer:
        while chunk := reader.read(1 << 23):
            writer.write(chunk)


def walk(folder: str) -> list[str]:
    """The files below a folder, relative to it."""
    fs = system(folder)
    root = fs.info(folder)["name"].rstrip("/")
    return sorted(path[len(root) + 1 :] for path in fs.find(folder))


def remove(uri: str) -> None:
    """Delete a file or a folder, if it is there."""
    fs = system(uri)
    if fs.isfile(uri):
        fs.rm_file(uri)
    elif fs.exists(uri):
        fs.rm(uri, recursive=True)


@contextmanager
def local_copy(folder: str) -> Iterator[str]:
    """A folder on this machine with the same files, for libraries that read only paths."""
    if is_local(folder):
        yield folder
        return
    with tempfile.TemporaryDirectory(prefix="ldri-") as local:
        for path in walk(folder):
            copy(f"{folder}/{path}", f"{local}/{path}")
        yield local


@contextmanager
def local_target(folder: str) -> Iterator[str]:
    """A folder on this machine for a library to fill. Its files end up in `folder`."""
    if is_local(folder):
        os.makedirs(folder, exist_ok=True)
        yield folder
        return
    with tempfile.TemporaryDirectory(prefix="ldri-") as local:
        yield local
        for path in walk(local):
            copy(f"{local}/{path}", f"{folder}/{path}")
