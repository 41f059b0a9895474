"""`edit`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from scenewright.cli.generate import DeviceOption, ModelOption
from scenewright.errors import ScenewrightError, warn

Several = list[str] | None


def edit(
    picture: Path,
    output: Annotated[Path, Option("-o", "--output", help="The new picture. It is never the input.")],
    text: Annotated[str | None, Option(help="Redraw the same layout from a new text.")] = None,
    scene: Annotated[Path | None, Option(help="A changed scene. Only what differs is redrawn.")] = None,
    replace: Annotated[Several, Option(metavar="OLD=NEW", help="As in grass=sand or dog#2=cat.")] = None,
    remove: Annotated[Several, Option(metavar="CLASS", help="dog#2 is the second dog from the left.")] = None,
    add: Annotated[Several, Option(metavar="CLASS@X,Y,W,H", help="Left, top, width and height, from 0 to 1.")] = None,
    move: Annotated[Several, Option(metavar="CLASS@X,Y[,W,H]", help="Move it, and resize it if W,H are given.")] = None,
    look: Annotated[Several, Option(metavar="CLASS:TRAIT=VALUE", help="As in car:colour=blue.")] = None,
    mask: Annotated[Path | None, Option(help="Redraw what is white. Changes can name it, as in --remove mask.")] = None,
    model: ModelOption = "storybook",
    seed: Annotated[int | None, Option(help="Random by default; for new text, the picture's own.")] = None,
    guidance: Annotated[float | None, Option(help="By default the picture's own.")] = None,
    save_scene: Annotated[Path | None, Option(help="Also write the new picture's scene.")] = None,
    device: DeviceOption = None,
) -> None:
    """Change part of a picture and keep the rest. The options that change the scene can be repeated."""
    from scenewright.cli.outputs import OutputWriter
    from scenewright.io.image_io import read_image
    from scenewright.models.model_directory import (
        SceneUnsupportedError,
        has_scenes,
        read_model_classes,
        resolve_model_directory,
    )
    from scenewright.models.output import Picture
    from scenewright.models.validation import check_request
    from scenewright.scene.edit_commands import SceneEditCommands
    from scenewright.scene.scene import Scene

    if any(
        path and path.exists() and source and source.exists() and os.path.samefile(path, source)
        for path in (output, save_scene)
        for source in (picture, mask)
    ):
        raise ScenewrightError("an edit never changes its input; name another file to write")
    check_request(text or "", seed, 1, guidance)
    outputs, path = OutputWriter(text or "edit", output, save_scene, 1, source=scene), resolve_model_directory(model)
    classes = read_model_classes(path) if has_scenes(path) else None
    image, area = read_image(picture), read_image(mask) if mask else None
    changes = SceneEditCommands(replace or (), remove or (), move or (), add or (), look or (), area)
    if classes is None and (changes or scene or save_scene):
        raise SceneUnsupportedError(model)
    if text is None and not (changes or scene or mask):
        raise ScenewrightError(
            "say what to change, with --text, --scene, --replace, --remove, --add, --move, --look or --mask"
        )
    sketch, ours = scene and Scene.open(scene, classes), Picture.from_metadata(image, picture, classes)

    from scenewright.models.loading import load  # only now: a mistake above is reported without waiting for torch

    loaded = load(model, device)
    if ours and ours.model != loaded.name:
        warn(f"the picture was drawn by {ours.model}, but is edited by {loaded.name}; --model chooses")
    old = ours if ours and (ours.tokens or classes is None) else loaded.extract(image)
    changed = None if classes is None else changes.apply(sketch or old.scene)
    new = loaded.edit(old, text=text, scene=changed, mask=None if changes else area, seed=seed, guidance=guidance)
    print(*outputs.save(new), sep="\n")
