"""Size-limited image decoding, and conversion to sRGB."""

import io
from contextlib import suppress

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from scenewright.errors import ScenewrightError, format_error
from scenewright.io.file_io import InMemoryFile, PathLike

MAX_PIXELS = 8192 * 4096
SCREEN_GAMMA = 2.2
READABLE_FORMATS = ("PNG", "JPEG", "WEBP", "AVIF", "BMP", "GIF", "TIFF")


def read_image(path: PathLike | InMemoryFile) -> Image.Image:
    """Decode an image completely, and apply its EXIF orientation."""
    size_error = ScenewrightError(f"{path} is too large: the limit is {MAX_PIXELS / 1e6:.1f} megapixels")
    try:
        with Image.open(path, formats=READABLE_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise size_error
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            return image
    except Image.DecompressionBombError:
        raise size_error from None
    except UnidentifiedImageError:
        raise ScenewrightError(f"{path} is damaged, or is not one of {', '.join(READABLE_FORMATS)}") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise ScenewrightError(f"cannot read {path}: {format_error(error)}") from error


def has_unit_range(image: Image.Image) -> bool:
    """Whether `image` holds floats from 0 to 1, such as reflectances."""
    return image.mode == "F" and bool((abs(np.asarray(image) - 0.5) <= 0.5).all())


def convert_to_rgba(image: Image.Image) -> Image.Image:
    """Convert to 8-bit RGBA. Pillow alone would clip 16-bit gray values and color keys instead of scaling them."""
    color_key = image.info.get("transparency")
    if has_unit_range(image):
        image = image.point(lambda value: value * 255 + 0.5)
    elif image.mode.startswith("I"):
        image = image.convert("I").point(lambda level: level / 257 + 0.5).convert("L")
        color_key = color_key and round(color_key / 257)
    elif isinstance(color_key, tuple) and max(color_key) > 255:
        image, color_key = image.copy(), tuple(level >> 8 for level in color_key)
    if color_key is not None:
        image.info["transparency"] = color_key
    return image.convert("RGBA")


def convert_to_srgb(image: Image.Image) -> Image.Image:
    """Convert to RGBA through the ICC profile or PNG gamma. An invalid profile is ignored, as in image viewers."""
    rgba = convert_to_rgba(image)
    gamma = rgba.info.pop("gamma", None)
    if profile := image.info.get("icc_profile"):
        source = image if image.mode in ("CMYK", "L") else rgba.convert("RGB")
        with suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            if converted := ImageCms.profileToProfile(source, io.BytesIO(profile), srgb, outputMode="RGB"):
                return Image.merge("RGBA", (*converted.split(), rgba.getchannel("A")))
    elif gamma and "srgb" not in image.info and abs(gamma * SCREEN_GAMMA - 1) > 0.05:  # libpng's threshold
        lookup_table = [round(255 * _encode_srgb((level / 255) ** (1 / gamma))) for level in range(256)]
        return rgba.point([*lookup_table * 3, *range(256)])
    return rgba


def _encode_srgb(linear: float) -> float:
    return 12.92 * linear if linear <= 0.0031308 else 1.055 * linear ** (1 / 2.4) - 0.055


def flatten_alpha(image: Image.Image) -> Image.Image:
    """Convert to sRGB, composited over white."""
    if image.mode == "RGB" and not {"icc_profile", "gamma", "transparency"} & image.info.keys():
        return image.copy()
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), convert_to_srgb(image)).convert("RGB")
