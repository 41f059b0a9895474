import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from filelock import FileLock
from hypothesis import HealthCheck, settings
from PIL import Image, ImageDraw

import scenewright
from scenewright.cli import main
from scenewright.data.storybook.assets import FILES
from scenewright.data.storybook.world import Storybook
from scenewright.scene.classes import load_coco_classes

settings.register_profile(
    "quick", max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


@pytest.fixture(scope="session", autouse=True)
def isolate_cache_directory(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def coco():
    return load_coco_classes()


@pytest.fixture(scope="session")
def art(tmp_path_factory):
    """An asymmetric shape in place of each sprite, so that the tests download nothing."""
    directory = tmp_path_factory.mktemp("art")
    rng = np.random.default_rng(0)
    for file in FILES.values():
        image = Image.new("RGBA", (64, 64))
        color = (*rng.integers(256, size=3).tolist(), 255)
        ImageDraw.Draw(image).polygon([4, 10, 24, 10, 28, 34, 60, 34, 60, 60, 4, 60], color)
        image.save(directory / file, lossless=True)
    return directory


@pytest.fixture(scope="session")
def storybook_dataset(art):
    return Storybook(24, art=art)


@pytest.fixture(scope="session")
def run_cli_subprocess():
    """Runs the installed `scenewright` in a subprocess."""

    def run(*arguments, **options):
        program = Path(sys.executable).with_name("scenewright")
        return subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, check=False, **options)

    return run


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    """Runs the CLI in this process, in an empty directory. Returns the exit code and the lines of stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["scenewright", *map(str, arguments)])
        with warnings.catch_warnings(action="default"), pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *(stream.splitlines() for stream in capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def tiny_model_directory(run_cli_subprocess, art, tmp_path_factory):
    """The directory of a model that the installed command trained through every stage, beside its `data`.

    The workers of pytest-xdist share it, so tests must not change it.
    """
    base = tmp_path_factory.getbasetemp()
    root = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "tiny"
    with FileLock(root.with_suffix(".lock")):
        if not (root / "model/config.json").exists():
            rendered = run_cli_subprocess("data", "storybook", "-o", root / "data", "-n", 24, "--art", art)
            assert rendered.returncode == 0, rendered.stderr
            trained = run_cli_subprocess("train", root / "data", "-o", root / "model", "--preset", "tiny")
            assert trained.returncode == 0, trained.stderr
    return root / "model"


@pytest.fixture(scope="session")
def storybook():
    return scenewright.load(device="cpu")


@pytest.fixture(scope="session")
def shapes():
    return scenewright.load("shapes", "cpu")


@pytest.fixture(scope="session")
def render_shape():
    """Renders a shape independently of our renderer: with Pillow's primitives, and without antialiasing."""

    def render_image(name, size=(256, 256), centre=(100, 150), radius=70, turn=20, fill="gold", background="navy"):
        image = Image.new("RGB", size, background)
        canvas = ImageDraw.Draw(image)
        if name == "circle":
            canvas.circle(centre, radius, fill)
        elif name == "star":
            points = np.exp(1j * np.radians(turn + 36 * np.arange(10))) * np.tile([1, 0.4], 5) * radius
            canvas.polygon([(centre[0] + point.real, centre[1] + point.imag) for point in points], fill)
        else:
            polygons = ["triangle", "square", "pentagon", "hexagon", "heptagon", "octagon", "nonagon"]
            canvas.regular_polygon((*centre, radius), 3 + polygons.index(name), turn, fill)
        return image

    return render_image


@pytest.fixture
def load_yaml_scene(tmp_path):
    """Opens a scene from YAML text."""

    def load_scene(text):
        (tmp_path / "typed.yaml").write_text(text, encoding="utf-8")
        return scenewright.Scene.open(tmp_path / "typed.yaml")

    return load_scene
