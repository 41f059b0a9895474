"""Imports an image that the model did not generate: its scene and its tokens, if it is in the model's domain."""

from typing import TYPE_CHECKING

from PIL import Image

from scenewright.errors import ScenewrightError
from scenewright.io.image_io import flatten_alpha
from scenewright.models.domain import is_color_coded_sketch
from scenewright.models.letterbox import Letterbox
from scenewright.models.output import Picture
from scenewright.scene.attributes import CanvasScene
from scenewright.scene.layers import Array
from scenewright.scene.scene import Scene

if TYPE_CHECKING:
    from scenewright.models.base import ScenePipeline


def extract_picture(model: ScenePipeline, image: Image.Image) -> Picture:
    letterbox = Letterbox.from_size(model.architecture, None, (image := flatten_alpha(image)).size)
    if is_color_coded_sketch(image, model.classes):
        raise ScenewrightError("the image is a color-coded sketch; open it as a scene, as in `generate --scene`")
    predicted, tokens = model.segment_image(image, letterbox), model.encode_image(letterbox.fit_image(image))
    check_domain(model, image, tokens, predicted, letterbox)
    scene, guidance = Scene(predicted.layers, model.classes), model.architecture.sampling.guidance
    return Picture(image, scene, "", 0, guidance, model.name, tuple(map(tuple, tokens.tolist())), predicted.looks)


def check_domain(model: ScenePipeline, image: Image.Image, tokens: Array, scene: Scene, letterbox: Letterbox) -> None:
    canvas_scene = CanvasScene(letterbox.fit_layers(scene.layers), scene.looks)
    if not model.is_in_domain(letterbox.fit_image(image), tokens, canvas_scene, letterbox):
        raise ScenewrightError(
            f"the image is unlike those that {model.name} was trained on; for a photo, use `--model landscape`,"
            " `--model photo` or `scene extract --photo`, and otherwise a model that was trained on its style"
        )
