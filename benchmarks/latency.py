"""Each feature on a small and a large input, through Python, the command line and the studio's API. Unix only."""

import base64
import io
import json
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir
from itertools import count
from pathlib import Path
from typing import NamedTuple
from urllib.request import Request, urlopen

from PIL import Image

import scenewright
from benchmarks.processes import EXECUTABLE, SCENE, measure_command, serve_studio
from scenewright import Picture, Scene

LARGE_SIZE = (4000, 3000)  # pixels, as from a phone or a scanner
PAGE_COUNTS = {"short": 2, "long": 50}
PROMPT = "a zebra and a tractor in the snow at dusk"


class Feature(NamedTuple):
    """`api` is a studio route, and a function that builds its request body."""

    command: str
    python: Callable[[], object]
    api: tuple[str, Callable[[], object]] | None = None


def _write_inputs() -> None:
    Scene.open(SCENE).image.resize(LARGE_SIZE, Image.Resampling.BILINEAR).save("sketch.jpg", quality=85)
    Path("scene.yaml").write_bytes(SCENE.read_bytes())
    Path("prompts.txt").write_text(PROMPT)
    for line in (
        "generate dog --scene scene.yaml --size 512 --seed 1 -o picture.png",
        "generate star --model shapes --seed 1 -o star.png",
        "data shapes -o set -n 250",
    ):
        subprocess.run([EXECUTABLE, *line.split()], check=True, capture_output=True)
    Image.open("picture.png").resize(LARGE_SIZE).save("photo.jpg", quality=90)
    Image.open("star.png").resize((2048, 2048)).save("star.jpg", quality=90)
    for name, length in PAGE_COUNTS.items():
        pages = [{"words": f"{PROMPT}. " * 4, "prompt": PROMPT, "seed": seed} for seed in range(length)]
        Path(f"{name}.yaml").write_text(json.dumps({"title": name, "pages": pages}))


def _read_base64(name: str) -> str:
    return base64.b64encode(Path(name).read_bytes()).decode()


