import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from scenewright.models.storybook.boxes.grid_boxes import GridBox, build_box_cells, snap_to_grid
from scenewright.scene.instance_geometry import measure_instances
from scenewright.scene.layers import SegmentationMaps

SIZES = (2, 4)


def test_edges_separate_classes_instances_and_face_parts():
    layers = SegmentationMaps.blank(8, 1)
    layers.labels[0] = [119, 119, 0, 0, 0, 0, 0, 0]
    layers.instances[0] = [0, 0, 1, 1, 2, 2, 2, 2]
    layers.face[0] = [0, 0, 0, 0, 0, 0, 2, 2]
    assert layers.edges()[0].tolist() == [0, 1, 0, 1, 0, 1, 0, 0]


def test_from_labels_makes_an_instance_per_thing_component(coco):
    dog, sky = coco.get_label("dog"), coco.get_label("sky")
    layers = SegmentationMaps.from_labels(np.array([[dog, sky, dog, dog, sky]]), coco)
    assert layers.instances.tolist() == [[1, 0, 2, 2, 0]]


def test_composite_over_keeps_upper_pixels_and_distinct_instances(coco):
    dog = coco.get_label("dog")
    upper, lower = (SegmentationMaps.from_labels(np.array([row]), coco) for row in ([dog, -1, -1], [5, dog, 119]))
    composite = upper.composite_over(lower)
    assert composite.labels.tolist() == [[dog, dog, 119]]
    assert len(composite.list_instances()) == 2


def test_fill_unlabeled_uses_only_stuff(coco):
    layers = SegmentationMaps.from_labels(np.array([[119, -1, -1, -1, coco.get_label("dog")]]), coco)
    assert layers.fill_unlabeled().labels.tolist() == [[119, 119, 119, 119, coco.get_label("dog")]]


def compute_cell_ids(coco, top, left, height, width):
    labels = np.full((80, 80), 119)
    labels[top : top + height, left : left + width] = 16
    [instance] = measure_instances(SegmentationMaps.from_labels(labels, coco), {}).values()
    return build_box_cells([snap_to_grid(instance, (80, 80), (8, 8), SIZES)], (8, 8), SIZES, get_attribute_ids, 1)[
        :, :, 0, 0
    ]


def get_attribute_ids(label, attributes):
    return [label]


def test_box_cells_hold_the_two_nearest_instances():
    low, high = GridBox(7, 2, 1, 1, {"facing": "right"}), GridBox(9, 2, 0, 0, {})
    cells = build_box_cells([low, high], (3, 3), [2], get_attribute_ids, 1)
    assert cells[:, :, 0, 1].tolist() == [[9, 9, 0], [9, 7, 7], [0, 7, 7]]
    assert cells[:, :, 0, 0].tolist() == [[1, 2, 0], [3, 2, 1], [0, 4, 3]]  # the lower one is mirrored
    assert cells[1, 1, 1].tolist() == [4, 9]
    assert np.count_nonzero(cells[:, :, 1, 0]) == 1


def test_snap_to_grid_rounds_to_a_square_box(coco):
    cells = compute_cell_ids(coco, top=23, left=12, height=36, width=33)
    expected = np.zeros((8, 8), int)
    expected[2:6, 1:5] = np.arange(16).reshape(4, 4) + cells[2, 1]
    assert (cells == expected).all()
    assert cells[2, 1] == 1 + 4  # after 0 (no instance) and the cells of the smaller size


@given(st.integers(0, 70), st.integers(0, 70), st.integers(10, 80), st.integers(10, 80))
def test_snap_to_grid_keeps_the_box_inside_the_grid(coco, top, left, height, width):
    rows, columns = compute_cell_ids(coco, top, left, height, width).nonzero()
    assert np.ptp(rows) == np.ptp(columns)
    assert len(rows) == (np.ptp(rows) + 1) ** 2 in (4, 16)
