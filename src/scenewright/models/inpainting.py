"""Inpainting: the token order, and masks at token and pixel resolution."""

import numpy as np
from PIL import Image, ImageChops, ImageFilter
from scipy import ndimage
from torch import Tensor

from scenewright.scene.layers import Array

FEATHER_WIDTH = 0.5  # in tokens: new pixels are blended into old ones over this distance outside the mask
INWARD_FEATHER_RADIUS = 2  # in pixels of the canvas


def downsample_mask(mask: Array, grid: tuple[int, int]) -> Array:
    """Max-pool an [H, W, ...] `mask` to the [h, w] `grid`."""
    return np.asarray(mask.reshape(grid[0], len(mask) // grid[0], grid[1], -1).any((1, 3)))


def upsample_mask(token_mask: Array, stride: int) -> Array:
    """Repeat an [h, w] `token_mask` to [h * stride, w * stride] pixels."""
    return token_mask.repeat(stride, 0).repeat(stride, 1)


def build_blend_mask(token_mask: Array, stride: int) -> Image.Image:
    """Return the new image's alpha on the canvas, for the [h, w] `token_mask` of resampled tokens."""
    distance = ndimage.distance_transform_edt(~upsample_mask(token_mask, stride))
    return Image.fromarray(np.interp(distance, (0, FEATHER_WIDTH * stride), (255, 0)).astype(np.uint8))


def feather_inward(mask: Image.Image, scale: float) -> Image.Image:
    """Return an alpha that is 0 outside the binary `mask`, at `scale` times the canvas size, and rises inside it."""
    blurred = mask.filter(ImageFilter.BoxBlur(INWARD_FEATHER_RADIUS * scale))
    return ImageChops.darker(mask, blurred.point(lambda value: max(0, 2 * value - 255)))


def compute_inpainting_order(is_masked: Tensor) -> Tensor:
    """Return the permutation of [..., T] positions that training and sampling both use.

    Known tokens come first, so causal attention lets each masked token see all of them. Both groups keep raster order.
    """
    return is_masked.byte().argsort(dim=-1, stable=True)
