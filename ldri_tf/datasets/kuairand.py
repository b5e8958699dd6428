"""The official KuaiRand archives (Gao et al., CIKM 2022; CC BY-SA 4.0)."""

import os
import shutil
import tarfile
import tempfile
from typing import Any

import pooch
import requests

from ldri_tf import progress
from ldri_tf.errors import InputError

BASE_URL = "https://zenodo.org/records/10439422/files"
ARCHIVES = {
    "kuairand-pure": ("KuaiRand-Pure", "0820331067a3784d9691136f772b35a7"),
    "kuairand-1k": ("KuaiRand-1K", "6b0b9c8222d67fcd4c676218edca3f1f"),
    "kuairand-27k": ("KuaiRand-27K", "3e3c799a24e2d23a4d2c757fbf9adf59"),
}
# The archives' `video_features_statistic` files average over the whole month, so they leak the future.
_USED = ("log_", "user_features_", "video_features_basic_")


def download(preset: str, cache: str) -> str:
    """The folder with the preset's CSV files, downloaded, checked and unpacked unless it is there."""
    name, md5 = ARCHIVES[preset]
    folder, url = f"{cache}/{name}", f"{BASE_URL}/{name}.tar.gz"
    if os.path.isdir(folder):
        return folder
    pooch.get_logger().setLevel("WARNING")
    progress.say(f"downloading {url} (KuaiRand, by Gao et al., CC BY-SA 4.0)")
    advice = "Try again, or download and unpack it yourself and pass --data FOLDER."
    try:
        archive = pooch.retrieve(url, f"md5:{md5}", f"{name}.tar.gz", cache, downloader=_download)
    except requests.RequestException as error:
        raise InputError(f"{url} could not be downloaded ({type(error).__name__}). {advice}") from None
    except ValueError:
        raise InputError(f"{url} does not have the published checksum. {advice}") from None
    with tempfile.TemporaryDirectory(dir=cache) as scratch, tarfile.open(archive) as tar, progress.bar("unpack"):
        os.mkdir(f"{scratch}/data")
        for member in tar:
            file = os.path.basename(member.name)
            if member.isfile() and file.startswith(_USED) and (source := tar.extractfile(member)):
                with open(f"{scratch}/data/{file}", "wb") as target:
                    shutil.copyfileobj(source, target)
        os.rename(f"{scratch}/data", folder)
    os.remove(archive)
    return folder


def _download(url: str, path: str, _: Any) -> None:
    with requests.get(url, stream=True, timeout=60) as reply, open(path, "wb") as file:
        reply.raise_for_status()
        with progress.bar("download", int(reply.headers.get("content-length", 0)) or None) as advance:
            for chunk in reply.iter_content(1 << 20):
                advance(file.write(chunk))
