import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from scenewright.data.sketch_augmentation import simulate_sketch
from scenewright.data.storybook import catalog
from scenewright.data.storybook.caption_templates import pluralize
from scenewright.data.storybook.captions import normalize_caption
from scenewright.data.storybook.catalog import ASSETS, SpriteAttributes
from scenewright.data.storybook.world import Storybook
from scenewright.evaluation.storybook_benchmark import build_storybook_benchmark
from scenewright.scene.classes import FACE_PARTS, HUMAN_PARTS
from scenewright.scene.instance_geometry import measure_instances

INDICES = st.integers(0, 9_999)


@pytest.fixture(scope="module")
def large_dataset(art):
    return Storybook(10_000, art=art)


def test_sample_depends_only_on_index_and_seed(storybook_dataset, art):
    repeated, other = Storybook(24, art=art)[3], Storybook(24, seed=1, art=art)[3]
    assert (repeated.image, repeated.captions) == (storybook_dataset[3].image, storybook_dataset[3].captions)
    assert other.image != storybook_dataset[3].image


def test_dataset_has_40_thing_classes_12_stuff_classes_and_varied_captions(large_dataset, coco):
    records = [large_dataset.get_metadata(index) for index in range(600)]
    thing_flags = [coco[label].thing for label in {label for metadata in records for label in metadata.labels}]
    assert (sum(thing_flags) >= 40, thing_flags.count(False) >= 12) == (True, True)
    assert len({metadata.captions[0] for metadata in records}) > 580


def test_held_out_colors_and_positions_need_the_flag(large_dataset, art):
    def count_held_out(dataset):
        specs = [dataset.get_sample_spec(index) for index in range(4000)]
        instances = [(instance, spec.background) for spec in specs for instance in spec.instances]
        colors = sum(instance.attributes[:2] in catalog.HELD_OUT_COLORS for instance, _ in instances)
        grounded = [pair for pair in instances if pair[0].attributes.kind in catalog.GROUNDED]
        positions = sum(instance.is_airborne or background.ground == "sea" for instance, background in grounded)
        return colors, positions

    assert count_held_out(large_dataset) == (0, 0)
    assert min(count_held_out(Storybook(4000, art=art, held_out=True))) > 0


def test_reserved_prompts_are_excluded_ignoring_case_and_punctuation(storybook_dataset, art):
    reserved = [
        caption.upper() + "!" for index in range(24) for caption in storybook_dataset.get_metadata(index).captions
    ]
    filtered = Storybook(24, art=art, reserved=reserved)
    captions = {normalize_caption(caption) for index in range(24) for caption in filtered.get_metadata(index).captions}
    assert not captions & set(map(normalize_caption, reserved))
    assert filtered[5].image == storybook_dataset[5].image


def test_benchmark_expects_only_what_its_inputs_specify(art, coco):
    cases = build_storybook_benchmark(12, 5, art)
    assert [case.group for case in cases] == ["unusual"] * 12 + ["stand-in"] * 12 + ["text"] * 12
    for case in cases:
        for expected in case.expected:
            assert case.scene is None or expected.label in case.scene.layers.labels
            assert expected.attributes.get("colour", "") in case.text
            assert case.group != "stand-in" or expected.attributes["kind"] in catalog.PROXY_KINDS


@given(INDICES)
def test_scene_is_fully_labeled_and_only_people_have_parts(large_dataset, coco, index):
    sample = large_dataset[index]
    labels, instances, human, face = sample.layers
    assert labels.shape == sample.image.size[::-1]
    assert set(np.unique(labels)) <= large_dataset.get_metadata(index).labels
    assert ((instances > 0) == np.array([entry.thing for entry in coco.entries])[labels]).all()
    assert (labels[(human > 0) | (face > 0)] == coco.get_label("person")).all()


def test_catalog_has_250_kinds_with_distinct_nouns_and_known_classes(coco):
    assert len(ASSETS) >= 250
    assert all(coco[coco.get_label(name)].thing for asset in ASSETS.values() for name in asset.classes)
    synonyms = [noun for asset in ASSETS.values() for noun in asset.nouns[1:]]
    assert len(synonyms) == len(set(synonyms))


