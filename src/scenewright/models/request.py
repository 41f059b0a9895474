"""The input and the output of a scene pipeline's steps, for one image on a canvas of the model's own size."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from scenewright.models.letterbox import Letterbox
from scenewright.networks.config import GridShape
from scenewright.scene.attributes import CanvasScene
from scenewright.scene.classes import IGNORE_LABEL
from scenewright.scene.layers import Array, SegmentationMaps

SCENE_RNG_STREAM, IMAGE_RNG_STREAM, LAYOUT_RNG_STREAM, ATTRIBUTE_RNG_STREAM = range(4)  # independent, for one seed
MAX_GAP_FRACTION = 0.01  # an unlabeled area up to this size is a gap between strokes, and takes its neighbor's label


class GenerationRequest(NamedTuple):
    """Everything that determines an image."""

    prompt: Array  # the text encoder's output
    letterbox: Letterbox
    seed: int
    guidance: float
    text: str = ""
    sketch: CanvasScene | None = None  # the user's scene, of which any part may be unlabeled

    @property
    def grid(self) -> GridShape:
        return self.letterbox.grid

    @property
    def partial_scene(self) -> CanvasScene:
        """`sketch`, or an unlabeled scene if there is none."""
        return self.sketch or CanvasScene(SegmentationMaps.blank(*self.letterbox.canvas_size), {})

    def create_rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream])


class ImageCondition(NamedTuple):
    """What an image's tokens are conditioned on."""

    request: GenerationRequest
    scene: CanvasScene  # complete
    scene_tokens: Array | None = None  # [T]; by default the encoding of `scene`
    known_tokens: Array | None = None  # [h, w]: those to keep when inpainting, and `MASK_TOKEN_ID` elsewhere


class GenerationOutput(NamedTuple):
    scene: CanvasScene
    tokens: Array  # [h, w]
    image: Image.Image  # the whole canvas, at its size or a multiple of it


def is_fully_labeled(layers: SegmentationMaps) -> bool:
    """Whether at most `MAX_GAP_FRACTION` of the pixels are unlabeled."""
    return (layers.labels == IGNORE_LABEL).mean() <= MAX_GAP_FRACTION
