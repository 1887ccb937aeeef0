"""Downloading public files, each of which is pinned by its checksum."""

import logging
import os
from pathlib import Path

from stylekit.data.files import cache_folder
from stylekit.errors import StylekitError

log = logging.getLogger(__name__)


def download(url: str, sha256: str, name: str) -> Path:
    """Return the path of a public file, downloading it into the cache if necessary.

    A copy in the folder that STYLEKIT_DATA names is used first.

    Args:
        url: Where the file is published.
        sha256: The checksum that the file must have.
        name: The file's path within STYLEKIT_DATA or the cache.
    """
    import pooch

    folder = os.environ.get("STYLEKIT_DATA")
    local = Path(folder, name).expanduser() if folder else None
    if local and local.is_file():
        if pooch.file_hash(local) != sha256:
            raise StylekitError(f"{local} is not the published file: its checksum differs.")
        return local
    path = cache_folder("downloads") / name
    if not path.exists():
        log.info("Downloading %s", url)
    pooch.get_logger().setLevel("WARNING")
    try:
        # pooch keeps a file only once it is whole and has that checksum.
        return Path(pooch.retrieve(url, f"sha256:{sha256}", path.name, path.parent))
    except (OSError, ValueError) as error:
        raise StylekitError(
            f"Cannot download {url}: {error}\n"
            f"Try again, or put it at {name} in a folder that STYLEKIT_DATA names."
        ) from error
