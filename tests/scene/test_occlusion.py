import pytest

from scenewright import Scene
from scenewright.scene.attributes import CanvasScene
from scenewright.scene.occlusion import count_occlusion_levels

LARGE, SMALL = {"elephant": [0.2, 0.3, 0.6, 0.6]}, {"cat": [0.4, 0.35, 0.2, 0.2]}


@pytest.mark.parametrize(
    ("regions", "expected"),
    [
        ([LARGE, SMALL], [0, 1]),
        ([LARGE, {"cat": [0.7, 0.2, 0.2, 0.2]}], [0, 1]),
        ([{"cat": [0.7, 0.2, 0.2, 0.2]}, LARGE], [0, 1]),
        ([LARGE, {"cat": [0.3, 0.35, 0.4, 0.4]}, {"bird": [0.45, 0.4, 0.1, 0.1]}], [0, 1, 2]),
        ([LARGE, {"cat": [0.8, 0.3, 0.2, 0.2]}], [0, 0]),
        ([LARGE, {"cat": [0.4, 0.5, 0.2, 0.004]}], [0, 1]),
    ],
)
def test_later_region_occludes_the_one_that_it_overlaps(regions, expected):
    layers = Scene.from_spec({"size": "256", "regions": ["sky", *regions]}).layers
    assert list(count_occlusion_levels(layers).values()) == expected


def test_occluding_instance_is_the_nearest_unless_its_depth_is_behind(storybook):
    layers = Scene.from_spec({"size": "256", "regions": ["sky", LARGE, SMALL]}).layers
    cat, elephant = (storybook.config.drawing_ids[f"{kind}/standing"] for kind in ("cat", "elephant"))
    for depth, expected in (({}, [cat, elephant, 0]), ({"depth": "behind"}, [elephant, cat, 0])):
        scene = CanvasScene(layers, {2: {"kind": "elephant"}, 3: {"kind": "cat", **depth}})
        assert storybook.conditioner.instances.encode_instances(scene, (16, 16))[7, 8, :, 0].tolist() == expected
