from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from scenewright import Scene, ScenewrightError
from scenewright.scene.edit_commands import SceneEditCommands, parse_placement

LEFT, RIGHT = [0.1, 0.5, 0.2, 0.3], [0.6, 0.4, 0.3, 0.4]


def make_scene(*regions, ground="grass"):
    return Scene.from_spec({"size": "100", "regions": ["sky", {ground: [0, 0.6, 1, 0.4]}, *regions]})


def make_dog(box, **attributes):
    return {"class": "dog", "box": box, "look": attributes}


DOGS = make_scene(make_dog(RIGHT, colour="black"), make_dog(LEFT))


def summarize_scene(scene):
    """Return the labels, boxes and attributes, independent of instance IDs."""
    instances = [
        (instance.get_box(scene.size), scene.looks.get(instance.instance_id, {}))
        for instance in scene.layers.list_instances()
    ]
    return scene.layers.labels.tolist(), sorted(instances, key=lambda instance: instance[0])


def draw_mask(box, mode="L", background=0, foreground=255):
    image = Image.new(mode, (200, 200), background)
    ImageDraw.Draw(image).rectangle(box, foreground)
    return image


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        (
            SceneEditCommands(replace=["grass=sand"]),
            make_scene(make_dog(RIGHT, colour="black"), make_dog(LEFT), ground="sand"),
        ),
        (SceneEditCommands(replace=["Dog #2 = cat"]), make_scene({"cat": RIGHT}, make_dog(LEFT))),
        (SceneEditCommands(replace=["dog=cat"]), make_scene({"cat": RIGHT}, {"cat": LEFT})),
        (SceneEditCommands(remove=["dog#1"]), make_scene(make_dog(RIGHT, colour="black"))),
        (SceneEditCommands(remove=["dog#1", "dog#2"]), make_scene()),
        (SceneEditCommands(add=["bird@0,0,0.2,0.2"], remove=["dog"]), make_scene({"bird": [0, 0, 0.2, 0.2]})),
        (
            SceneEditCommands(add=["sand@0,0.6,1,0.4"]),
            make_scene(make_dog(RIGHT, colour="black"), make_dog(LEFT), ground="sand"),
        ),
        (
            SceneEditCommands(add=["cat@0,0,0.2,0.2"], look=["Cat:colour=red"], remove=["dog"]),
            make_scene({"class": "cat", "box": [0, 0, 0.2, 0.2], "look": {"colour": "red"}}),
        ),
        (
            SceneEditCommands(move=["dog#2@0.5,0"]),
            make_scene(make_dog([0.5, 0, 0.3, 0.4], colour="black"), make_dog(LEFT)),
        ),
        (
            SceneEditCommands(move=[f"dog#1@{RIGHT}", f"dog#2@{LEFT}"]),
            make_scene(make_dog(LEFT, colour="black"), make_dog(RIGHT)),
        ),
        (
            SceneEditCommands(look=["dog:Facing=Left"]),
            make_scene(make_dog(RIGHT, colour="black", facing="left"), make_dog(LEFT, facing="left")),
        ),
        (
            SceneEditCommands(remove=["mask"], mask=draw_mask([0, 90, 130, 170])),
            make_scene(make_dog(RIGHT, colour="black")),
        ),
        (SceneEditCommands(remove=["dog"], mask=draw_mask([110, 70, 190, 150])), make_scene(make_dog(LEFT))),
        (SceneEditCommands(remove=["rex"], names={"rex": ("dog", {"colour": "black"})}), make_scene(make_dog(LEFT))),
    ],
)
def test_edit_commands_give_the_expected_scene(commands, expected):
    original = summarize_scene(DOGS)
    assert summarize_scene(commands.apply(DOGS)) == summarize_scene(expected)
    assert summarize_scene(DOGS) == original


@pytest.mark.parametrize(
    "mask_image",
    [
        draw_mask([0, 90, 70, 170], "RGB", "black", "white"),
        draw_mask([0, 90, 70, 170], "RGBA", (0, 0, 0, 0), "black"),
        draw_mask([0, 90, 70, 170], "RGBA", (0, 0, 0, 0), (255, 0, 0, 90)),
        draw_mask([0, 90, 70, 170], "L", 0, 1),
        draw_mask([0, 90, 70, 170], "1", 0, 1),
        draw_mask([0, 90, 70, 170], "I;16", 0, 65535),
    ],
)
def test_mask_is_independent_of_image_mode(mask_image):
    assert summarize_scene(DOGS.remove(mask_image)) == summarize_scene(DOGS.remove("dog#1"))


@pytest.mark.parametrize(
    ("commands", "message"),
    [
        (SceneEditCommands(remove=["cat"]), "has no cat; it has dog, sky, grass"),
        (SceneEditCommands(remove=["dog#3"]), "the scene has 2"),
        (SceneEditCommands(remove=["sky#1"]), "say just sky"),
        (SceneEditCommands(replace=["dog"]), "= between them"),
        (SceneEditCommands(add=["cat@0.9,0,0.5,0.5"]), "between 0 and 1"),
        (SceneEditCommands(add=["cat@nan,0,0.5,0.5"]), "between 0 and 1"),
        (SceneEditCommands(add=["cat@0.1,0.2"]), "LEFT,TOP,WIDTH,HEIGHT"),
        (SceneEditCommands(look=["sky:colour=red"]), "only things have looks"),
        (SceneEditCommands(remove=["mask"], mask=Image.new("L", (9, 9))), "covers nothing"),
        (SceneEditCommands(remove=["mask"], mask=Image.new("L", (90, 30), 255)), "proportions"),
    ],
)
def test_invalid_edit_command_raises_with_the_cause(commands, message):
    with pytest.raises(ScenewrightError, match=message):
        commands.apply(DOGS)


@given(st.lists(st.floats(0, 1), min_size=4, max_size=4), st.sampled_from([",", ", ", " "]))
def test_parse_placement_round_trips_a_box(box, separator):
    assert parse_placement("teddy bear@" + separator.join(map(repr, box))) == ("teddy bear", tuple(box))


FRAGMENTS = st.sampled_from(
    ["dog", "sky", "grass", "#2", "#0", "@", "=", ":", ",", "0", ".5", "1", "-", "inf", "@0,0,", "1,1"]
)


@given(st.sampled_from(["replace", "remove", "move", "add", "look"]), st.lists(FRAGMENTS, max_size=6))
def test_arbitrary_command_gives_a_valid_scene_or_scenewright_error(coco, operation, fragments):
    with suppress(ScenewrightError):
        layers = SceneEditCommands(**{operation: ["".join(fragments)]}).apply(DOGS).layers
        is_thing = np.array([*(entry.thing for entry in coco.entries), False])
        assert ((layers.instances > 0) == is_thing[layers.labels]).all()


@pytest.mark.parametrize(
    ("method", "arguments", "parameter"),
    [
        ("open", [Image.new("RGB", (1, 1))], "path"),
        ("remove", [2], "target"),
        ("replace", ["dog", None], "name"),
        ("add", ["cat", (0, 0)], "box"),
        ("add", ["cat", "0,0,1,1"], "box"),
        ("move", ["dog", (0, 0, 1)], "box"),
    ],
)
def test_wrong_argument_type_names_the_parameter(method, arguments, parameter):
    with pytest.raises(ScenewrightError, match=f"^{parameter} must be"):
        getattr(DOGS, method)(*arguments)


def test_attributes_survive_saving(tmp_path):
    DOGS.save(tmp_path / "a.png")
    assert Scene.open(tmp_path / "a.png") == DOGS != make_scene(make_dog(RIGHT), make_dog(LEFT))
