"""The `data` commands, and the dataset options that other commands share."""

import json
import warnings
from dataclasses import asdict
from functools import partial
from itertools import count
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from scenewright.data.pseudo_labeling_config import PseudoLabelerConfig
from scenewright.errors import ScenewrightError, make_printable

app = typer.Typer(help="Inspect and generate data sets.", no_args_is_help=True)

ArtOption = Annotated[Path | None, Option(help="A directory with the storybook drawings. By default npm fetches them.")]
OutputDirectoryOption = Annotated[Path, Option("-o", "--output", help="A new or empty directory.")]
SeedOption = Annotated[int, Option(min=0)]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]
ClassesOption = Annotated[
    Path | None, Option(help="The data's class list: a file, or ade20k, camvid, cityscapes, coco-stuff or voc.")
]
MasksOption = Annotated[Path | None, Option(help="The directory of the class masks, which have their images' names.")]
MaskSideOption = Annotated[
    str | None, Option(metavar="left|right", help="Each file is a pair, as in pix2pix, and this half is the mask.")
]
IndexedShardsOption = Annotated[
    int | None, Option(metavar="N", min=1, help="Index only N of the .tar shards. `train` streams the others.")
]
CaptionsOption = Annotated[Path | None, Option(help="Captions, as a table, JSON Lines or COCO's JSON.")]
PanopticModelOption = Annotated[str, Option(help="Labels photos that have no labels.")]
PartsModelOption = Annotated[str, Option(help="Finds human parts in such photos; or none.")]
FacesOption = Annotated[bool, Option(help="Find face landmarks in such photos.")]


def build_labeler_config(panoptic: str, parts: str, faces: bool) -> PseudoLabelerConfig:
    return PseudoLabelerConfig(panoptic, None if parts.lower() == "none" else parts, faces)


def get_synthetic_dataset_name(source: str) -> str | None:
    """Return `source` if it names a synthetic dataset and no directory has that name."""
    return source if source in ("storybook", "shapes", "swaps") and not Path(source).is_dir() else None


@app.command()
def inspect(
    source: Annotated[str, Argument(metavar="DATA", help="A directory, or a pattern of .tar or .parquet shards.")],
    output: Annotated[Path | None, Option("-o", "--output", help="The contact sheet. Default: a new PNG.")] = None,
    classes: ClassesOption = None,
    captions: CaptionsOption = None,
    masks: MasksOption = None,
    mask_side: MaskSideOption = None,
    indexed_shards: IndexedShardsOption = None,
    as_json: JsonOption = False,
    label: Annotated[bool, Option("--label", help="Label photos that have no labels, as `train` would.")] = False,
    panoptic_model: PanopticModelOption = PseudoLabelerConfig.panoptic,
    parts_model: PartsModelOption = str(PseudoLabelerConfig.parts),
    faces: FacesOption = True,
) -> None:
    """Show a data set's formats, classes, captions, label files and problems, and write a sheet of overlays."""
    from scenewright.data import inspection
    from scenewright.data.folder import Folder, MissingLabelsError
    from scenewright.data.loading import load_labeled_dataset
    from scenewright.io.file_io import check_writable, write_atomically
    from scenewright.models.output import get_image_format

    paths = (Path(f"overlays{f'-{n}' * (n > 1)}.png") for n in count(1))
    sheet = output or next(path for path in paths if not path.exists())
    image_format = get_image_format(sheet)
    check_writable(sheet)
    warnings.filterwarnings("ignore", "skipped ")  # the report lists them
    try:
        config = build_labeler_config(panoptic_model, parts_model, faces)
        load = partial(load_labeled_dataset, config=config) if label else Folder
        data = load(source, classes, captions, masks=masks, mask_side=mask_side, indexed_shards=indexed_shards)
    except MissingLabelsError as error:
        raise ScenewrightError(f"{error}; `train` would label them, and --label shows how") from error
    report = inspection.inspect_dataset(data)
    with write_atomically(sheet) as temporary_path:
        inspection.render_overlay_grid(data).save(temporary_path, image_format)
    if as_json:
        print(json.dumps(asdict(report) | {"sheet": str(sheet)}))
    else:
        print(*map(make_printable, report.format_lines()), "", f"Overlays: {sheet}", sep="\n")


@app.command()
def storybook(
    output: OutputDirectoryOption,
    count: Annotated[int, Option("-n", "--count", min=1, help="How many images to render.")] = 2000,
    seed: SeedOption = 0,
    art: ArtOption = None,
) -> None:
    """Render the default model's data set: images, exact scenes, rough sketches and captions."""
    from scenewright.data.export import export_dataset
    from scenewright.data.storybook.world import Storybook

    export_dataset(Storybook(count, seed, art), output, seed)
    print(output)


@app.command()
def shapes(
    output: OutputDirectoryOption,
    count: Annotated[int, Option("-n", "--count", min=1, help="How many pairs, or single images, to render.")] = 2500,
    pairs: Annotated[bool, Option("--pairs/--single", help="Give each a partner that differs only in shape.")] = True,
    size: Annotated[int, Option(metavar="PX", min=32, max=1024)] = 128,
    seed: SeedOption = 0,
) -> None:
    """Render the nine shapes in random colours, sizes, positions and rotations, with their captions and scenes."""
    from scenewright.autoencoder.shapes_dataset import ShapesDataset, shape_pairs
    from scenewright.data.export import export_dataset

    export_dataset((shape_pairs if pairs else ShapesDataset)(count, seed, size), output, sketches=False)
    print(output)
