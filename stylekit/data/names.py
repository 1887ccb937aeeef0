"""Names of files that are made from users' text, such as a style's name or a varied prompt."""

import hashlib

# File systems allow 255 bytes, and a file that is being written has 17 more in its name.
MOST_BYTES = 238
KEPT_BYTES = 60  # at each end of a name that is shortened


def fitted_name(name: str) -> str:
    """Return a file's name, shortened if a file system would refuse it as too long.

    A hash takes the place of its middle, so different names stay different and keep their endings.
    """
    encoded = name.encode()
    if len(encoded) <= MOST_BYTES:
        return name
    start = encoded[:KEPT_BYTES].decode(errors="ignore")  # a cut may fall within a character
    end = encoded[-KEPT_BYTES:].decode(errors="ignore")
    return f"{start}+{hashlib.sha256(encoded).hexdigest()[:12]}+{end}"
