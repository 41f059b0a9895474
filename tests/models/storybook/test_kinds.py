from random import Random

import pytest

import scenewright
from scenewright import Scene
from scenewright.data.storybook.catalog import ASSETS
from scenewright.models.storybook.prompt_interpreter import PromptInterpreter
from scenewright.scene.classes import ClassList, SceneClass


def test_kinds_have_a_class_and_attributes_and_never_shadow_a_known_class(storybook):
    assert storybook.kinds["rabbit"] == ("dog", {"kind": "rabbit"})
    assert storybook.kinds["girl"] == ("person", {"kind": "girl"})
    assert storybook.kinds["castle"] == ("house", {"kind": "castle"})
    assert storybook.kinds["mouse"] == ("cat", {"kind": "mouse"})  # the model does not know COCO's computer mouse
    assert storybook.kinds.keys().isdisjoint(storybook.get_info()["classes"])


def test_model_without_a_layout_model_has_no_kinds(request):
    assert scenewright.load(request.config.rootpath / "tests/stored/1/model", "cpu").kinds == {}


@pytest.mark.parametrize("kinds", [("rabbit", "lion", "dog"), ("lion", "dinosaur"), ("dinosaur", "rabbit", "lion")])
def test_each_named_kind_appears_once(storybook, kinds):
    for seed in range(4):
        scene = storybook.plan(" and ".join(f"a {kind}" for kind in kinds), seed=seed)
        actual = [attributes["kind"].replace("poodle", "dog") for attributes in scene.looks.values()]
        assert sorted(actual) == sorted(kinds), seed


def test_class_target_prefers_subtypes_to_proxy_kinds(storybook):
    regions = ["grass", {"rabbit": [0, 0.5, 0.3, 0.3]}, {"poodle": [0.6, 0.5, 0.3, 0.3]}]
    scene = Scene.from_spec(regions, storybook.classes).remove("dog")
    assert [scene.looks[instance.instance_id] for instance in scene.layers.list_instances()] == [{"kind": "rabbit"}]
    assert scene.remove("dog").shares() == {"grass": 1}


@pytest.mark.parametrize(("name", "expected"), [("bunny", "rabbit"), ("Wolves", "wolf"), ("granny", "grandma")])
def test_synonyms_and_plurals_name_kinds_in_scenes_and_edits(storybook, name, expected):
    scene = Scene.from_spec(["grass", {name: [0.3, 0.4, 0.4, 0.4]}], storybook.classes)
    assert list(scene.looks.values()) == [{"kind": expected}]
    assert scene.remove(name).shares() == {"grass": 1}


def test_added_tree_is_one_tree_unless_its_box_is_wide(storybook):
    scene = Scene.from_spec(["grass"], storybook.classes)
    single, forest = scene.add("tree", (0.1, 0.2, 0.4, 0.6)), scene.add("tree", (0, 0.2, 1, 0.3))
    assert list(single.looks.values()) == [{"kind": "oak tree"}]
    assert (forest.looks, set(forest.shares())) == ({}, {"grass", "tree"})
    assert single.remove("tree").shares() == forest.remove("tree").shares() == {"grass": 1}


def test_every_kind_is_planned_from_its_name(storybook):
    for kind in Random(0).sample(sorted(ASSETS), 12):
        scene = storybook.plan(f"a {kind} in a meadow", seed=0)
        assert [attributes["kind"] for attributes in scene.looks.values()] == [kind]


@pytest.mark.parametrize("facing", ["left", "right"])
def test_replaced_instance_keeps_its_facing(storybook, facing):
    regions = ["grass", {"class": "dog", "box": [0.3, 0.4, 0.4, 0.4], "look": {"facing": facing}}]
    picture = storybook.generate("", scene=Scene.from_spec(regions, storybook.classes), seed=0)
    for seed, name in enumerate(("goat", "cat")):
        [attributes] = storybook.edit(picture, scene=picture.scene.replace("dog", name), seed=seed).looks.values()
        assert (attributes["kind"], attributes["facing"]) == (name, facing)


def test_new_prompt_keeps_a_kind_that_it_does_not_name(storybook):
    picture = storybook.generate("a pig in a meadow", seed=0)
    assert [attributes["kind"] for attributes in storybook.edit(picture, text="at night").looks.values()] == ["pig"]


def test_custom_character_takes_precedence_over_a_synonym_of_the_catalog(storybook):
    config, tokenizer = storybook.config, storybook.components.text_tokenizer
    classes = ClassList((*storybook.classes.entries, SceneClass(name="rex", colour="#123456", thing=True, id=999)))
    vocabulary = config.attribute_vocabulary | {"kind": (*config.attribute_vocabulary["kind"], "rex")}
    fields = {"thing_labels": (*config.thing_labels, len(classes) - 1), "attribute_vocabulary": vocabulary}
    for model_config, expected in ((config, "tyrannosaurus"), (config.model_copy(update=fields), "rex")):
        [mention] = PromptInterpreter(model_config, classes, tokenizer).parse_prompt("rex on the beach").mentions
        assert mention.kind == expected
