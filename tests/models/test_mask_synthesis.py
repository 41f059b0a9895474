"""`data generate --masks`."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import scenewright
from scenewright import Picture, ScenewrightError, ScenewrightWarning
from scenewright.data.folder import Folder
from scenewright.models.mask_synthesis import generate_from_masks

pytestmark = pytest.mark.filterwarnings("ignore::scenewright.ScenewrightWarning")

SIZES = {"a.png": (48, 32), "city/b_mask.png": (33, 70), "c.tif": (40, 40)}


@pytest.fixture(scope="module")
def model(tiny_model_directory):
    return scenewright.load(tiny_model_directory)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Masks of sky (7) above grass (3), with a void (255) corner."""
    root = tmp_path_factory.mktemp("source")
    (root / "classes.txt").write_text("3 grass\n7 sky\n9 submarine\n")
    for name, (width, height) in SIZES.items():
        values = np.full((height, width), 3, np.uint8)
        values[: height // 3], values[-8:, -8:] = 7, 255
        (root / "masks" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(values).save(root / "masks" / name)
    return root


@pytest.fixture(scope="module")
def output(model, source, tmp_path_factory):
    return generate_from_masks(model, source / "masks", tmp_path_factory.mktemp("output"), count=2)


@pytest.fixture
def masks(source, tmp_path):
    return shutil.copytree(source, tmp_path / "source") / "masks"


def read_files(directory):
    return {file.relative_to(directory): file.read_bytes() for file in directory.rglob("*.*") if file.is_file()}


def test_each_mask_gets_images_of_its_name_and_size_and_is_copied_unchanged(source, output):
    images = set()
    for name, size in SIZES.items():
        for suffix in ("", "-2"):
            path = Path(name).with_stem(Path(name).stem + suffix)
            assert (output / "masks" / path).read_bytes() == (source / "masks" / name).read_bytes()
            picture = Picture.open(output / "images" / path.with_suffix(".png"))
            assert (picture.image.size, picture.text) == (size, "grass and sky")
            assert [picture.scene.classes[picture.scene.layers.labels[row, 0]].name for row in (0, -1)] == [
                "sky",
                "grass",
            ]
            images.add(picture.image.tobytes())
    assert len(images) == len([*output.glob("images/**/*.png")]) == 6


def test_output_is_a_dataset(output):
    data = Folder(output)
    assert (len(data), data.problems, data.annotation_counts["captions"]) == (6, [], 6)
    assert all((data[index].layers.labels < 0).sum() == 64 for index in range(6))


def test_ranks_and_an_interrupted_and_extended_run_give_the_same_files(model, masks, output, tmp_path, monkeypatch):
    save, names, directory = Picture.save, [], tmp_path / "output"

    def interrupt_once(picture, path):
        names.append(path.stem)
        if len(names) == 2:
            path.with_name(".0123.partial").touch()
            raise KeyboardInterrupt
        save(picture, path)

    monkeypatch.setattr(Picture, "save", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        generate_from_masks(model, masks, directory)
    generate_from_masks(model, masks, directory, count=2, rank=1, world_size=2)
    generate_from_masks(model, masks, directory, count=2, rank=0, world_size=2)
    assert names == ["a", "c", "a-2", "c-2", "b_mask-2", "c", "b_mask"]
    assert read_files(directory) == read_files(output)


def test_other_settings_and_a_changed_mask_are_refused(model, masks, output):
    with pytest.raises(ScenewrightError, match="other seed"):
        generate_from_masks(model, masks, output, seed=1)
    Image.new("L", (48, 32), 7).save(masks / "a.png")
    with pytest.raises(ScenewrightError, match=r"a\.png differs from"):
        generate_from_masks(model, masks, output)


@pytest.mark.parametrize(
    ("name", "size", "value", "message"),
    [
        ("z.png", (8, 8), 9, r"does not know the classes submarine, as in .*z\.png"),
        ("z.png", (8, 8), 50, r"z\.png holds the value 50"),
        ("z.png", (5000, 8), 3, "the limit is 4096"),
        ("A.bmp", (8, 8), 3, "would both give"),
    ],
)
def test_an_unusable_mask_is_refused_before_anything_is_written(model, masks, tmp_path, name, size, value, message):
    Image.new("L", size, value).save(masks / name)
    with pytest.raises(ScenewrightError, match=message):
        generate_from_masks(model, masks, tmp_path / "output")
    assert not (tmp_path / "output").exists()


def test_the_warnings_of_many_images_become_one(model, masks, tmp_path):
    with pytest.warns(ScenewrightWarning) as caught:
        generate_from_masks(model, masks, tmp_path / "output", prompts=["axolotl", "quokka"], count=2)
    [message] = [str(warning.message) for warning in caught]
    assert "axolotl" in message and "quokka" in message


def test_existing_files_are_not_overwritten(model, masks):
    for directory, message in ((masks.parent, "holds other files"), (masks / "output", "is inside")):
        with pytest.raises(ScenewrightError, match=message):
            generate_from_masks(model, masks, directory)


def test_the_command_takes_captions_and_prompts(run_cli, tiny_model_directory, masks):
    Path("captions.csv").write_text("file_name,caption\nb.jpg,a meadow at night\n")
    Path("prompts.txt").write_text("a meadow by day\n")
    options = ["--masks", masks, "--captions", "captions.csv", "--model", tiny_model_directory, "-o", "out"]
    assert run_cli("data", "generate", "prompts.txt", *options)[:2] == (0, ["out"])
    texts = {path.stem: Picture.open(path).text for path in Path("out/images").rglob("*.png")}
    assert texts == {"a": "a meadow by day", "b_mask": "a meadow at night", "c": "a meadow by day"}
    status, _, [error] = run_cli("data", "generate", masks, "-o", "other")
    assert (status, f"use --masks {masks}" in error) == (1, True)
