import numpy as np

from scenewright.models.make_a_scene.scene_decoding import extract_background, find_spurious_stuff_labels
from scenewright.scene.classes import load_coco_classes
from scenewright.scene.layers import SegmentationMaps

SKY, SAND, FENCE, SNOW, ZEBRA = map(load_coco_classes().get_label, ("sky", "sand", "fence", "snow", "zebra"))


def build_beach_labels():
    labels = np.full((256, 256), SAND)
    labels[:100] = SKY
    return labels


def test_artifact_beside_an_instance_does_not_spread_behind_it():
    labels = build_beach_labels()
    labels[48:208, 88:248] = ZEBRA
    labels[100:160, 248:] = SKY
    labels[190:200, 80:88] = SKY
    assert np.array_equal(
        extract_background(SegmentationMaps.from_labels(labels, load_coco_classes())).labels, build_beach_labels()
    )


def test_narrow_gaps_are_used_if_no_other_stuff_is_visible():
    labels = build_beach_labels()
    labels[:, 8:] = ZEBRA
    assert np.array_equal(
        extract_background(SegmentationMaps.from_labels(labels, load_coco_classes())).labels, build_beach_labels()
    )


def test_occluded_stuff_is_kept_and_a_patch_of_equal_area_is_removed():
    labels = build_beach_labels()
    labels[80:100] = FENCE
    labels[48:208, 48:208] = ZEBRA
    labels[216:236, :96] = SNOW
    assert find_spurious_stuff_labels(
        SegmentationMaps.from_labels(labels, load_coco_classes()), load_coco_classes()
    ) == [SNOW]
