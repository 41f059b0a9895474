import pytest

from scenewright import Scene, ScenewrightError
from scenewright.scene.classes import load_coco_classes
from scenewright.scene.edit_commands import SceneEditCommands

KINDS = {"rabbit": ("cat", {"kind": "rabbit"}), "girl": ("person", {"kind": "girl"})}
CLASSES = load_coco_classes().add_kinds(KINDS)
BOXES = [(left / 4, 0.5, 0.25, 0.25) for left in range(4)]
CAT, DOG, RABBIT = ("cat", {}), ("dog", {}), KINDS["rabbit"]
WHITE_RABBIT = ("cat", {"kind": "rabbit", "colour": "white"})


def make_scene(*names, classes=CLASSES):
    regions = [{name: list(box)} for name, box in zip(names, BOXES, strict=False)]
    return Scene.from_spec({"size": "64", "regions": ["grass", *regions]}, classes)


def list_instances(scene):
    """Return each instance's class and attributes, from the left."""
    instances = sorted(scene.layers.list_instances(), key=lambda instance: instance.region[1].start)
    return [(scene.classes[label].name, scene.looks.get(key, {})) for key, label, *_ in instances]


def test_yaml_scene_accepts_kinds_in_both_forms():
    regions = [{"Rabbit": list(BOXES[0])}, {"class": "rabbit", "box": BOXES[1], "look": {"colour": "white"}}]
    assert list_instances(Scene.from_spec(regions, CLASSES)) == [RABBIT, WHITE_RABBIT]


def test_scene_methods_accept_kinds():
    scene = make_scene("dog").replace("dog", "rabbit").add("rabbit", BOXES[1], {"colour": "white"})
    assert list_instances(scene) == [RABBIT, WHITE_RABBIT]
    assert list_instances(scene.remove("rabbit#1")) == [WHITE_RABBIT]


@pytest.mark.parametrize(
    ("names", "commands", "expected"),
    [
        (["dog"], {"replace": ["dog=rabbit"]}, [RABBIT]),
        (["rabbit", "dog"], {"replace": ["rabbit=dog", "dog=rabbit"]}, [DOG, RABBIT]),
        (["rabbit"], {"replace": ["rabbit=cat"]}, [CAT]),
        (["cat", "rabbit"], {"remove": ["rabbit"]}, [CAT]),
        (["girl", "person", "dog"], {"remove": ["person"]}, [DOG]),
        (["rabbit", "cat", "rabbit"], {"look": ["rabbit#2:colour=white"]}, [RABBIT, CAT, WHITE_RABBIT]),
        (["rabbit", "cat"], {"move": ["rabbit@0.75,0.5"]}, [CAT, RABBIT]),
        (["cat"], {"add": ["rabbit@0.5,0,0.2,0.2"], "look": ["Rabbit:colour=white"]}, [CAT, WHITE_RABBIT]),
    ],
)
def test_edit_commands_accept_kinds(coco, names, commands, expected):
    scene = make_scene(*names).remap_classes(coco)
    assert list_instances(SceneEditCommands(**commands, names=KINDS).apply(scene)) == expected


@pytest.mark.parametrize(
    ("target", "message"),
    [("girl", "no girl; it has cat, grass, rabbit"), ("rabit", "did you mean rabbit"), ("rabbit#2", "scene has 1")],
)
def test_errors_name_kinds(target, message):
    with pytest.raises(ScenewrightError, match=message):
        make_scene("rabbit").remove(target)
