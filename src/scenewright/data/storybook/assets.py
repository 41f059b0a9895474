"""Object artwork: Microsoft's Fluent Emoji (MIT licence), downloaded once with npm or read from a directory."""

import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from PIL import Image
from platformdirs import user_cache_path

from scenewright.data.storybook.catalog import ASSETS
from scenewright.errors import ScenewrightError
from scenewright.io.file_io import write_bytes
from scenewright.io.image_io import read_image

PACKAGE = "@lobehub/fluent-emoji-3d@1.1.0"
CREDIT = "Things are drawn from Microsoft's Fluent Emoji (MIT licence, copyright Microsoft Corporation)."
FILES = {name: f"{spec.file}.webp" for name, spec in ASSETS.items() if spec.file}


def load_assets(directory: Path | None) -> dict[str, Image.Image]:
    """Return each asset's RGBA image by name."""
    directory = directory or _download_assets()
    return {name: read_image(directory / file).convert("RGBA") for name, file in FILES.items()}


def _download_assets() -> Path:
    directory = user_cache_path("scenewright") / PACKAGE.rpartition("/")[2]
    missing = [file for file in FILES.values() if not (directory / file).exists()]
    if not missing:
        return directory
    hint = f"or unpack the npm package {PACKAGE} and name its assets directory with --art"
    npm = shutil.which("npm")
    if npm is None:
        raise ScenewrightError(f"the storybook data set needs its artwork: install npm, {hint}")
    with tempfile.TemporaryDirectory() as download_directory:
        if subprocess.run([npm, "pack", PACKAGE], cwd=download_directory, capture_output=True, check=False).returncode:
            raise ScenewrightError(f"npm could not download the storybook artwork: check the network, {hint}")
        with tarfile.open(next(Path(download_directory).glob("*.tgz"))) as archive:
            for member in archive:
                name = member.name.removeprefix("package/assets/")
                if name in missing and (source := archive.extractfile(member)):
                    write_bytes(directory / name, source.read())
    return directory
