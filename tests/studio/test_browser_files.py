"""Opening and saving files, in a real Chromium."""

import numpy as np
import pytest
from PIL import Image
from PIL.GimpPaletteFile import GimpPaletteFile
from playwright.sync_api import expect

from scenewright import Scene

SCENE = Scene.from_spec(["sky", {"grass": [0, 0.6, 1, 0.4]}, {"cow": [0.3, 0.4, 0.4, 0.4]}])


@pytest.mark.parametrize("name", ["sketch.jpg", "saved.png", "typed.yaml"])
def test_one_open_command_detects_a_scene(studio, tmp_path, name):
    SCENE.image.save(tmp_path / "sketch.jpg", quality=95)
    SCENE.save(tmp_path / "saved.png")
    (tmp_path / "typed.yaml").write_text("[sky, grass: [0, 0.6, 1, 0.4], cow: [0.3, 0.4, 0.4, 0.4]]")
    studio.open_file(tmp_path / name)
    assert studio.get_picture().scene.shares() == pytest.approx(SCENE.shares(), abs=0.01)


def test_opened_scene_shows_its_notes_and_uses_the_typed_prompt(studio, tmp_path):
    (sketch := SCENE.image).paste("white", (0, 0, 512, 100))
    sketch.save(tmp_path / "sketch.png")
    studio.page.fill("#text", "at night")
    studio.open_file(tmp_path / "sketch.png")
    assert studio.get_picture().text == "at night"
    expect(studio.page.locator("#message")).to_contain_text("white that meets the top edge")


def test_image_opens_with_the_model_that_can_read_it(studio, tmp_path):
    original = studio.get_picture()
    original.save(tmp_path / "storybook.png")
    texture = np.random.default_rng(0).integers(256, size=(48, 64, 3), dtype=np.uint8)
    Image.fromarray(texture).resize((400, 300)).save(tmp_path / "photo.jpg")
    studio.open_file(tmp_path / "photo.jpg")
    expect(studio.page.locator("[name=model]")).to_have_value("model")
    expect(studio.page.locator("[name=scale] :checked")).to_have_text("400 px")
    assert studio.get_picture().image.size == (400, 300)
    studio.open_file(tmp_path / "storybook.png")
    expect(studio.page.locator("[name=model]")).to_have_value("storybook")
    assert studio.get_picture().image == original.image


def test_palette_downloads_for_a_paint_program(studio, coco):
    studio.click("File")
    path = studio.download("Palette for GIMP")
    with path.open("rb") as file:
        levels = GimpPaletteFile(file).getpalette()[0]
    colors = set(zip(levels[::3], levels[1::3], levels[2::3], strict=True))
    assert path.name == "storybook-palette.gpl"
    assert [coco[coco.get_label(name)].rgb in colors for name in ("sky", "dog", "toaster")] == [True, True, False]
