"""Files by path or URI. Everything that is read or stored goes through here, and so through fsspec.

Only "not found" means that a file is absent. fsspec's own `exists`, `isfile` and `walk` take any error for that,
so they are not used.
"""

import errno
import glob
import json
import os
import posixpath
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, Self, cast

import fsspec

from ldri_tf.errors import InputError, StorageError, quote

GCP_ADVICE = 'Install the gcp extra: run `pip install ".[gcp]"` in the ldri-tf checkout.'
_REQUESTS = ("read", "read1", "readinto", "readline", "write", "flush", "close")

Info = dict[str, Any]
"""An entry of a listing, with at least `name`, `size` and `type`."""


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


@contextmanager
def _naming_failure(uri: str) -> Iterator[None]:
    """An object store's errors, which each library types in its own way, as one `StorageError`."""
    try:
        yield
    except (FileNotFoundError, FileExistsError, InputError, StorageError):
        raise
    except Exception as error:
        if is_local(uri):
            raise
        denied = isinstance(error, PermissionError) or re.search(r"\b40[13]\b|Forbidden|Anonymous", str(error))
        remedy = "Check the network, and run again"
        if denied:
            remedy = "Sign in (for gs://, `gcloud auth application-default login`) as an account with access to it"
        problem = "was refused" if denied else "failed"
        raise StorageError(f"A request for {uri} {problem}: {quote(error, 300)}. {remedy}.") from error


def info(uri: str) -> Info | None:
    """What the file system says of a file or folder, or None if there is none."""
    with suppress(FileNotFoundError, NotADirectoryError), _naming_failure(uri):
        return system(uri).info(uri)
    return None


def exists(uri: str) -> bool:
    return info(uri) is not None


def is_file(uri: str) -> bool:
    entry = info(uri)
    return entry is not None and entry["type"] != "directory"


def is_folder(uri: str) -> bool:
    entry = info(uri)
    return entry is not None and entry["type"] == "directory"


def size(uri: str) -> int:
    with _naming_failure(uri):
        return system(uri).size(uri)


def children(folder: str) -> list[str]:
    """The names in a folder; none if there is no such folder."""
    with suppress(FileNotFoundError), _naming_failure(folder):
        paths = system(folder).ls(folder, detail=True)
        return sorted({name(entry["name"]) for entry in paths if not _is_placeholder(entry)})
    return []


def find(pattern: str) -> dict[str, Info]:
    """Every file that a path, a glob or a folder names, hidden ones too, by its URI."""
    fs, entry = system(pattern), info(pattern)
    if entry and entry["type"] != "directory" and not _is_placeholder(entry):
        return {pattern: entry}
    matches = {}
    with suppress(FileNotFoundError, NotADirectoryError), _naming_failure(pattern):
        if entry:
            matches = fs.find(pattern, detail=True, on_error="raise")
        elif glob.has_magic(pattern):
            matches = _glob(pattern)
    scheme = "" if is_local(pattern) else f"{pattern.partition('://')[0]}://"
    return {
        scheme + (path.lstrip("/") if scheme else path): entry
        for path, entry in sorted(matches.items())
        if entry["type"] != "directory" and not _is_placeholder(entry)
    }


def _glob(pattern: str) -> dict[str, Info]:
    """Folders that exist are taken literally: "exports [old]" is a name, not a character class."""
    root = parent(pattern)
    while glob.has_magic(root) and not is_folder(root):
        root = parent(root)
    matches = system(pattern).glob(root.replace("[", "?") + pattern[len(root) :], detail=True, on_error="raise")
    start = (root.partition("://")[2] or root).strip("/")
    return {path: entry for path, entry in matches.items() if start in path}


def _is_placeholder(entry: Info) -> bool:
    """Whether it is the empty object "name/", which a cloud console makes for a folder."""
    return entry["type"] == "file" and entry["name"].endswith("/")


def expand(pattern: str) -> list[str]:
    """The files that a path, a glob or a folder names, in order."""
    found = [uri for uri in find(pattern) if uri == pattern or not name(uri).startswith((".", "_"))]
    if not found:
        raise InputError(f"No file matches {pattern}. Check the path; in a config it is relative to that file.")
    return found


def stamp(uri: str, entry: Info | None = None) -> str:
    """Text that changes when the file does. `entry` saves a request, where `find` has given it."""
    entry = entry or info(uri) or {}
    keys = "size", "mtime", "created", "generation", "etag", "ETag"
    return f"{uri} {[str(entry[key]) for key in keys if key in entry]}"


class _RemoteFile:
    """An open file on an object store, whose failures are not mistaken for damaged data."""

    def __init__(self, uri: str, mode: str) -> None:
        self._uri = uri
        with _naming_failure(uri):
            self._stream = system(uri).open(uri, mode)

    def __getattr__(self, attribute: str) -> Any:
        value = getattr(self._stream, attribute)
        return _naming_failure(self._uri)(value) if attribute in _REQUESTS else value

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with _naming_failure(self._uri):
            self._stream.__exit__(*exception)


def open_file(uri: str, mode: str = "rb") -> IO[bytes]:
    if not is_local(uri):
        return cast(IO[bytes], _RemoteFile(uri, mode))
    if mode != "rb":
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
            copy(temporary, uri)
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
    """Copy one file, between any two file systems. Within one object store, its bytes stay there."""
    if not is_local(target) and source.partition("://")[0] == target.partition("://")[0]:
        with _naming_failure(source):
            system(source).cp_file(source, target)
        return
    with open_file(source) as reader, open_file(target, "wb") as writer:
        while chunk := reader.read(1 << 23):
            writer.write(chunk)


def link(source: str, target: str) -> None:
    """`copy`, as a hard link where the disk allows. Neither file may be written in place afterwards."""
    if is_local(source) and is_local(target):
        os.makedirs(parent(target), exist_ok=True)
        remove(target)
        with suppress(OSError):
            return os.link(source, target)
    return copy(source, target)


def walk(folder: str) -> list[str]:
    """The files below a folder, relative to it."""
    if not is_folder(folder):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), folder)
    root = (folder.partition("://")[2] or folder).strip("/")
    return [uri.partition(f"{root}/")[2] for uri in find(folder)]


def remove(uri: str) -> None:
    """Delete a file or a folder, if it is there."""
    with suppress(FileNotFoundError), _naming_failure(uri):
        if is_file(uri):
            system(uri).rm_file(uri)
        elif is_local(uri) and is_folder(uri):
            shutil.rmtree(uri)  # fsspec would read brackets in the path as a glob.
        elif exists(uri):
            system(uri).rm(uri, recursive=True)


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
