"""Annotation files in which one field has an invalid value."""

import pytest

from scenewright import ScenewrightError
from scenewright.data.folder import Folder

INVALID_VALUES = [None, -1, 1.5, 1e300, "", "x", [[]], {"a": {}}]
SQUARE = [20, 5, 30, 5, 30, 15, 20, 15]
FILES = {
    "coco": {
        "images": [{"id": 7, "file_name": "a.jpg", "width": 40, "height": 20}],
        "categories": [{"id": 3, "name": "dog", "color": [9, 9, 9], "isthing": 1}],
        "annotations": [{"image_id": 7, "category_id": 3, "segmentation": [SQUARE], "caption": "a dog"}],
    },
    "labelme": {
        "imagePath": "a.jpg",
        "imageWidth": 40,
        "imageHeight": 20,
        "shapes": [{"label": "dog", "shape_type": "rectangle", "points": [[29, 14], [20, 5]], "group_id": 1}],
    },
}


def generate_mutations(value):
    yield from INVALID_VALUES
    if isinstance(value, dict):
        yield from (value | {key: other} for key in value for other in generate_mutations(value[key]))
    elif isinstance(value, list):
        yield from ([other, *value[1:]] for other in generate_mutations(value[0]))


@pytest.mark.filterwarnings("ignore::scenewright.ScenewrightWarning")
@pytest.mark.parametrize(("data_format", "captions"), [("coco", False), ("coco", True), ("labelme", False)])
def test_invalid_field_is_accepted_or_raises_a_one_line_error(write_files, data_format, captions):
    errors = []
    for content in filter(lambda content: isinstance(content, dict), generate_mutations(FILES[data_format])):
        root = write_files(
            {"set/a.jpg": None, "set/a.json": FILES[data_format], "given.json" if captions else "set/a.json": content}
        )
        try:
            assert Folder(root / "set", captions=root / "given.json" if captions else None)[0].layers.size == (40, 20)
        except ScenewrightError as error:
            errors.append(str(error))
    assert errors
    assert not any("\n" in message for message in errors)
