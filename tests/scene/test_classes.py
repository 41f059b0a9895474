import pytest

from scenewright import ScenewrightError
from scenewright.scene.classes import FACE_PARTS, HUMAN_PARTS


def test_class_counts_match_the_paper(coco):
    assert (len(coco), len(HUMAN_PARTS), len(FACE_PARTS)) == (133, 20, 5)
    assert len({entry.colour for entry in coco.entries}) == len({entry.name for entry in coco.entries}) == 133


@pytest.mark.parametrize("name", ["sky", "Sky", " SKY ", "sky-other-merged"])
def test_get_label_accepts_short_and_coco_names(coco, name):
    assert coco.get_label(name) == 119
    assert (coco[119].id, coco[119].rgb) == (187, (70, 130, 180))


def test_get_label_treats_hyphens_and_underscores_as_spaces(coco):
    assert coco.get_label("teddy_bear") == coco.get_label("teddy-bear") == coco.get_label("teddy bear")


def test_unknown_class_error_has_a_suggestion(coco):
    with pytest.raises(ScenewrightError, match=r"'elefant'.*elephant"):
        coco.get_label("elefant")


def test_every_fallback_class_exists(coco):
    assert {entry.like for entry in coco.entries} - {""} <= {entry.name for entry in coco.entries}
