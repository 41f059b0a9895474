"""Measures, on test images, the abilities that need specific training. Saves examples in out/."""

import itertools
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import torch
from PIL import Image

import scenewright
from scenewright import Scene
from scenewright.data.storybook import catalog
from scenewright.data.storybook.instance_sampling import sample_sprite_attributes
from scenewright.data.storybook.world import Storybook
from scenewright.io.image_grid import make_image_grid
from scenewright.models.make_a_scene.pipeline import MakeAScenePipeline
from scenewright.models.model_directory import resolve_model_directory
from scenewright.models.storybook.boxes.drawing_cells import list_drawn_instances
from scenewright.networks.preprocessing import tensor_to_images
from scenewright.scene.attributes import CanvasScene
from scenewright.scene.layers import Array

TEST_SEED = 103
GROUNDS = {"grass": "in a meadow", "sand": "in the desert", "snow": "in the snow", "road": "on the road"}
TIMES = ("by day", "at sunset", "at night")
COLOR_ATTRIBUTES = {"colour": catalog.COLORS, "hair": catalog.HAIRS, "skin": catalog.SKINS}
PERSON_SIDE = 7  # of a person's box, in cells

Row = tuple[str, str]


def _compute_mse(a: Image.Image, b: Image.Image, mask: Array | None = None) -> float:
    squared_errors = np.square(np.asarray(a, float) - np.asarray(b, float))
    return float((squared_errors if mask is None else squared_errors[mask]).mean())


def _format_psnr(errors: list[float]) -> str:
    return f"{10 * np.log10(255**2 / np.mean(errors)):.1f} dB"


def _save_grid(name: str, columns: list[list[Image.Image]]) -> None:
    Path("out").mkdir(exist_ok=True)
    make_image_grid(columns).save(f"out/{name}.png")


def _build_scene(ground: str | None, instances: list[tuple[str, int, int, int]]) -> Scene:
    """`instances` are (class, top, left, side) in cells. Without `ground`, the background is unlabeled."""
    regions = ["sky", {ground: [0, 0.5, 1, 0.5]}] if ground else []
    regions += [{name: [left / 16, top / 16, side / 16, side / 16]} for name, top, left, side in instances]
    return Scene.from_spec({"size": "256", "regions": regions})


def _measure_local_edits(model: MakeAScenePipeline) -> Iterator[Row]:
    """Remove a bird from the top left corner. With no prompt, only later tokens determine the time of day there."""
    outcomes, columns = [], []
    for seed, (ground, time) in enumerate(itertools.product(GROUNDS, TIMES)):
        old = model.generate(time, scene=_build_scene(ground, [("bird", 0, 0, 5), ("dog", 9, 8, 5)]), seed=seed)
        new = model.edit(replace(old, text=""), scene=old.scene.remove("bird"), seed=seed)
        inside, beside = (np.median(np.asarray(new.image)[:16, span], (0, 1)) for span in (np.s_[:80], np.s_[96:]))
        outcomes.append(abs(inside - beside).max() < 20)
        columns.append([old.image, new.image])
    _save_grid("local-edits", columns[::2])
    yield "Inpainting the first tokens matches the sky that follows them", f"{sum(outcomes)} of {len(outcomes)}"


def _measure_partial_scenes(model: MakeAScenePipeline) -> Iterator[Row]:
    outcomes, images = [], []
    class_names = ("cat", "bus", "person", "horse", "house", "cow")
    for seed, (ground, class_name) in enumerate(itertools.product(GROUNDS, class_names)):
        picture = model.generate(GROUNDS[ground], scene=_build_scene(None, [(class_name, 9, seed % 10, 5)]), seed=seed)
        label = picture.scene.layers.labels[-8, (seed % 10 + 2) * catalog.CELL_SIZE]
        outcomes.append(label == model.classes.get_label(ground))
        images.append([picture.image])
    _save_grid("partial-scenes", images[::4])
    yield "Only an object is painted: the prompted ground is below it", f"{sum(outcomes)} of {len(outcomes)}"


