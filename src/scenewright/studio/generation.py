"""Generation and editing, from a request's canvas to the response's images."""

import base64
from dataclasses import replace

from scenewright.io.file_io import InMemoryFile
from scenewright.io.image_io import read_image
from scenewright.models.base import ScenePipeline
from scenewright.models.output import Picture
from scenewright.scene.classes import IGNORE_LABEL
from scenewright.studio import schemas
from scenewright.studio.canvas import Canvas
from scenewright.studio.canvas_metadata import embed_canvas
from scenewright.studio.model_info import list_known_classes


def generate_images(model: ScenePipeline, request: schemas.GenerateRequest) -> list[schemas.DrawnPicture]:
    scene = request.canvas.to_scene(model.classes, with_sampled=True) if request.canvas else None
    size: int | tuple[int, int] | None = request.size
    if scene and (scene.layers.labels == IGNORE_LABEL).all():  # an empty canvas sets only the aspect ratio
        scale = (request.size or max(scene.size)) / max(scene.size)
        size = max(1, round(scene.size[0] * scale)), max(1, round(scene.size[1] * scale))
        scene = None
    pictures = model.generate_many(
        request.text, request.count, scene=scene, seed=request.seed, size=size, guidance=request.guidance
    )
    return [_serialize_result(model, picture, request.canvas) for picture in pictures]


def edit_image(model: ScenePipeline, request: schemas.EditRequest) -> schemas.DrawnPicture:
    image, canvas = read_image(file := InMemoryFile(request.picture, "the picture")), request.canvas
    original = Picture.from_metadata(image, str(file), model.classes) or model.extract(image)
    scene = canvas.to_scene(model.classes, with_sampled=True) if canvas else None
    edited = model.edit(original, text=request.text, scene=scene, seed=request.seed, guidance=request.guidance)
    return _serialize_result(model, edited, canvas)


def serialize_picture(picture: Picture, canvas: Canvas | None, is_canvas_new: bool = True) -> schemas.DrawnPicture:
    """`canvas` corresponds to `picture.scene`, and is stored in the PNG. Without one, it is derived from the scene."""
    png = embed_canvas(picture.to_bytes(), canvas) if canvas else picture.to_bytes()
    canvas = canvas or Canvas.from_scene(picture.scene)
    scene, stamp_indices = picture.scene, canvas.match_instances(picture.scene)
    instances = [
        schemas.DrawnThing(
            label=instance.label,
            box=instance.get_box(scene.size),
            look=picture.looks.get(instance.instance_id, {}),
            stamp_index=stamp_indices.get(instance.instance_id),
        )
        for instance in scene.layers.list_instances()
    ]
    return schemas.DrawnPicture(
        png=base64.b64encode(png).decode(),
        width=picture.image.width,
        height=picture.image.height,
        text=picture.text,
        seed=str(picture.seed),
        guidance=picture.guidance,
        things=instances,
        canvas=canvas if is_canvas_new else None,
    )


def _serialize_result(model: ScenePipeline, picture: Picture, canvas: Canvas | None) -> schemas.DrawnPicture:
    if canvas is None:
        return serialize_picture(picture, None)
    scene = canvas.to_scene(model.classes)
    picture = replace(picture, scene=replace(picture.scene, looks=scene.looks))  # `sampled` attributes are not fixed
    if picture.scene == scene:
        return serialize_picture(picture, canvas, is_canvas_new=False)
    return serialize_picture(picture, canvas.merge_scene(picture.scene, list_known_classes(model)))
