"""This package as a wheel for remote workers, however it was installed."""

import zipfile
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import ldri_tf

# What `data` and `preprocess` import. Workers get the launcher's versions, because they unpickle its objects.
_WORKER_NEEDS = (
    "duckdb",
    "filelock",
    "fsspec",
    "gcsfs",
    "google-crc32c",
    "numpy",
    "pandas",
    "pyarrow",
    "pydantic",
    "python-dateutil",
    "PyYAML",
    "rich",
    "scipy",
    "tzdata",
)


def build_worker_wheel(folder: str, extras: Sequence[str] = ()) -> str:
    """Write a wheel that leaves TensorFlow out, unless `extras` names it. Returns its path."""
    name, package = f"ldri_tf-{ldri_tf.__version__}", Path(ldri_tf.__file__).parent
    installed = {
        distribution.name.lower().replace("_", "-"): distribution.version for distribution in metadata.distributions()
    }
    needs = [f"{need}=={installed[need.lower()]}" for need in (*_WORKER_NEEDS, *extras) if need.lower() in installed]
    about = ["Metadata-Version: 2.1", "Name: ldri-tf", f"Version: {ldri_tf.__version__}"]
    path = f"{folder}/{name}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as wheel:
        for file in sorted(package.rglob("*")):
            if file.is_file() and "__pycache__" not in file.parts:
                wheel.write(file, file.relative_to(package.parent))
        info = f"{name}.dist-info"
        wheel.writestr(f"{info}/METADATA", "\n".join(about + [f"Requires-Dist: {need}" for need in needs]) + "\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "".join(f"{file},,\n" for file in [*wheel.namelist(), f"{info}/RECORD"]))
    return path
