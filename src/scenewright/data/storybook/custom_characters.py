"""Custom characters: a user's images with transparent backgrounds, added to the storybook data set."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from scenewright.data.formats.listing import IMAGE_SUFFIXES, walk_files
from scenewright.data.storybook.catalog import ASSETS, HAIRSTYLES
from scenewright.errors import ScenewrightError
from scenewright.io.file_io import PathLike
from scenewright.io.image_io import convert_to_srgb, read_image
from scenewright.scene.classes import load_coco_classes, normalize_class_name

MAX_IMAGES = 100
MAX_SIDE = 512  # pixels; larger than any rendered sprite
MIN_TRANSPARENT_FRACTION = 0.02

CustomCharacters = dict[str, dict[str, Image.Image]]  # character name -> pose name -> RGBA image


def _is_cut_out(image: Image.Image) -> bool:
    return bool(MIN_TRANSPARENT_FRACTION <= (np.asarray(image.getchannel("A")) < 128).mean() < 1)


def read_custom_characters(path: PathLike) -> CustomCharacters | None:
    """Each character is named after its directory. Return None unless most images have a transparent background."""
    files = [file for file in walk_files(Path(path)) if file.suffix.lower() in IMAGE_SUFFIXES]
    images: dict[Path, Image.Image] = {}
    for file in (file for file in files[: MAX_IMAGES + 1] if file.suffix.lower() not in (".jpg", ".jpeg")):
        with suppress(ScenewrightError):  # reported below, or by the data set reader if these are photos
            (image := convert_to_srgb(read_image(file))).thumbnail((MAX_SIDE, MAX_SIDE))
            images |= {file: image} if _is_cut_out(image) else {}
    if 2 * len(images) <= min(len(files), MAX_IMAGES):
        return None
    if len(files) > MAX_IMAGES:
        raise ScenewrightError(f"{path} has {len(files):,} cut-outs; the limit is {MAX_IMAGES}")
    if opaque := [file for file in files if file not in images]:
        raise ScenewrightError(f"{opaque[0]} is not a drawing on a transparent background, as the others are")
    characters: CustomCharacters = defaultdict(dict)
    for file, image in images.items():
        name = normalize_class_name(file.resolve().parent.name if file.parent == Path(path) else file.parent.name)
        if name in load_coco_classes() or name in ASSETS or name in HAIRSTYLES or not 0 < len(name) <= 40:
            raise ScenewrightError(f"{file.parent} needs a name that no class has, of 1 to 40 characters, got {name!r}")
        characters[name][f"{name} {len(characters[name]) + 1}"] = image
    return dict(characters)
