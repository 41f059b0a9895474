"""Decodes a dataset's images to 8-bit RGB, including those of scientific sensors."""

import numpy as np
from PIL import ExifTags, Image

from scenewright.data.formats.annotations import File, open_file
from scenewright.errors import ScenewrightError
from scenewright.io.image_io import flatten_alpha, has_unit_range, read_image

MIN_PEAK_LEVEL = 64  # of 255. A 16-bit image that stays below it holds at most 14-bit values
MAX_VALUES = {"F": 255, "I": 2**16 - 1}  # by Pillow mode; conversion to 8 bits would clip larger values


def load_image(file: File) -> Image.Image:
    return _convert_to_rgb(read_image(open_file(file)))


def validate_image(file: File, has_annotations: bool) -> tuple[Image.Image, list[str]]:
    """Return `load_image(file)`, and notes on whatever was ambiguous. Raise if conversion destroys the content."""
    image, notes = read_image(source := open_file(file)), []
    with Image.open(source) as header:  # `read_image` discards the stored bit depth and orientation
        has_high_depth = image.mode in MAX_VALUES or ";16" in str(header.tile)
        orientation = Image.Image.getexif(header).get(ExifTags.Base.Orientation)  # PNG's override decodes the image
    rgb = _convert_to_rgb(image)
    if has_high_depth and not has_unit_range(image):
        low, high = (values := np.asarray(image)).min(), values.max()
        is_clipped = image.mode in MAX_VALUES and not 0 <= low <= high <= MAX_VALUES[image.mode]
        if is_clipped or (high > 0 and np.asarray(rgb).max() < MIN_PEAK_LEVEL):
            result = "clipped" if is_clipped else "nearly black"
            raise ScenewrightError(f"{file} would be {result} in 8 bits; scale its values to the full 8 or 16 bits")
    if _has_data_band(image):
        notes.append("its fourth band was dropped, since most of it is neither opaque nor fully transparent")
    elif image.mode in ("RGBA", "LA") and np.asarray(image.getchannel("A")).max() < 255:
        notes.append("no pixel is opaque, so it was blended with white; remove its alpha band if that holds other data")
    # A rotation that changes the size is verified by the annotations' size check.
    if has_annotations and orientation in range(2, 9 if image.width == image.height else 5):
        notes.append(f"EXIF orientation {orientation} was applied; remove the tag if the labeling tool ignored it")
    return rgb, notes


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    return flatten_alpha(image.convert("RGB") if _has_data_band(image) else image)


def _has_data_band(image: Image.Image) -> bool:
    """Aerial TIFFs often tag their infrared band as alpha. Real alpha is 0 or 255 in most pixels."""
    if image.format != "TIFF" or image.mode != "RGBA":
        return False
    return sum(image.getchannel("A").histogram()[1:255]) > image.width * image.height / 2
