"""The `data generate` command."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from scenewright.cli.data import CaptionsOption, ClassesOption, OutputDirectoryOption, SeedOption
from scenewright.cli.generate import DeviceOption, ModelOption
from scenewright.errors import ScenewrightError

COUNT_HELP = "The number of images; by default one per prompt. With --masks, the number for each mask."


def generate(
    output: OutputDirectoryOption,
    prompts: Annotated[Path | None, Argument(help="A text file with a prompt on each line.")] = None,
    masks: Annotated[Path | None, Option(help="A directory of class masks, to generate images for.")] = None,
    classes: ClassesOption = None,
    captions: CaptionsOption = None,
    count: Annotated[int | None, Option("-n", "--count", min=1, max=10**7, help=COUNT_HELP)] = None,
    model: ModelOption = "storybook",
    seed: SeedOption = 0,
    size: Annotated[str | None, Option(metavar="PX|WxH")] = None,
    guidance: float | None = None,
    device: DeviceOption = None,
    rank: Annotated[int, Option(envvar="RANK", min=0, help="With --masks: the index of this process.")] = 0,
    world_size: Annotated[int, Option(envvar="WORLD_SIZE", min=1, help="With --masks: the process count.")] = 1,
) -> None:
    """Generate images for your masks, or from prompts as a COCO panoptic set. Run the same command again to resume."""
    if prompts and prompts.is_dir():
        raise ScenewrightError(f"{prompts} is a directory, not a file of prompts; for masks, use --masks {prompts}")
    if not (prompts or masks):
        raise ScenewrightError("give a file of prompts, or a directory of masks with --masks")
    if masks and size:
        raise ScenewrightError("--size does not apply with --masks: each image has the size of its mask")
    if not masks and (classes or captions):
        raise ScenewrightError("--classes and --captions apply only with --masks")

    import torch

    from scenewright.io.file_io import read_text
    from scenewright.models.loading import load_scene_pipeline
    from scenewright.models.mask_synthesis import generate_from_masks
    from scenewright.models.synthetic import generate_set
    from scenewright.scene.io.yaml_scene import parse_size

    texts = [line.strip() for line in read_text(prompts).splitlines() if line.strip()] if prompts else None
    image_size = None if size is None else parse_size(size)
    if device is None and "LOCAL_RANK" in os.environ and torch.cuda.is_available():  # set by torchrun
        device = f"cuda:{os.environ['LOCAL_RANK']}"
    pipeline = load_scene_pipeline(model, device)
    if masks:
        generate_from_masks(
            pipeline,
            masks,
            output,
            classes=classes,
            captions=captions,
            prompts=texts,
            count=count or 1,
            seed=seed,
            guidance=guidance,
            rank=rank,
            world_size=world_size,
        )
    else:
        generate_set(pipeline, texts or [], output, count=count, seed=seed, size=image_size, guidance=guidance)
    if not (masks and rank):
        print(output)