def _matches_attributes(dataset: Storybook, crop: Image.Image, attributes: catalog.SpriteAttributes) -> bool:
    """Whether `crop` is nearer to the sprite of `attributes` than to any sprite with one color changed."""

    def compute_distance(other: catalog.SpriteAttributes) -> float:
        sprite = dataset.sprite_renderer.render_sprite(other, crop.size)
        return _compute_mse(sprite.image.convert("RGB"), crop, np.asarray(sprite.mask) > 0)

    others = (attributes._replace(**{key: value}) for key, values in COLOR_ATTRIBUTES.items() for value in values)
    return min(others, key=compute_distance) == attributes


def _measure_characters(model: MakeAScenePipeline, dataset: Storybook) -> Iterator[Row]:
    rng, rows = Random(0), []
    for label, lefts in (("One person", [4]), ("Two people", [0, 9])):
        outcomes, images = [], []
        for seed in range(48):
            people, top = [sample_sprite_attributes("person", rng) for _ in lefts], rng.randrange(5, 10)
            text = " and ".join(f"a {x.kind} with {x.hair} hair and {x.skin} skin in {x.colour}" for x in people)
            scene = _build_scene(rng.choice(list(GROUNDS)), [("person", top, left, PERSON_SIDE) for left in lefts])
            picture = model.generate(f"{text} {rng.choice(TIMES)}", scene=scene, seed=seed)
            drawn = list_drawn_instances(model.config, CanvasScene(picture.scene.layers, picture.looks))
            for expected, box in zip(people, sorted(drawn, key=lambda box: box.center_x), strict=True):
                left, sampled = box.center_x - box.width / 2, box.attributes
                crop = picture.image.crop((left, box.bottom - box.height, left + box.width, box.bottom))
                attributes = catalog.SpriteAttributes(**sampled)._replace(
                    **{key: getattr(expected, key) for key in COLOR_ATTRIBUTES}
                )
                outcomes.append(attributes.kind == expected.kind and _matches_attributes(dataset, crop, attributes))
            images.append(picture.image)
        rows.append(images[:6])
        yield (
            f"{label} from a plain box, with the named kind, hair, skin and clothes",
            f"{sum(outcomes)} of {len(outcomes)}",
        )
    _save_grid("characters", [list(column) for column in zip(*rows, strict=True)])


@torch.no_grad()
def _measure_reconstruction(model: MakeAScenePipeline, test_data: Storybook) -> Iterator[Row]:
    """The decoder gets the exact boxes: a scene's are rounded, which would shift an object against its target."""
    errors, columns, components = defaultdict(list), [], model.components
    for index in range(len(test_data)):
        sample = test_data[index]
        foreground, tokens = sample.layers.instances > 0, model.encode_image(sample.image)
        if not foreground.any():
            continue
        scene, latents = CanvasScene(sample.layers, sample.attributes), torch.from_numpy(tokens)[None]
        cells = torch.from_numpy(components.build_decoder_conditioning(scene, tokens.shape, sample.amodal_instances))
        outputs = components.decode_latents(model.image_tokenizer.quantiser.lookup(latents), cells[None], 4)
        small, *larger = (tensor_to_images(output)[0] for output in outputs)
        errors["256 px"].append(_compute_mse(small, sample.image, foreground))
        for decoded in larger:
            scale, resampled = decoded.width // small.width, small.resize(decoded.size, Image.Resampling.LANCZOS)
            target, mask = test_data.load_large_image(index, scale), foreground.repeat(scale, 0).repeat(scale, 1)
            for name, image in {"decoded": decoded, "resampled": resampled}.items():
                errors[f"{256 * scale} px {name}"].append(_compute_mse(image, target, mask))
        columns.append([decoded, resampled])
    _save_grid("sizes", columns[:3])
    yield "Reconstructed objects", ", ".join(f"{name} {_format_psnr(values)}" for name, values in errors.items())


def benchmark_abilities() -> Iterator[Row]:
    """Trained abilities"""
    weight_files = resolve_model_directory("storybook").glob("*.safetensors")
    warnings.simplefilter("ignore", scenewright.ScenewrightWarning)
    model, test_data = scenewright.load(device="cpu"), Storybook(64, TEST_SEED)
    yield from _measure_local_edits(model)
    yield from _measure_partial_scenes(model)
    yield from _measure_characters(model, test_data)
    yield from _measure_reconstruction(model, test_data)
    yield "Weights", f"{sum(file.stat().st_size for file in weight_files) / 1e6:.1f} MB"
