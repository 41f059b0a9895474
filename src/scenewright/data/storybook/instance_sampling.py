"""Samples an image's instances: their kinds, attributes and boxes."""

import math
from itertools import accumulate
from random import Random

from scenewright.data.storybook import catalog
from scenewright.data.storybook.background_sampling import BackgroundSpec, choose_weighted
from scenewright.data.storybook.catalog import ASSETS, CELL_SIZE, COLORS, InstanceSpec, SpriteAttributes
from scenewright.data.storybook.sprite_rendering import SpriteRenderer
from scenewright.scene.instance_geometry import fit_extent

INSTANCE_COUNTS = {0: 0.03, 1: 0.17, 2: 0.32, 3: 0.28, 4: 0.14, 5: 0.06}
KIND_WEIGHTS = {"person": 75.0} | {name: asset.weight for name, asset in ASSETS.items()}
KIND_NAMES, CUMULATIVE_WEIGHTS = list(KIND_WEIGHTS), list(accumulate(KIND_WEIGHTS.values()))
EXTENT_RANGE = (36, 180)  # pixels
EXTENT_MODE = 90
STRETCH_PROBABILITY = 0.35  # that a box does not have its drawing's aspect ratio
MAX_STRETCH, MAX_FIGURE_STRETCH = 2.2, 1.35
FREE_POSITION_PROBABILITY = 0.2  # that an instance ignores its placement zone
OVERLAP_PROBABILITY = 0.4  # that an instance may overlap others
RANDOM_DEPTH_PROBABILITY = 0.3  # that a lower instance is not in front, as a horse is not in front of its rider
CUSTOM_CHARACTER_PROBABILITY = 1 / 3  # all other kinds must still appear, or the model forgets them
MAX_OVERLAP = 0.45  # of the smaller box's area
MAX_ATTEMPTS = 24


def sample_instances(
    background: BackgroundSpec, renderer: SpriteRenderer, rng: Random, held_out: bool
) -> list[InstanceSpec]:
    """Return instances from back to front. `held_out` also allows the colors and positions excluded from training."""
    characters = renderer.custom_characters
    instances: list[InstanceSpec] = []
    name, attributes, repeat_kind = "", SpriteAttributes(""), rng.random() < 0.1

    def sample_attributes(name: str) -> SpriteAttributes:
        if poses := characters.get(name):
            return SpriteAttributes(name, pose=choose_weighted(rng, [*poses]))
        return sample_sprite_attributes(name, rng, held_out)

    for _ in range(choose_weighted(rng, INSTANCE_COUNTS)):
        if not name or rng.random() > (0.85 if repeat_kind else 0.03):
            is_custom = characters and rng.random() < CUSTOM_CHARACTER_PROBABILITY
            name = choose_weighted(rng, [*characters]) if is_custom else _sample_kind(background, rng)
            attributes = sample_attributes(name)
        elif name == "person" or rng.random() < 0.25:
            attributes = sample_attributes(name)
        elif attributes.facing:
            attributes = attributes._replace(facing=choose_weighted(rng, ("left", "right")))
        classes = catalog.get_asset_spec(attributes.kind).classes
        class_name = classes[0] if rng.random() < 0.5 else choose_weighted(rng, classes)
        unplaced = InstanceSpec(class_name, attributes, 0, 0, 0, 0)
        is_excluded = background.ground == "sea" and attributes.kind in catalog.GROUNDED and not held_out
        if not is_excluded and (instance := _sample_box(unplaced, instances, background, renderer, rng, held_out)):
            instances.append(instance)
    return instances if rng.random() < RANDOM_DEPTH_PROBABILITY else sorted(instances, key=lambda item: item.bottom)


def _sample_kind(background: BackgroundSpec, rng: Random) -> str:
    if background.ground == "sea" and rng.random() < 0.15:
        return "boat"
    return rng.choices(KIND_NAMES, cum_weights=CUMULATIVE_WEIGHTS)[0]


