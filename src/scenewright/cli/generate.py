"""`generate` and `info`."""

import json
import textwrap
from pathlib import Path
from typing import Annotated, Any

from typer import Option

MAX_COUNT = 10_000

ModelOption = Annotated[str, Option(help="A bundled model's name, a directory, or a hub ID.")]
DeviceOption = Annotated[str | None, Option(help="cpu, cuda or mps. By default a GPU, if there is one.")]


def generate(
    text: str,
    output: Annotated[Path | None, Option("-o", "--output", help="By default a new file named after the text.")] = None,
    scene: Annotated[Path | None, Option(help="A painted sketch or a YAML scene.")] = None,
    model: ModelOption = "storybook",
    seed: Annotated[int | None, Option(help="Random by default. Further images count up from it.")] = None,
    count: Annotated[int, Option("-n", "--count", min=1, max=MAX_COUNT, help="The number of images.")] = 1,
    size: Annotated[str | None, Option(metavar="PX|WxH", help="The longer side, or width and height.")] = None,
    guidance: Annotated[float | None, Option(help="How closely to follow the text; 1 is no guidance.")] = None,
    save_scene: Annotated[Path | None, Option(help="Also write the image's scene, as an editable PNG.")] = None,
    device: DeviceOption = None,
    engine: Annotated[str | None, Option(help="onnx or torch. By default the faster one for the device.")] = None,
) -> None:
    """Generate an image from a prompt and an optional scene. Prints the path of each file it writes.

    Repeat an interrupted command with -n to resume it.
    """
    from scenewright.cli.outputs import OutputWriter
    from scenewright.cli.resume_log import format_history_key
    from scenewright.models import model_directory
    from scenewright.models.validation import check_request, check_size
    from scenewright.scene.io.yaml_scene import parse_size
    from scenewright.scene.scene import Scene

    writer = OutputWriter(text, output, save_scene, count, source=scene)
    if save_scene and not model_directory.has_scenes(model_directory.resolve_model_directory(model)):
        raise model_directory.SceneUnsupportedError(model)
    check_request(text, seed, count, guidance)
    if (parsed_size := None if size is None else parse_size(size)) is not None:
        check_size(parsed_size)
    sketch = None
    if scene:
        sketch = Scene.open(scene, model_directory.read_model_classes(model_directory.resolve_model_directory(model)))

    from scenewright.models.loading import load  # last, so that invalid input is reported before torch is imported

    pipeline = load(model, device, engine)
    request = [model, format_history_key(pipeline.history), text, sketch and sketch.digest, parsed_size, guidance]
    with writer.resume_seeds(request, seed) as seeds:
        options: dict[str, Any] = {"scene": sketch, "seed": seeds.start, "size": parsed_size, "guidance": guidance}
        for picture in pipeline.generate_many(text, len(seeds), **options) if seeds else ():
            print(*writer.save(picture), sep="\n", flush=True)


def info(
    model: ModelOption = "storybook", as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False
) -> None:
    """Show a model's size, and the classes and words that it knows."""
    from scenewright.models.loading import load

    fields = load(model, "cpu").get_info()
    if as_json:
        print(json.dumps(fields))
        return
    fields["sizes"] = [f"{width}x{height}" for width, height in fields["sizes"]]
    if "transformer" in fields:
        fields["transformer"] = [f"{key.replace('_', ' ')} {value:,}" for key, value in fields["transformer"].items()]
        attributes = [f"{name}: {', '.join(values)}" for name, values in fields["traits"].items()]
        fields["traits"] = "; ".join(attributes) or "none"
    for key, value in fields.items():
        text = ", ".join(value) if isinstance(value, list) else str(value)
        print(textwrap.fill(text, 100, initial_indent=f"{key:13}", subsequent_indent=" " * 13))
