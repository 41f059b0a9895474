"""Opens an uploaded file as a scene or as an image, with the model that can read it."""

from dataclasses import replace
from pathlib import Path

from PIL import Image

from scenewright.errors import ScenewrightError
from scenewright.io.file_io import InMemoryFile
from scenewright.io.image_io import flatten_alpha, read_image
from scenewright.models.domain import is_color_coded_sketch
from scenewright.models.output import Picture
from scenewright.scene.io import png_metadata
from scenewright.scene.scene import Scene
from scenewright.studio import schemas
from scenewright.studio.canvas import Canvas
from scenewright.studio.canvas_metadata import read_canvas
from scenewright.studio.generation import serialize_picture
from scenewright.studio.model_pool import ModelPool


def import_file(pool: ModelPool, request: schemas.OpenRequest) -> schemas.Answer:
    model, is_yaml = pool.get_model(request.model), Path(request.name).suffix.lower() in (".yaml", ".yml")
    image = None if is_yaml and request.kind != "picture" else read_image(InMemoryFile(request.content, request.name))
    if image and request.kind != "scene":
        names = [model.name] if request.kind else sorted(pool.names, key=lambda name: name != model.name)
        saved = png_metadata.deserialize_scene(image, request.name)
        if saved and (picture := Picture.from_metadata(image.copy(), request.name, saved[1])):
            model = pool.get_model(picture.model) if picture.model in names else model
            picture = replace(picture, scene=picture.scene.remap_classes(model.classes))
            return _build_image_response(model.name, picture, image)
        if request.kind or not (saved or is_color_coded_sketch(flatten_alpha(image), model.classes)):
            picture = model.extract(image) if request.kind else _extract_picture(pool, names, image, request.name)
            return _build_image_response(picture.model, picture, image)
    scene = Scene.open(InMemoryFile(request.content, request.name), model.classes)
    canvas = (image and read_canvas(image, scene)) or Canvas.from_scene(scene)
    return schemas.Answer(model=model.name, canvas=canvas)


def _extract_picture(pool: ModelPool, model_names: list[str], image: Image.Image, file_name: str) -> Picture:
    """Return the result of the first model that accepts `image`."""
    errors = []
    for name in model_names:
        try:
            return pool.get_model(name).extract(image)
        except ScenewrightError as error:
            errors.append(str(error).partition(";")[0])
    raise ScenewrightError(f"{file_name} is not a sketch in the palette's colours, and {', and '.join(errors)}")


def _build_image_response(model_name: str, picture: Picture, image: Image.Image) -> schemas.Answer:
    return schemas.Answer(model=model_name, pictures=[serialize_picture(picture, read_canvas(image, picture.scene))])
