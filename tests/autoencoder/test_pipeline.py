"""The bundled autoencoder, checked with the geometric classifier."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from scenewright import Picture, ScenewrightError, ScenewrightWarning
from scenewright.autoencoder.realnvp import RealNvp
from scenewright.autoencoder.shape_classifier import SHAPES, classify_shape
from scenewright.models.model_directory import resolve_model_directory


def assert_same_colors_and_pose(new, old):
    np.testing.assert_allclose([*new.fill, *new.background], [*old.fill, *old.background], atol=0.05)
    np.testing.assert_allclose([*new.center, new.radius], [*old.center, old.radius], atol=0.02)


def test_bundled_model_is_within_size_limits(shapes):
    assert shapes.get_info()["parameters"] <= 2_000_000
    assert sum(file.stat().st_size for file in resolve_model_directory("shapes").iterdir()) <= 4_000_000


@pytest.mark.parametrize("name", SHAPES)
def test_prompt_sets_the_shape_and_seed_sets_other_attributes(shapes, name):
    pictures = list(shapes.generate_many(f"A {name}!", 3, seed=0))
    assert [classify_shape(picture.image).name for picture in pictures] == [name] * 3
    assert len({picture.image.tobytes() for picture in pictures}) == 3
    assert pictures[1].image == shapes.decode(shapes.latent(1), name)
    assert_same_colors_and_pose(
        classify_shape(pictures[1].image), classify_shape(shapes.generate("circle", seed=1).image)
    )


@pytest.mark.parametrize(("old", "new"), [*zip(SHAPES, (*SHAPES[3:], *SHAPES[:3]), strict=True)])
def test_edit_changes_the_shape_of_an_external_image(shapes, render_shape, old, new):
    image = render_shape(old)
    edited = shapes.edit(shapes.extract(image), text=new).image
    assert (edited.size, classify_shape(edited).name) == (image.size, new)
    assert_same_colors_and_pose(classify_shape(edited), classify_shape(image))


def test_edit_preserves_aspect_ratio(shapes, render_shape):
    image = render_shape("square", size=(300, 200), centre=(190, 90), fill="black", background="white")
    edited = shapes.edit(shapes.extract(image), text="star").image
    assert (edited.size, classify_shape(edited).name) == (image.size, "star")
    assert_same_colors_and_pose(classify_shape(edited), classify_shape(image))


def test_large_image_is_decoded_not_upsampled(shapes):
    small, large = (shapes.generate("pentagon", seed=2, size=size).image for size in (128, 512))
    assert np.abs(np.asarray(large.reduce(4), float) - np.asarray(small)).mean() < 1
    max_gradients = [np.abs(np.diff(np.asarray(x, float), axis=0)).max() for x in (large, small.resize(large.size))]
    assert max_gradients[0] > 2 * max_gradients[1]


def test_blend_interpolates_smoothly_between_endpoints(shapes):
    first, last = shapes.latent(1), shapes.latent(2)
    for texts, latents in ((("star", "circle"), (first, first)), (("square", "square"), (first, last))):
        steps = [np.asarray(image, float) for image in shapes.blend(texts, latents, 9)]
        for step, latent, text in zip((steps[0], steps[-1]), latents, texts, strict=True):
            assert np.abs(step - np.asarray(shapes.decode(latent, text))).max() <= 1
        total_distance = np.abs(steps[0] - steps[-1]).mean()
        assert all(np.abs(a - b).mean() < total_distance / 2 for a, b in itertools.pairwise(steps))


def test_unsupported_arguments_raise(shapes, load_yaml_scene):
    with pytest.warns(ScenewrightWarning, match="does not know: red"):
        picture = shapes.generate("a red star", seed=0)
    for call, message in (
        (lambda: shapes.generate("a dog"), "none of the words of shapes: circle, heptagon"),
        (lambda: shapes.generate("a star and a circle"), "1 of its words at most"),
        (lambda: shapes.generate("star", scene=load_yaml_scene("[sky]")), "takes no scene"),
        (lambda: shapes.generate("star", size=(64, 32)), "only square"),
        (lambda: shapes.generate("star", size=0), "from 1 to 4096"),
        (lambda: shapes.edit(picture, text="circle", mask=picture.image), "takes no mask"),
        (lambda: shapes.edit(picture), "needs a new text"),
        (lambda: shapes.decode([np.nan] * 10, "star"), "10 finite numbers"),
    ):
        with pytest.raises(ScenewrightError, match=message):
            call()


def test_cli_commands(run_cli):
    assert run_cli("generate", "star", "--model", "shapes", "--seed", 4, "-o", "star.png") == (0, ["star.png"], [])
    result = run_cli("edit", "star.png", "--text", "hexagon", "--model", "shapes", "-o", "new.png")
    assert result == (0, ["new.png"], [])
    new = Picture.open("new.png")
    assert (new.text, new.model, classify_shape(new.image).name) == ("hexagon", "shapes", "hexagon")
    assert run_cli("blend", "star", "circle", "--seed", 4, "-n", 3, "-o", "blend.png")[0] == 0
    strip = Image.open("blend.png")
    assert [classify_shape(strip.crop((left, 0, left + 128, 128))).name for left in (0, 256)] == ["star", "circle"]
    assert json.loads(run_cli("info", "--model", "shapes", "--json")[1][0])["words"] == sorted(SHAPES)
    assert run_cli("info", "--model", "shapes")[0] == 0
    metrics = json.loads(run_cli("evaluate", "shapes", "--model", "shapes", "-n", 18, "--json")[1][0])["measures"]
    assert (metrics["random"]["real"], metrics["random"]["value"], metrics["changed"]["value"]) == (1, 1, 1)


@pytest.mark.parametrize(
    "arguments",
    [
        "generate star --save-scene scene.png",
        "edit a.png -o b.png --remove star",
        "scene palette -o legend.png",
        "scene extract a.png -o scene.png",
        "studio",
    ],
)
def test_scene_commands_reject_the_autoencoder(run_cli, render_shape, arguments):
    render_shape("star").save("a.png")
    exit_code, _, errors = run_cli(*arguments.split(), "--model", "shapes")
    assert (exit_code, [file.name for file in Path().iterdir()]) == (1, ["a.png"])
    assert "shapes is conditioned on text alone" in errors[0]


def test_flow_is_invertible_and_likelihood_includes_the_jacobian():
    flow, codes = RealNvp(5).double(), torch.randn(1, 5).double()
    for weight in flow.parameters():
        torch.nn.init.normal_(weight, std=0.1)
    normal, negative_log_likelihood = flow(codes)
    torch.testing.assert_close(flow.inverse(normal), codes)
    jacobian = torch.autograd.functional.jacobian(lambda x: flow(x[None])[0][0], codes[0])
    torch.testing.assert_close(negative_log_likelihood[0], normal.square().sum() / 2 - jacobian.slogdet().logabsdet)


def test_edit_refuses_a_textured_image_and_accepts_a_jpeg_of_a_shape(shapes, render_shape, tmp_path):
    texture = Image.fromarray(np.random.default_rng(0).integers(60, 160, (16, 16, 3), np.uint8)).resize((128, 128))
    with pytest.raises(ScenewrightError, match=r"one flat shape.*--model photo"):
        shapes.edit(shapes.extract(texture), text="star")
    render_shape("star", radius=95).save(tmp_path / "star.jpg", quality=60)
    edited = shapes.edit(shapes.extract(Image.open(tmp_path / "star.jpg")), text="circle")
    assert classify_shape(edited.image).name == "circle"


def test_wrong_argument_types_are_named(shapes):
    for name, call in (
        ("image", lambda: shapes.extract("star.png")),
        ("image", lambda: shapes.encode("star.png", "star")),
        ("picture", lambda: shapes.edit("star.png", text="circle")),
        ("latent", lambda: shapes.decode("star", "star")),
    ):
        with pytest.raises(ScenewrightError, match=f"{name} must be"):
            call()
