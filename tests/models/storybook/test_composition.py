"""Where the default model puts the objects of a prompt."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenewright import Scene, ScenewrightWarning
from scenewright.data.storybook.catalog import ASSETS
from scenewright.models.storybook.boxes.drawing_cells import list_drawn_instances
from scenewright.models.storybook.composition import compose_subjects
from scenewright.models.storybook.lexicon import RELATION_WORDS
from scenewright.models.storybook.subjects import Subject
from scenewright.scene.attributes import CanvasScene


def plan_instances(model, text, seed=0):
    """Return the instances by kind, from back to front."""
    scene = model.plan(text, seed=seed)
    instances = list_drawn_instances(model.config, CanvasScene(scene.layers, scene.looks))
    return {instance.attributes["kind"]: instance for instance in instances}


def compute_overlap(a, b):
    width = (a.width + b.width) / 2 - abs(a.center_x - b.center_x)
    return min(width, min(a.bottom, b.bottom) - max(a.bottom - a.height, b.bottom - b.height))


@pytest.mark.parametrize(
    ("text", "back", "front"),
    [
        ("a girl riding a horse", "horse", "girl"),
        ("a boy holding an apple", "boy", "apple"),
        ("a cat on a chair", "chair", "cat"),
        ("a rabbit in a basket", "rabbit", "basket"),
        ("a fox under a tree", "oak tree", "fox"),
    ],
)
def test_relation_gives_contact_and_depth_order(storybook, text, back, front):
    for seed in range(2):
        instances = plan_instances(storybook, f"{text} in a meadow", seed)
        assert list(instances) == [back, front]
        assert compute_overlap(*instances.values()) > 0


def test_sizes_follow_the_kinds_and_characters_face_each_other(storybook):
    instances = plan_instances(storybook, "a dog, a ball and an elephant in a meadow")
    dog, ball, elephant = (instances[kind] for kind in ("dog", "ball", "elephant"))
    assert 1.3 * ball.extent < dog.extent < elephant.extent / 1.3
    assert (dog.attributes["facing"], elephant.attributes["facing"]) == ("right", "left")
    assert dog.center_x < 128 < elephant.center_x


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a wolf runs and a pig is asleep", {"wolf": "running", "pig": "sleeping"}),
        ("a baby elephant jumping", {"elephant": "jumping"}),
        ("a baby sits", {"baby": "sitting"}),
        ("a dog sees a cat and the dog sits", {"dog": "standing", "cat": "standing"}),
    ],
)
def test_verb_sets_the_pose_of_its_subject(storybook, text, expected):
    assert {kind: item.attributes["pose"] for kind, item in plan_instances(storybook, text).items()} == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [("a mouse in the kitchen", "tiled wall"), ("a girl in her bedroom", "rug"), ("an octopus", "water"),
     ("a bat in a cave", "rock"), ("a frog in a pond", "river")],
)  # fmt: skip
def test_place_is_sampled_from_its_name_or_from_a_habitat(storybook, text, expected):
    assert all(expected in storybook.plan(text, seed=seed).shares() for seed in range(2))


@given(
    st.lists(
        st.tuples(st.sampled_from(sorted(ASSETS)), st.sampled_from(["", *RELATION_WORDS])), min_size=1, max_size=5
    ),
    st.integers(0, 200),
    st.floats(0.3, 3),
)
def test_boxes_stay_in_the_free_area(entries, free_left, aspect_ratio):
    subjects = [Subject(kind, ASSETS[kind], {"kind": kind}, relation=relation) for kind, relation in entries]
    for subject, anchor in pairwise(subjects):
        subject.anchor = anchor
    is_free = np.broadcast_to(np.arange(320) >= free_left, (224, 320))
    placed = compose_subjects(subjects, lambda _: aspect_ratio, is_free, "", np.random.default_rng(0))
    assert 1 <= len(placed) == len({item.subject for item in placed})
    for left, top, width, height in (item.box for item in placed):
        assert free_left <= left < left + width <= 320
        assert 0 <= top < top + height <= 224


def test_noun_before_a_noun_is_no_subject(storybook):
    with pytest.warns(ScenewrightWarning, match="pirate"):
        assert list(plan_instances(storybook, "a pirate ship")) == ["boat"]


def test_only_the_object_of_flying_is_in_the_air(storybook):
    instances = plan_instances(storybook, "a boy flying a kite")
    assert instances["kite"].bottom < 128 < 200 < instances["boy"].bottom


def test_people_wear_no_costume_unless_it_is_named(storybook):
    for seed in range(4):
        assert plan_instances(storybook, "five people", seed).keys() <= {"boy", "girl", "man", "woman"}


def test_too_many_objects_are_reported_and_each_kind_is_kept(storybook):
    with pytest.warns(ScenewrightWarning, match="names 21 objects"):
        assert plan_instances(storybook, "seven cats, seven dogs and seven pigs").keys() == {"cat", "dog", "pig"}


def test_object_that_is_too_small_to_draw_is_reported(storybook):
    with pytest.warns(ScenewrightWarning, match="no room for: bee"):
        instances = plan_instances(storybook, "a bee on a mouse on a cat on a dog on a horse")
    assert "bee" not in instances


def test_waves_after_a_noun_is_a_verb(storybook):
    assert plan_instances(storybook, "a girl waves")["girl"].attributes["pose"] == "waving"
    assert "sea" not in storybook.plan("a girl waves", seed=0).shares()
    assert "sea" in storybook.plan("a boat on the waves", seed=0).shares()


@pytest.mark.parametrize("text", ["a wolf chasing a pig", "wolf chasing pig"])
def test_both_run_in_a_chase(storybook, text):
    assert [instance.attributes["pose"] for instance in plan_instances(storybook, text).values()] == ["running"] * 2


def test_family_is_people_unless_it_names_a_kind(storybook):
    assert plan_instances(storybook, "a family at the beach").keys() == {"man", "woman", "girl", "boy"}
    with pytest.warns(ScenewrightWarning, match="family"):
        assert plan_instances(storybook, "a family of ducks").keys() == {"duck"}


def test_saved_scene_keeps_a_kind_that_has_no_class(storybook, tmp_path):
    storybook.generate("a pig and a girl", seed=0).save_scene(tmp_path / "scene.png")
    picture = storybook.generate("a boy at night", scene=Scene.open(tmp_path / "scene.png"), seed=1)
    assert {attributes["kind"] for attributes in picture.looks.values()} == {"pig", "boy"}