@pytest.mark.parametrize(
    ("noun", "expected"),
    [("wolf", "wolves"), ("fox", "foxes"), ("witch", "witches"), ("monkey", "monkeys"), ("fairy", "fairies"),
     ("mouse", "mice"), ("snowman", "snowmen"), ("jellyfish", "jellyfish"), ("chef", "chefs")],
)  # fmt: skip
def test_pluralize(noun, expected):
    assert pluralize(noun) == expected


@given(INDICES)
def test_amodal_boxes_contain_the_visible_masks_and_the_nearest_fills_its_box(large_dataset, index):
    sample = large_dataset[index]
    for instance_id, visible in measure_instances(sample.layers, {}).items():
        amodal = sample.amodal_instances[instance_id - 1]
        assert visible.bottom <= amodal.bottom
        assert abs(visible.center_x - amodal.center_x) <= (amodal.width - visible.width) / 2
        if instance_id == len(sample.amodal_instances):
            assert (visible.width, visible.height) == pytest.approx((amodal.width, amodal.height), rel=0.1)
    assert sample.crop(0, 0, 64, 64).amodal_instances is None


@pytest.mark.parametrize("kind", ["grandma", "fox", "dog"])
def test_each_pose_differs_and_sleeping_is_the_widest(storybook_dataset, kind):
    renderer = storybook_dataset.sprite_renderer
    poses = {pose: SpriteAttributes(kind, pose=pose) for pose in catalog.list_poses(kind)}
    assert len({renderer.render_mask(attributes) for attributes in poses.values()}) == 6
    assert kind == "dog" or max(poses, key=lambda pose: renderer.get_aspect_ratio(poses[pose])) == "sleeping"


@pytest.mark.parametrize("facing", ["left", "right"])
@pytest.mark.parametrize("kind", catalog.HAIRSTYLES)
def test_person_part_labels_match_pixels_and_sides(storybook_dataset, kind, facing):
    attributes = SpriteAttributes(kind, "red", facing, "brown", catalog.HAIRSTYLES[kind][1], "tan", "waving", "happy")
    sprite = storybook_dataset.sprite_renderer.render_sprite(attributes, (100, 160))
    colors, human = np.asarray(sprite.image)[..., :3], np.asarray(sprite.human)
    assert set(np.unique(sprite.face)) == set(range(len(FACE_PARTS) + 1))
    assert colors[np.asarray(sprite.face) == 1 + FACE_PARTS.index("eyes")].mean() < 70
    clothes = colors[human == HUMAN_PARTS.index("dress" if kind in ("girl", "woman") else "upper clothes")]
    assert np.median(clothes, 0) == pytest.approx(catalog.COLORS["red"], abs=16)
    for part in ("arm", "shoe"):  # in a frontal view, the person's left is on the image's right
        left, right = (np.nonzero(human == HUMAN_PARTS.index(f"{side} {part}"))[1].mean() for side in ("left", "right"))
        assert right < left


@given(INDICES)
def test_simulated_sketch_preserves_stuff_and_instance_positions(large_dataset, index):
    original = large_dataset[index].layers
    sketch = simulate_sketch(original, np.random.default_rng(index))
    stuff = (original.instances == 0) & (sketch.instances == 0)
    assert (sketch.labels[stuff] == original.labels[stuff]).all()
    assert (sketch.labels >= 0).all()
    assert not sketch.human.any()
    assert not original.instances.any() or (sketch.instances != original.instances).any()
    for instance in sketch.list_instances():
        assert instance.label in original.labels[instance.region]


def test_large_image_is_rendered_at_twice_the_resolution(storybook_dataset):
    for index in range(6):
        small, large = storybook_dataset[index].image, storybook_dataset.load_large_image(index)
        assert large.size == (2 * small.width, 2 * small.height)
        assert np.abs(np.asarray(large.reduce(2), float) - np.asarray(small)).mean() < 1
        assert large != small.resize(large.size, Image.Resampling.LANCZOS)