def sample_sprite_attributes(name: str, rng: Random, held_out: bool = False) -> SpriteAttributes:
    facing = choose_weighted(rng, ("left", "right"))
    if name == "person":
        kind = choose_weighted(rng, list(catalog.HAIRSTYLES))
        hair = choose_weighted(rng, [hair for hair in catalog.HAIRS if hair != "grey" or kind in ("man", "woman")])
        style, skin = choose_weighted(rng, catalog.HAIRSTYLES[kind]), choose_weighted(rng, list(catalog.SKINS))
        color, pose = choose_weighted(rng, list(COLORS)), choose_weighted(rng, ("standing", *catalog.POSES))
        mood = "happy" if pose == "sleeping" else choose_weighted(rng, ("happy", *catalog.MOODS))
        return SpriteAttributes(kind, color, facing, hair, style, skin, pose, mood)
    asset, poses = ASSETS[name], catalog.list_poses(name)
    color = asset.color
    if asset.is_recolorable and rng.random() < (0.55 if asset.hues else 0.3):
        color = choose_weighted(rng, [x for x in COLORS if held_out or (name, x) not in catalog.HELD_OUT_COLORS])
    skin = choose_weighted(rng, list(catalog.SKINS)) if asset.classes == ("person",) else ""
    pose = choose_weighted(rng, (poses[0], *poses)) if poses else ""
    return SpriteAttributes(name, color, "" if asset.style == "frontal" else facing, skin=skin, pose=pose)


def _sample_box(
    instance: InstanceSpec,
    others: list[InstanceSpec],
    background: BackgroundSpec,
    renderer: SpriteRenderer,
    rng: Random,
    held_out: bool,
) -> InstanceSpec | None:
    """Rejection-sample a box for `instance`. The ranges are for its bottom edge."""
    (image_width, image_height), attributes = background.size, instance.attributes
    horizon, is_figure = background.horizon * CELL_SIZE, catalog.get_asset_spec(attributes.kind).style == "figure"
    zone_range = (horizon + CELL_SIZE, image_height - 4.0)
    if attributes.zone in ("air", "sky", "wall"):
        zone_range = (0, horizon - CELL_SIZE / 2)
    elif attributes.zone == "water" and background.backdrop == "sea":
        zone_range = (horizon - 1.5 * CELL_SIZE, horizon + CELL_SIZE / 2)
    is_free = (held_out or attributes.kind not in catalog.GROUNDED) and rng.random() < FREE_POSITION_PROBABILITY
    is_floating = background.place in ("space", "underwater") and rng.random() < 0.6
    bottom_range = (0, image_height) if is_free or is_floating else zone_range
    aspect_ratio, max_overlap = (
        renderer.get_aspect_ratio(attributes),
        MAX_OVERLAP * (rng.random() < OVERLAP_PROBABILITY),
    )
    if rng.random() < STRETCH_PROBABILITY:
        aspect_ratio *= math.pow(MAX_FIGURE_STRETCH if is_figure else MAX_STRETCH, rng.triangular(-1, 1))
    for attempt in range(MAX_ATTEMPTS):
        if attempt % 6 == 0:
            width, height = fit_extent(rng.triangular(*EXTENT_RANGE, EXTENT_MODE + 30 * is_figure), aspect_ratio)
        bottom = round(rng.uniform(*(min(max(y, height), image_height) for y in bottom_range)))
        left, is_airborne = int(rng.random() * (image_width - width + 1)), bottom < zone_range[0] - 2 * CELL_SIZE
        candidate = InstanceSpec(*instance[:2], bottom - height, left, height, width, is_airborne and not is_floating)
        if sum(_compute_overlap(candidate, other) for other in others) <= max_overlap:
            return candidate
    return None


def _compute_overlap(a: InstanceSpec, b: InstanceSpec) -> float:
    """Return the area of the boxes' intersection, as a fraction of the smaller box."""
    width = min(a.left + a.width, b.left + b.width) - max(a.left, b.left)
    height = min(a.bottom, b.bottom) - max(a.top, b.top)
    return max(0, width) * max(0, height) / min(a.width * a.height, b.width * b.height)