def _build_features(models: dict) -> dict[str, Feature]:
    """`models` is filled only after the commands have run, because a child inherits its parent's peak RSS."""
    output_names = (f"out-{index}" for index in count())

    def build_canvas(scene: Scene) -> object:
        from scenewright.studio.canvas import Canvas

        return Canvas.from_scene(scene).model_dump()

    def edit_picture(old: Picture) -> None:
        models["storybook"].edit(old, scene=old.scene.replace("sand", "snow")).save("out.png")

    def extract_picture(name: str) -> Picture:
        return models["storybook"].extract(Image.open(name))

    def build_story_feature(name: str) -> Feature:
        def run() -> None:
            from scenewright.story.illustrate import illustrate

            illustrate(f"{name}.yaml", f"{next(output_names)}.pdf", models["storybook"])

        return Feature(f"story {name}.yaml -o {name}.pdf", run)

    def build_book_feature(length: int) -> Feature:
        def build_pages() -> list[tuple[Image.Image, str]]:
            return [(Image.open("picture.png").rotate(index / 10), PROMPT) for index in range(length)]

        def render_pdf() -> None:
            from scenewright.story.book import Book, BookPage
            from scenewright.story.pdf import PdfRenderer

            PdfRenderer().render_pdf(Book("A book", "", "square", [BookPage(*page) for page in build_pages()]))

        def build_request() -> object:
            files = [(image.save(file := io.BytesIO(), "PNG"), file)[1] for image, _ in build_pages()]
            encoded_pages = [{"picture": base64.b64encode(file.getvalue()).decode(), "words": PROMPT} for file in files]
            return {"title": "A book", "pages": encoded_pages}

        return Feature("", render_pdf, ("book", build_request))

    def inspect_directory() -> None:
        from scenewright.data.folder import Folder
        from scenewright.data.inspection import inspect_dataset

        inspect_dataset(Folder("set"))

    def generate_dataset() -> None:
        from scenewright.models.synthetic import generate_set

        generate_set(models["storybook"], [PROMPT], next(output_names), count=20)

    def build_shape_feature(name: str) -> Feature:
        return Feature(
            f"edit {name} --model shapes --text hexagon -o out.png",
            lambda: models["shapes"].edit(models["shapes"].extract(Image.open(name)), text="hexagon").save("out.png"),
        )

    def build_open_request(kind: str, name: str) -> tuple[str, Callable[[], object]]:
        return "open", lambda: {"kind": kind, "name": name, "content": _read_base64(name)}

    def build_edited_canvas() -> object:
        return build_canvas(Picture.open("picture.png").scene.replace("sand", "snow"))

    return {
        "Generate from a prompt": Feature(
            "generate zebra -o out.png",
            lambda: models["storybook"].generate("zebra").save("out.png"),
            ("generate", lambda: {"text": "zebra"}),
        ),
        "Generate 2,048 px from a 12 MP sketch": Feature(
            "generate dog --scene sketch.jpg --size 2048 -o out.png",
            lambda: models["storybook"].generate("dog", scene=Scene.open("sketch.jpg"), size=2048).save("out.png"),
            ("generate", lambda: {"text": "dog", "size": 2048, "canvas": build_canvas(Scene.open("sketch.jpg"))}),
        ),
        "Edit 512 px": Feature(
            "edit picture.png --replace sand=snow -o out.png",
            lambda: edit_picture(Picture.open("picture.png")),
            ("edit", lambda: {"picture": _read_base64("picture.png"), "canvas": build_edited_canvas()}),
        ),
        "Edit a 12 MP JPEG": Feature(
            "edit photo.jpg --replace sand=snow -o out.png", lambda: edit_picture(extract_picture("photo.jpg"))
        ),
        "Read a YAML scene": Feature(
            "scene show scene.yaml",
            lambda: Scene.open("scene.yaml").shares(),
            build_open_request("scene", "scene.yaml"),
        ),
        "Read a 12 MP sketch": Feature(
            "scene show sketch.jpg",
            lambda: Scene.open("sketch.jpg").shares(),
            build_open_request("scene", "sketch.jpg"),
        ),
        "Extract the scene of a 12 MP JPEG": Feature(
            "scene extract photo.jpg -o extracted.png",
            lambda: extract_picture("photo.jpg").scene.save("extracted.png"),
            build_open_request("picture", "photo.jpg"),
        ),
        **{f"Illustrate {length} pages": build_story_feature(name) for name, length in PAGE_COUNTS.items()},
        **{f"Typeset {length} pages": build_book_feature(length) for length in PAGE_COUNTS.values()},
        "Generate a labelled set of 20": Feature("data generate prompts.txt -n 20 -o generated", generate_dataset),
        "Inspect a set of 500": Feature("data inspect set", inspect_directory),
        "Generate a shape": Feature(
            "generate star --model shapes -o out.png", lambda: models["shapes"].generate("star").save("out.png")
        ),
        "Edit a shape, 128 px": build_shape_feature("star.png"),
        "Edit a shape, 2,048 px": build_shape_feature("star.jpg"),
        "Blend 7 shapes": Feature(
            "blend star square -o out.png",
            lambda: list(models["shapes"].blend(("star", "square"), (models["shapes"].latent(0),) * 2)),
        ),
    }


def _time_call(function: Callable[[], object]) -> str:
    """A call under 3 s is timed again, because the first call includes imports and warm-up."""
    start_time = time.perf_counter()
    function()
    if time.perf_counter() - start_time < 3:
        start_time = time.perf_counter()
        function()
    return f"{time.perf_counter() - start_time:.2f} s"


def _time_request(url: str, route: str, request: Callable[[], object]) -> str:
    post = Request(f"{url}api/{route}", json.dumps(request()).encode(), {"content-type": "application/json"})
    return _time_call(lambda: urlopen(post).read())


def benchmark_features() -> Iterator[tuple[str, str]]:
    """Python; the command, with its peak memory; the studio's API"""
    warnings.simplefilter("ignore", scenewright.ScenewrightWarning)
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        _write_inputs()
        features = _build_features(models := {})
        commands = {
            label: x.command and measure_command([EXECUTABLE, *x.command.split()]) for label, x in features.items()
        }
        models |= {name: scenewright.load(name) for name in ("storybook", "shapes")}
        with serve_studio() as url:
            for label, feature in features.items():
                command = "{:.1f} s, {:.0f} MB".format(*commands[label]) if feature.command else "-"
                api = _time_request(url, *feature.api) if feature.api else "-"
                yield label, f"{_time_call(feature.python)}; {command}; {api}"
