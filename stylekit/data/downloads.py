"""Public files, pinned by checksum."""

import logging
import os
from pathlib import Path

from stylekit.data.files import cache_folder
from stylekit.errors import StylekitError

log = logging.getLogger(__name__)


def download(url: str, sha256: str, name: str) -> Path:
    """The file `name` under STYLEKIT_DATA, or else in the cache, fetched if need be."""
    import pooch

    folder = os.environ.get("STYLEKIT_DATA")
    if folder and (local := Path(folder, name).expanduser()).is_file():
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
