"""`blend`."""

from pathlib import Path
from typing import Annotated, cast

from typer import Option

from scenewright.cli.generate import DeviceOption, ModelOption
from scenewright.errors import ScenewrightError

MAX_STEPS = 64


def blend(
    first: str,
    last: str,
    output: Annotated[Path, Option("-o", "--output", help="One image, with the steps side by side.")],
    model: ModelOption = "shapes",
    seed: Annotated[int | None, Option(help="Chooses the first latent. Random by default.")] = None,
    to_seed: Annotated[int | None, Option(help="Chooses the last latent. By default it is the first.")] = None,
    count: Annotated[int, Option("-n", "--count", min=2, max=MAX_STEPS, help="The number of steps.")] = 7,
    size: Annotated[int | None, Option(metavar="PX", help="The side of each step.")] = None,
    device: DeviceOption = None,
) -> None:
    """Interpolate between two prompts, and between two latents, with an autoencoder."""
    from PIL import Image

    from scenewright.autoencoder.pipeline import AutoencoderPipeline
    from scenewright.io.file_io import check_writable, write_atomically
    from scenewright.io.image_io import MAX_PIXELS
    from scenewright.models.loading import load
    from scenewright.models.output import get_image_format
    from scenewright.models.registry import get_model_kind

    image_format = get_image_format(output)
    check_writable(output)
    pipeline = cast(AutoencoderPipeline, load(model, device))
    if get_model_kind(pipeline.config).has_scenes:
        raise ScenewrightError(f"{pipeline.name} has no latent to blend; this needs an autoencoder, such as shapes")
    start = pipeline.latent(seed)
    end = start if to_seed is None else pipeline.latent(to_seed)
    steps = pipeline.blend((first, last), (start, end), count, size)
    side = size or pipeline.components.config.architecture.size
    if count * side**2 > MAX_PIXELS or count * side > 16_000:  # WebP's limit
        raise ScenewrightError(f"{count} steps of {side} pixels do not fit side by side; reduce --count or --size")
    strip = Image.new("RGB", (count * side, side))
    for index, image in enumerate(steps):
        strip.paste(image, (index * side, 0))
    with write_atomically(output) as temporary_path:
        strip.save(temporary_path, image_format)
    print(output)
