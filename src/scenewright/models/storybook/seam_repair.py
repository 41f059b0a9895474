"""Prevents inpainting from cutting off a small background detail, such as a cloud, at the mask's right edge."""

import numpy as np
from scipy import ndimage

from scenewright.scene.layers import Array

MIN_BACKGROUND_COUNT = 3  # a token that occurs this often in its row is plain background


def find_truncated_cells(mask: Array, tokens: Array, after_sampling: bool) -> Array:
    """Return the [h, w] cells directly right of `mask` where a detail would be truncated.

    Before sampling, such a cell holds the last token of an old detail, which is too weak a cue for the tokens that lead
    up to it. After sampling, it is a background cell that a new detail runs into.
    """
    is_detail = (tokens[:, :, None] == tokens[:, None]).sum(-1) < MIN_BACKGROUND_COUNT
    padded = np.pad(is_detail, ((0, 0), (1, 1)))
    border = np.pad(mask, ((0, 0), (1, 0)))[:, :-1] & ~mask
    ends = border & (padded[:, :-2] & ~is_detail if after_sampling else is_detail & ~padded[:, 2:])
    return border & ndimage.binary_dilation(ends, np.ones((3, 1), bool))  # a faint tip can have a background token
