"""Write a book's HTML file without losing a user's edits to it."""

import hashlib
import itertools
import re
from pathlib import Path

from scenewright.errors import ScenewrightError, warn
from scenewright.io.file_io import MAX_DATA_BYTES, read_bytes, write_bytes

GENERATOR_TAG = b'<meta name="generator" content="Scenewright">'
_CHECKSUM_TAG = re.compile(rb'<meta name="checksum" content="[0-9a-f]{64}">')


def check_html_replaceable(path: Path) -> None:
    if path.exists() and GENERATOR_TAG not in read_bytes(path, MAX_DATA_BYTES):
        raise ScenewrightError(f"{path} is not a page that Scenewright made; choose another name for the book")


def write_html(path: Path, html: str) -> None:
    """Write `html` with a checksum. A file that fails its checksum is kept, and one without a checksum is backed up."""
    if path.exists():
        existing = read_bytes(path, MAX_DATA_BYTES)
        if not _CHECKSUM_TAG.search(existing):
            backups = (path.with_suffix(f".backup-{number}.html") for number in itertools.count(1))
            write_bytes(backup := next(name for name in backups if not name.exists()), existing)
            warn(f"{path} had no checksum to show whether it was edited, so it was copied to {backup}")
        elif existing != _add_checksum(_CHECKSUM_TAG.sub(b"", existing, count=1)):
            warn(f"{path} has been edited, so it was not updated; rename or delete it to get a new one")
            return
    write_bytes(path, _add_checksum(html.encode()))


def _add_checksum(content: bytes) -> bytes:
    tag = f'<meta name="checksum" content="{hashlib.sha256(content).hexdigest()}">'
    return content.replace(GENERATOR_TAG, GENERATOR_TAG + tag.encode(), 1)
