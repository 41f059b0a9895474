"""The `story` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from scenewright.cli.generate import DeviceOption, ModelOption


def story(
    file: Annotated[Path, Argument(metavar="STORY.yaml")],
    output: Annotated[Path, Option("-o", "--output", help="The PDF. An HTML page and the images go beside it.")],
    bleed: Annotated[
        bool, Option("--print", help="Write the PDF for a printer: 3 mm of bleed, and each spread as two pages.")
    ] = False,
    model: ModelOption = "storybook",
    device: DeviceOption = None,
) -> None:
    """Illustrate a story and typeset it as a picture book. Unchanged pages are not generated again."""
    from scenewright.models.model_directory import read_model_classes, resolve_model_directory
    from scenewright.story.schema import read_story
    from scenewright.story.validation import check_story

    # Report these errors before the slow torch import.
    check_story(read_story(file), file, read_model_classes(resolve_model_directory(model)))

    from scenewright.models.loading import load_scene_pipeline
    from scenewright.story.illustrate import illustrate

    print(*illustrate(file, output, load_scene_pipeline(model, device), bleed=bleed), sep="\n")
