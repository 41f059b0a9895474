"""`scene`. Only `extract` imports torch."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from scenewright.cli.data import FacesOption, PanopticModelOption, PartsModelOption, build_labeler_config
from scenewright.data.pseudo_labeling_config import PseudoLabelerConfig

if TYPE_CHECKING:
    from scenewright.scene.classes import ClassList

app = typer.Typer(help="Inspect and convert scenes, and export their color palette.", no_args_is_help=True)

ClassesOption = Annotated[str | None, Option(help="Use this model's classes, and not COCO's 133.")]


def _read_classes(model: str | None) -> ClassList:
    from scenewright.models.model_directory import read_model_classes, resolve_model_directory
    from scenewright.scene.classes import load_coco_classes

    return load_coco_classes() if model is None else read_model_classes(resolve_model_directory(model))


@app.command()
def show(
    file: Path, as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False, model: ClassesOption = None
) -> None:
    """List a scene's classes, with the fraction of the area that each covers."""
    from scenewright.scene.scene import Scene

    scene = Scene.open(file, _read_classes(model))
    (width, height), fractions = scene.size, scene.shares()
    if as_json:
        print(json.dumps({"width": width, "height": height, "classes": fractions}))
        return
    print(f"{width}x{height}")
    for name, fraction in fractions.items():
        print(f"{fraction:7.1%}  {name}")
    if (unlabeled := 1 - sum(fractions.values())) > 1e-9:
        print(f"{unlabeled:7.1%}  (unpainted)")


@app.command("import")
def import_(
    file: Path,
    labels: Annotated[Path, Option(help="A class list's file or built-in name, or COCO's panoptic .json.")],
    output: Annotated[Path, Option("-o", "--output", help="The scene to write, as .png.")],
    model: ClassesOption = None,
) -> None:
    """Turn a data set's label map into a scene."""
    from scenewright.cli.outputs import check_scene_output
    from scenewright.scene.scene import Scene

    check_scene_output(output)
    Scene.from_label_map(file, labels, _read_classes(model)).save(output)
    print(output)


@app.command()
def extract(
    picture: Path,
    output: Annotated[Path, Option("-o", "--output", help="The scene to write, as .png.")],
    model: Annotated[str, Option(help="The model whose segmenter is used.")] = "storybook",
    photo: Annotated[bool, Option("--photo", help="Use pretrained networks for photos, as the paper does.")] = False,
    panoptic_model: PanopticModelOption = PseudoLabelerConfig.panoptic,
    parts_model: PartsModelOption = str(PseudoLabelerConfig.parts),
    faces: FacesOption = True,
) -> None:
    """Write an image's scene: the one in its metadata, or else the one that the model's segmenter predicts."""
    from scenewright.cli.outputs import check_scene_output
    from scenewright.io.image_io import flatten_alpha, read_image
    from scenewright.models.output import Picture

    check_scene_output(output)
    image = read_image(picture)
    if photo:
        from scenewright.data.pseudo_labeling import PseudoLabeler

        labeler = PseudoLabeler(build_labeler_config(panoptic_model, parts_model, faces))
        scene = labeler.predict_scene(flatten_alpha(image))
    elif stored := Picture.from_metadata(image, picture, _read_classes(model)):
        scene = stored.scene
    else:
        from scenewright.models.loading import load_scene_pipeline

        scene = load_scene_pipeline(model).extract(image).scene
    scene.save(output)
    print(output)


@app.command()
def palette(
    output: Annotated[Path, Option("-o", "--output", help="A legend (.png), or swatches (.gpl, .ase).")],
    model: Annotated[str | None, Option(help="List only the classes that this model has learned.")] = None,
) -> None:
    """Write the class colors as a legend image, or as swatches for a paint program."""
    from scenewright.models.model_directory import read_known_labels, resolve_model_directory
    from scenewright.scene.io.palette import save_palette

    classes = _read_classes(model)
    labels = range(len(classes)) if model is None else read_known_labels(resolve_model_directory(model))
    save_palette([classes[label] for label in labels], output)
    print(output)
