"""`train` and `upload`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from scenewright.cli.data import (
    ArtOption,
    CaptionsOption,
    ClassesOption,
    FacesOption,
    IndexedShardsOption,
    MaskSideOption,
    MasksOption,
    PanopticModelOption,
    PartsModelOption,
    SeedOption,
    build_labeler_config,
    get_synthetic_dataset_name,
)
from scenewright.data.pseudo_labeling_config import PseudoLabelerConfig
from scenewright.data.storybook.catalog import CUSTOM_CHARACTER_SAMPLE_COUNT, DEFAULT_COUNT
from scenewright.errors import ScenewrightError

if TYPE_CHECKING:
    from scenewright.data.dataset import Dataset

MinutesOption = Annotated[float | None, Option(help="A time budget, divided among the stages.")]
StepsOption = Annotated[int | None, Option(help="Steps for each stage.")]
DATA_HELP = "A directory, a shard pattern, or a synthetic dataset: storybook, shapes or swaps."


def train(
    source: Annotated[str, Argument(metavar="DATA", help=DATA_HELP)],
    output: Annotated[Path, Option("-o", "--output", help="The model's directory.")],
    preset: Annotated[
        str | None, Option(help="Such as tiny, small, base, shapes or captions; or a .json file.")
    ] = None,
    minutes: MinutesOption = None,
    steps: StepsOption = None,
    start_from: Annotated[str | None, Option("--from", help="A model to fine-tune.")] = None,
    stages: Annotated[str | None, Option(metavar="A,B", help="Run only these stages.")] = None,
    seed: SeedOption = 0,
    classes: ClassesOption = None,
    captions: CaptionsOption = None,
    masks: MasksOption = None,
    mask_side: MaskSideOption = None,
    mirror: Annotated[bool, Option(help="Mirror images at random, unless a class or caption names a side.")] = True,
    validation: Annotated[str | None, Option(metavar="DATA", help="Validate on this dataset.")] = None,
    validation_masks: Annotated[Path | None, Option(help="As --masks, for --validation.")] = None,
    indexed_shards: IndexedShardsOption = None,
    held_out: Annotated[int | None, Option(help="The number of validation images, which are not trained on.")] = None,
    accumulate: Annotated[int | None, Option(help="Micro-batches per step, over all processes.")] = None,
    panoptic_model: PanopticModelOption = PseudoLabelerConfig.panoptic,
    parts_model: PartsModelOption = str(PseudoLabelerConfig.parts),
    faces: FacesOption = True,
    count: Annotated[int | None, Option("-n", "--count", min=1, help="The size of a synthetic dataset.")] = None,
    avoid: Annotated[Path | None, Option(help="A text file of prompts to exclude from the storybook captions.")] = None,
    art: ArtOption = None,
) -> None:
    """Train a model through all its stages. Run the same command again to resume."""
    from scenewright.autoencoder import shapes_dataset
    from scenewright.data.dataset import PAIRS_FILE
    from scenewright.data.folder import Folder
    from scenewright.data.loading import (
        FolderOptions,
        load_annotated_dataset,
        load_captioned_dataset,
        load_labeled_dataset,
        load_pseudo_labeled_dataset,
    )
    from scenewright.data.storybook.custom_characters import read_custom_characters
    from scenewright.data.storybook.swap_pairs import build_swap_pairs
    from scenewright.data.storybook.world import Storybook
    from scenewright.io.file_io import read_text
    from scenewright.models.model_directory import resolve_model_directory
    from scenewright.training import pipeline
    from scenewright.training.distributed import DistributedContext
    from scenewright.training.presets import find_recipe
    from scenewright.training.run import check_output_directory

    synthetic, distributed = get_synthetic_dataset_name(source), DistributedContext()
    preset = preset or (synthetic if synthetic in ("shapes", "swaps") and not start_from else None)
    recipe = find_recipe(preset) if preset else None
    check_output_directory(output)
    base_directory = resolve_model_directory(start_from) if start_from else None
    has_scenes = pipeline.select_model_kind(recipe, base_directory, (Path(source) / PAIRS_FILE).is_file()).has_scenes
    load_dataset = load_annotated_dataset if has_scenes else load_captioned_dataset
    options = FolderOptions(masks=masks, mask_side=mask_side, mirror=mirror, indexed_shards=indexed_shards)
    annotated = None if synthetic else load_dataset(source, classes, captions, **options)
    characters = None if annotated or synthetic else read_custom_characters(source)
    if (synthetic or characters) and (masks or mask_side or validation or indexed_shards or not mirror):
        names = "--masks, --mask-side, --validation, --indexed-shards and --no-mirror"
        raise ScenewrightError(f"{names} do not apply to {source}")
    if validation_masks and not validation:
        raise ScenewrightError("--validation-masks needs --validation")
    labeler_config = build_labeler_config(panoptic_model, parts_model, faces)
    data: Dataset
    if characters and not start_from:
        raise ScenewrightError(f"{source} holds custom characters, which extend storybook: add --from storybook")
    if characters or synthetic == "storybook":
        reserved = read_text(avoid).splitlines() if avoid else []
        count = count or (CUSTOM_CHARACTER_SAMPLE_COUNT if characters else DEFAULT_COUNT)
        data = Storybook(count, seed, art, reserved, custom_characters=characters)
    elif avoid or (art and synthetic != "swaps") or (count and not synthetic):
        raise ScenewrightError("-n applies only to a synthetic dataset, and --avoid and --art only to storybook")
    elif synthetic == "shapes":
        data = shapes_dataset.shape_pairs(count or shapes_dataset.DEFAULT_COUNT, seed)
    elif synthetic == "swaps":
        data = build_swap_pairs(count or DEFAULT_COUNT, seed, art)
    else:
        data = annotated or load_pseudo_labeled_dataset(source, captions, labeler_config, **options)
    validation_data: Dataset | None = None
    if validation:
        options = FolderOptions(masks=validation_masks, mask_side=mask_side, mirror=mirror)
        if annotated:
            validation_data = Folder(validation, classes, allow_captions_only=not has_scenes, **options)
        else:
            validation_data = load_labeled_dataset(validation, None, None, labeler_config, **options)
    pipeline.train(
        data,
        output,
        preset=preset or ("character" if characters else None),
        minutes=minutes,
        steps=steps,
        start_from=start_from,
        stages=None if stages is None else stages.replace(",", " ").split(),
        validation=validation_data,
        held_out=held_out,
        accumulate=accumulate,
        seed=seed,
    )
    if distributed.is_main_process:
        print(output)


def upload(
    model: Annotated[str, Argument(help="The model's directory.")],
    repository: Annotated[str, Argument(metavar="HUB_ID", help="As in your-name/my-model.")],
    public: Annotated[bool, Option("--public", help="Make the repository public. By default it is private.")] = False,
    replace: Annotated[bool, Option("--replace", help="Commit to an existing repository.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="List what would be published, and send nothing.")] = False,
) -> None:
    """Upload a trained model to the Hugging Face hub, and print its ID for --model."""
    from scenewright.models import hub

    print(hub.upload(model, repository, public=public, replace=replace, dry_run=dry_run))
